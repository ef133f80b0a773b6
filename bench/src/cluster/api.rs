//! The API server with no kubectl to start for each request, which would be timed along with it.

use std::{
    future::ready,
    sync::mpsc::{self, Receiver},
    time::Instant,
};

use anyhow::Result;
use futures::TryStreamExt;
use headroom_tests::env::TestEnv;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

/// A blocking client for one namespace's pods.
pub(super) struct Pods {
    api: Api<Pod>,
    runtime: Runtime,
}

impl Pods {
    pub(super) fn of(env: &TestEnv) -> Result<Self> {
        let runtime = Runtime::new()?;
        let client = runtime.block_on(Client::try_default())?;
        Ok(Self { api: Api::namespaced(client, env.kubectl.namespace()), runtime })
    }

    pub(super) fn resize(&self, pod: &str, patch: &Value) -> Result<()> {
        let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
        Ok(self
            .runtime
            .block_on(self.api.patch_subresource("resize", pod, &params, &patch))
            .map(drop)?)
    }

    /// Returns each state of each pod, and when it arrived.
    pub(super) fn watch(&self) -> Receiver<(Instant, Value)> {
        // Otherwise it would wait for the newest version, which an old etcd never announces.
        let pods = watcher(self.api.clone(), watcher::Config::default().any_semantic());
        let (sender, states) = mpsc::channel();
        self.runtime.spawn(pods.applied_objects().try_for_each(move |pod| {
            sender.send((Instant::now(), json!(pod))).ok();
            ready(Ok(()))
        }));
        states
    }
}
