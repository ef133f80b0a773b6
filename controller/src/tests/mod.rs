//! Tests that cross modules.
//!
//! The ignored ones need a real API server with no Headroom installed, because they run controllers
//! of their own: `KUBECONFIG=... cargo test -p headroom-controller -- --ignored`. They play the
//! kubelet's part themselves, so it needs no node. The webhook's need the lab's control plane, and
//! the chart's need Helm.

mod autoscalers;
mod chart;
mod client;
mod controls;
mod edits;
mod export;
mod feed;
mod generated;
mod identity;
mod injector;
mod leadership;
mod monitoring;
mod ports;
mod sources;
mod stage;
mod webhook;
mod writes;

use std::time::Duration;

pub(crate) use chart::issue;

const PATIENCE: Duration = Duration::from_mins(2);

pub(crate) async fn soon<T>(outcome: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, outcome).await.expect("it never happened")
}

pub(crate) async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let found = tokio::time::timeout(PATIENCE, async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    found.await.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

/// A Kubernetes object, written as a user would write it.
pub(crate) fn yaml<K: serde::de::DeserializeOwned>(text: &str) -> K {
    serde_json::from_value(serde_saphyr::from_str(text).unwrap()).unwrap()
}
