//! The steps of a fault test: harming the pod, and waiting for what must come of it.

use headroom_api::{SizingPolicy, WorkloadSizing};
use headroom_sizing::record::{ContainerRecord, WorkloadRecord};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{
    POD, REPLICAS, TestEnv, USER,
    kubelet::{self, PodHistory},
};
use crate::{
    cluster::{SIZING, WORKLOAD},
    http,
    wait::{PATIENCE, eventually, within},
};

impl TestEnv {
    pub fn history(&self) -> PodHistory {
        self.kubelet.history.borrow().clone()
    }

    async fn until(&self, what: &str, wanted: impl Fn(&PodHistory) -> bool) {
        within(PATIENCE, what, self.kubelet.history.subscribe().wait_for(wanted)).await.unwrap();
    }

    pub async fn create_pod(&self) {
        let (node, owner) = (&self.namespace.name, self.namespace.get(WORKLOAD).await);
        let uid = self.namespace.create_pod(POD, node, WORKLOAD, Some(&owner)).await.uid().unwrap();
        self.until("the pod to run", |history| history.uid == uid).await;
    }

    pub fn oom(&self) {
        self.kubelet.count_kill();
    }

    /// Causes an OOM kill that ends the container, as the pod's status then shows.
    pub async fn fatal_oom(&self) {
        self.oom();

        let mut status =
            json!(self.namespace.get::<Pod>(POD).await.status)["containerStatuses"].take();
        let ended =
            json!({"reason": "OOMKilled", "exitCode": 137, "containerID": "containerd://c0"});
        status[0]["lastState"] = json!({"terminated": ended});
        self.namespace.patch_pod_status(POD, json!({"containerStatuses": status})).await;
    }

    /// Sets the pod's memory limit as its user would.
    pub async fn resize_by_hand(&self, limit: &str) {
        let container = json!({"name": "app", "resources": {"limits": {"memory": limit}}});
        let patch = Patch::Strategic(json!({"spec": {"containers": [container]}}));
        let params = PatchParams { field_manager: Some(USER.into()), ..PatchParams::default() };
        self.namespace
            .api::<Pod>()
            .patch_subresource("resize", POD, &params, &patch)
            .await
            .unwrap();
    }

    /// Waits until the pod's undo record names its size and permits a raise, and returns that.
    pub async fn until_recorded(&self) -> ContainerRecord {
        let recorded = async || {
            let [stored, _] = kubelet::records(&self.namespace.get(POD).await)?;
            let is_current = Some(&stored.after) == self.history().sizes.last();
            (is_current && stored.after.is_below(stored.permitted)).then_some(stored)
        };
        eventually("the pod's undo record", recorded).await
    }

    pub fn use_memory(&self, mib: u64) {
        self.kubelet.use_memory(mib);
    }

    /// Waits until the memory limit has changed this many times in all.
    pub async fn resized(&self, times: usize) {
        let what = format!("resize number {times}");
        self.until(&what, |history| history.memory_limits().len() > times).await;
    }

    /// Has the policy make one planned reduction within seconds, and watch it for an hour.
    pub async fn plan_a_reduction(&self) {
        let spec = json!({
            "metricsSource": {"historyWindow": "30m", "queryStep": "1s", "minimumDataPoints": 3},
            "memory": {"allowDecrease": true, "controlledValues": "RequestsAndLimits"},
            "updateStrategy": {"safetyObservationPeriod": "1h"},
        });
        self.namespace.edit_policy(spec).await;
    }

    /// Returns the replica whose name is in the Lease.
    pub async fn leader(&self) -> usize {
        let holder = async || {
            let holder = self.namespace.lease_holder().await?;
            REPLICAS.iter().position(|&name| name == holder)
        };
        eventually("a leader", holder).await
    }

    pub async fn successor(&self, old: usize) -> usize {
        eventually("a new leader", async || Some(self.leader().await).filter(|&new| new != old))
            .await
    }

    /// Waits until a leader guards the pod, and has heard all that the agent has to say.
    pub async fn settle(&self) {
        let settled = async || {
            let leader = &self.controllers[self.leader().await];
            let guards = leader.metric("headroom_pods").await == 1
                && leader.metric("headroom_unguarded_pods").await == 0
                && leader.metric("headroom_feed_agents").await == 1;
            let feed = self.agent_page("/feed").await?;
            let heard = feed["connected"] == true && feed["unacknowledged_events"] == 0;
            (guards && heard && self.agent_is_current().await?).then_some(())
        };
        eventually("the pod to be guarded", settled).await;
    }

    async fn agent_page(&self, path: &str) -> Option<Value> {
        http::get_json(self.agent.address("debug_address").await, path).await
    }

    /// Waits until the workload's stored record is as wanted.
    pub async fn stores(&self, what: &str, wanted: impl Fn(&WorkloadRecord) -> bool) {
        let sizing = async || self.namespace.find::<WorkloadSizing>(SIZING).await;
        eventually(what, async || sizing().await.filter(|found| wanted(&found.stored().record)))
            .await;
    }

    async fn agent_is_current(&self) -> Option<bool> {
        let (seen, history) = (self.agent_page("/containers").await?, self.history());
        let limit = history.sizes.last()?.memory.limit?.0;
        let limits = &seen[0]["limits"];
        Some(
            seen[0]["pod_uid"] == history.uid
                && ["container", "pod"].iter().all(|level| limits[level]["memory_bytes"] == limit),
        )
    }

    pub async fn oom_that_the_agent_sees(&self) {
        let seen = async || Some(self.agent_page("/events").await?.as_array()?.len());
        let before = eventually("the agent's events", seen).await;
        self.oom();
        eventually("the agent to see a kill", async || seen().await > Some(before)).await;
    }

    /// Causes one more OOM kill, and waits for the resize that answers it.
    pub async fn oom_is_answered(&self) {
        self.settle().await;
        let times = self.history().memory_limits().len();
        self.oom();
        self.resized(times).await;
    }

    /// Ends a test. Headroom must guard the pod again by itself, and no size may ever have lacked its
    /// undo record. Returns each memory limit that the pod had before, in MiB: a kill that was lost
    /// or answered twice shows there.
    pub async fn recovers(self) -> Vec<u64> {
        self.oom_is_answered().await;
        self.settle().await;
        self.namespace.delete::<SizingPolicy>(WORKLOAD).await;
        let history = self.history();
        assert_eq!(history.unrecorded, [], "sizes with no undo record");
        let mut limits = history.memory_limits();
        let last = limits.pop().unwrap();
        assert_eq!(last, (limits.last().unwrap() * 3).div_ceil(2), "after {limits:?}");
        limits
    }
}
