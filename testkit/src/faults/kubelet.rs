//! Stands in for a kubelet and a kernel: a pod's spec goes to a folder of cgroup files and to its
//! status. It sees every version of the pod, so it also keeps their history.

use std::pin::pin;

use futures::StreamExt;
use headroom_api::native;
use headroom_model::{Amount, Size};
use headroom_sizing::record::ContainerRecord;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use serde_json::json;
use tokio::{sync::watch, task::JoinSet};

use super::{Gate, POD, Step, USER};
use crate::{
    cgroup::{FakeRoot, id},
    cluster::running_status,
};

/// What has happened to the pod that now has the name.
#[derive(Clone, Debug, Default)]
pub struct PodHistory {
    pub uid: String,
    /// Each size that its spec has had.
    pub sizes: Vec<Size>,
    /// The size that the user gave it in place.
    by_hand: Option<Size>,
    kills: u64,
    /// Of any pod: each spec that was not the user's and had no undo record to go with it.
    pub(super) unrecorded: Vec<Size>,
}

impl PodHistory {
    pub fn memory_limits(&self) -> Vec<u64> {
        let limits = self.sizes.iter().filter_map(|size| Some(size.memory.limit?.0 >> 20));
        let mut limits: Vec<_> = limits.collect();
        limits.dedup();
        limits
    }
}

#[derive(Clone)]
pub(super) struct FakeKubelet {
    root: FakeRoot,
    pub(super) history: watch::Sender<PodHistory>,
}

impl FakeKubelet {
    pub(super) fn start(
        pods: Api<Pod>,
        root: FakeRoot,
        gate: Gate,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let kubelet = Self { root, history: watch::Sender::default() };
        tasks.spawn(kubelet.clone().run(pods, gate));
        kubelet
    }

    async fn run(self, pods: Api<Pod>, gate: Gate) {
        let config = Config::default().fields(&format!("metadata.name={POD}"));
        let mut events = pin!(watcher(pods.clone(), config).default_backoff());
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                    self.sync(&pod, &pods, &gate).await
                }
                Ok(Event::Delete(pod)) => self.root.open(&paths(&pod.uid().unwrap())[1]).remove(),
                _ => {}
            }
        }
    }

    async fn sync(&self, pod: &Pod, pods: &Api<Pod>, gate: &Gate) {
        let resources = pod.spec.as_ref().unwrap().containers[0].resources.as_ref();
        let (uid, size) = (pod.uid().unwrap(), native::size(resources));
        let known = Some(self.history.borrow().clone()).filter(|known| known.uid == uid);
        match known {
            None => paths(&uid).iter().rev().for_each(|path| drop(self.root.create(path))),
            Some(PodHistory { sizes, by_hand, .. }) => {
                let original = by_hand.unwrap_or(sizes[0]);
                if pod.managed_fields().iter().any(|it| it.manager.as_deref() == Some(USER)) {
                    self.history.send_modify(|history| history.by_hand = Some(size));
                } else if size != original && !can_be_undone(pod, original, size) {
                    self.history.send_modify(|history| history.unrecorded.push(size));
                }
                if sizes.last() == Some(&size) {
                    return;
                }
                gate.pass(Step::Kubelet).await;
            }
        }
        for cgroup in paths(&uid).map(|path| self.root.open(path)) {
            cgroup.limit_cpu(size.cpu.limit.unwrap().0);
            cgroup.write("memory.max", &size.memory.limit.unwrap().get().to_string());
        }
        let status = running_status(&id(1), resources, &pod.metadata.creation_timestamp);
        let status = Patch::Merge(json!({"metadata": {"uid": uid}, "status": status}));
        // It fails if the pod has been deleted since.
        pods.patch_status(POD, &PatchParams::default(), &status).await.ok();
        self.history.send_modify(|history| {
            if history.uid != uid {
                (history.uid, history.sizes, history.kills) = (uid, Vec::new(), 0);
            }
            history.sizes.push(size);
        });
    }

    /// One process dies at the container's limit, and the container lives on.
    pub(super) fn count_kill(&self) {
        self.history.send_modify(|history| history.kills += 1);
        let PodHistory { uid, kills, .. } = &*self.history.borrow();
        for path in paths(uid) {
            self.root.open(path).count_kills(*kills, *kills, 0);
        }
    }

    pub(super) fn use_memory(&self, mib: u64) {
        for path in paths(&self.history.borrow().uid) {
            self.root.open(path).hold(mib, 0, 0);
        }
    }
}

/// Returns the container's cgroup and the pod's, which is the order in which the kernel counts.
fn paths(uid: &str) -> [String; 2] {
    let pod = format!("kubepods/burstable/pod{uid}");
    [format!("{pod}/{}", id(1)), pod]
}

/// Returns the container's undo record as it is stored, and as a new controller would read it.
pub(super) fn records(pod: &Pod) -> Option<[ContainerRecord; 2]> {
    let facts = native::pod(pod, "")?;
    let (stored, app) = (facts.record.found()?.containers["app"], &facts.containers[0]);
    Some([stored, stored.with_raises(app.spec, app.own_values)])
}

fn can_be_undone(pod: &Pod, original: Size, size: Size) -> bool {
    records(pod).is_some_and(|[_, record]| {
        record.original == original && [record.before, record.after].contains(&size)
    })
}
