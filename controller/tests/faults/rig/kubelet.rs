//! Stands in for a kubelet and a kernel: a pod's spec goes to a folder of cgroup files and to its
//! status. It sees every version of the pod, so it also keeps the account of them.

use std::{
    fs,
    path::{Path, PathBuf},
    pin::pin,
};

use futures::StreamExt;
use headroom_api::{native, pod_record};
use headroom_model::{Amount, Bytes, Size};
use headroom_sizing::facts::StoredRecord;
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

use super::{Gate, Step, site::POD};

const CONTAINER: &str = "00000000000000000000000000000000000000000000000000000000000000c1";

/// The pod that now has the name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Account {
    pub(crate) uid: String,
    /// Each size that its spec has had.
    pub(crate) sizes: Vec<Size>,
    kills: u64,
    /// Of any pod: each spec that was not the user's and had no undo record to go with it.
    pub(super) unrecorded: Vec<Size>,
}

impl Account {
    pub(crate) fn memory_limits(&self) -> Vec<u64> {
        let limits = self.sizes.iter().filter_map(|size| Some(size.memory.limit?.0 >> 20));
        let mut limits: Vec<_> = limits.collect();
        limits.dedup();
        limits
    }
}

#[derive(Clone)]
pub(super) struct Kubelet {
    root: PathBuf,
    pub(super) account: watch::Sender<Account>,
}

impl Kubelet {
    pub(super) fn start(
        pods: Api<Pod>,
        root: PathBuf,
        gate: Gate,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        fs::create_dir_all(root.join("kubepods/burstable")).unwrap();
        fs::write(root.join("cgroup.controllers"), "cpu memory\n").unwrap();
        let kubelet = Self { root, account: watch::Sender::default() };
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
                Ok(Event::Delete(pod)) => {
                    fs::remove_dir_all(&self.cgroups(&pod.uid().unwrap())[1]).unwrap();
                }
                _ => {}
            }
        }
    }

    async fn sync(&self, pod: &Pod, pods: &Api<Pod>, gate: &Gate) {
        let resources = pod.spec.as_ref().unwrap().containers[0].resources.as_ref();
        let (uid, size) = (pod.uid().unwrap(), native::size(resources));
        let known = Some(self.account.borrow().clone()).filter(|known| known.uid == uid);
        match known {
            None => self.cgroups(&uid).iter().rev().for_each(|cgroup| create(cgroup)),
            Some(Account { sizes, .. }) => {
                if size != sizes[0] && !can_be_undone(pod, sizes[0], size) {
                    self.account.send_modify(|account| account.unrecorded.push(size));
                }
                if sizes.last() == Some(&size) {
                    return;
                }
                gate.pass(Step::Kubelet).await;
            }
        }
        for cgroup in self.cgroups(&uid) {
            write(&cgroup, "cpu.max", &format!("{} 100000", size.cpu.limit.unwrap().0 * 100));
            write(&cgroup, "memory.max", &size.memory.limit.unwrap().get().to_string());
        }
        let status = Patch::Merge(json!({"metadata": {"uid": uid}, "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{
                "name": "app", "image": "app", "imageID": "app", "ready": true, "restartCount": 0,
                "containerID": format!("containerd://{CONTAINER}"),
                "resources": resources,
                "state": {"running": {"startedAt": pod.metadata.creation_timestamp}},
            }],
        }}));
        // It fails if the pod has been deleted since.
        pods.patch_status(POD, &PatchParams::default(), &status).await.ok();
        self.account.send_modify(|account| {
            if account.uid != uid {
                (account.uid, account.sizes, account.kills) = (uid, Vec::new(), 0);
            }
            account.sizes.push(size);
        });
    }

    /// One process dies at the container's limit, and the container lives on.
    pub(super) fn count_kill(&self) {
        self.account.send_modify(|account| account.kills += 1);
        let Account { uid, kills, .. } = &*self.account.borrow();
        self.cgroups(uid).iter().for_each(|cgroup| count_kills(cgroup, *kills));
    }

    pub(super) fn use_memory(&self, amount: Bytes) {
        self.cgroups(&self.account.borrow().uid).iter().for_each(|it| use_memory(it, amount));
    }

    /// The container's and the pod's, which is the order in which the kernel counts.
    fn cgroups(&self, uid: &str) -> [PathBuf; 2] {
        let pod = self.root.join(format!("kubepods/burstable/pod{uid}"));
        [pod.join(CONTAINER), pod]
    }
}

fn can_be_undone(pod: &Pod, original: Size, size: Size) -> bool {
    let stored = pod_record::read(&pod.uid().unwrap().into(), pod.annotations());
    let StoredRecord::Found(record) = stored else { return false };
    let record = record.containers["app"];
    record.original == original && [record.before, record.after].contains(&size)
}

/// An idle one.
fn create(cgroup: &Path) {
    let pressure = "some avg10=0.00 avg60=0.00 avg300=0.00 total=0";
    fs::create_dir(cgroup).unwrap();
    for (file, text) in [
        ("cpu.weight", "100"),
        ("cpu.stat", "usage_usec 0\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0"),
        ("cpu.pressure", pressure),
        ("memory.pressure", pressure),
    ] {
        write(cgroup, file, text);
    }
    use_memory(cgroup, Bytes::mib(10));
    count_kills(cgroup, 0);
}

fn use_memory(cgroup: &Path, amount: Bytes) {
    let rest = "file 0\nshmem 0\ninactive_file 0\nworkingset_refault_file 0";
    write(cgroup, "memory.current", &amount.get().to_string());
    write(cgroup, "memory.stat", &format!("active_anon {}\n{rest}", amount.get()));
}

fn count_kills(cgroup: &Path, kills: u64) {
    write(
        cgroup,
        "memory.events",
        &format!("max 0\noom {kills}\noom_kill {kills}\noom_group_kill 0"),
    );
}

fn write(cgroup: &Path, file: &str, text: &str) {
    fs::write(cgroup.join(file), format!("{text}\n")).unwrap();
}
