//! Harming the pod, and waiting for what must come of it.

use headroom_api::SizingPolicy;
use headroom_model::Bytes;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{
    REPLICAS, Rig, eventually,
    kubelet::Account,
    site::{POD, WORKLOAD},
    soon,
};

impl Rig {
    pub(crate) fn account(&self) -> Account {
        self.kubelet.account.borrow().clone()
    }

    async fn until(&self, what: &str, wanted: impl Fn(&Account) -> bool) {
        soon(what, self.kubelet.account.subscribe().wait_for(wanted)).await.unwrap();
    }

    pub(crate) async fn create_pod(&self) {
        let uid = self.site.create_pod().await;
        self.until("the pod to run", |account| account.uid == uid).await;
    }

    pub(crate) fn oom(&self) {
        self.kubelet.count_kill();
    }

    /// The container dies of it, and the pod's status says so.
    pub(crate) async fn fatal_oom(&self) {
        self.oom();
        let pods = self.site.api::<Pod>();
        let mut status = json!(pods.get(POD).await.unwrap().status)["containerStatuses"].take();
        let ended =
            json!({"reason": "OOMKilled", "exitCode": 137, "containerID": "containerd://c0"});
        status[0]["lastState"] = json!({"terminated": ended});
        let patch = Patch::Merge(json!({"status": {"containerStatuses": status}}));
        pods.patch_status(POD, &PatchParams::default(), &patch).await.unwrap();
    }

    pub(crate) fn use_memory(&self, amount: Bytes) {
        self.kubelet.use_memory(amount);
    }

    /// Waits until the memory limit has changed this many times in all.
    pub(crate) async fn resized(&self, times: usize) {
        let what = format!("resize number {times}");
        self.until(&what, |account| account.memory_limits().len() > times).await;
    }

    /// Has the policy make one planned reduction within seconds, and watch it for an hour.
    pub(crate) async fn plan_a_reduction(&self) {
        let spec = json!({
            "metricsSource": {"historyWindow": "30m", "queryStep": "1s", "minimumDataPoints": 3},
            "memory": {"allowDecrease": true, "controlledValues": "RequestsAndLimits"},
            "updateStrategy": {"safetyObservationPeriod": "1h"},
        });
        self.site.edit_policy(spec).await;
    }

    /// The replica whose name is in the Lease.
    pub(crate) async fn leader(&self) -> usize {
        let holder = async || {
            let holder = self.site.lease_holder().await?;
            REPLICAS.iter().position(|&name| name == holder)
        };
        eventually("a leader", holder).await
    }

    pub(crate) async fn successor(&self, old: usize) -> usize {
        eventually("a new leader", async || Some(self.leader().await).filter(|&it| it != old)).await
    }

    /// Waits until a leader guards the pod, and has heard all that the agent has to say.
    pub(crate) async fn settle(&self) {
        let settled = async || {
            let leader = &self.controllers[self.leader().await];
            let guards = leader.metric("pods").await == 1
                && leader.metric("unguarded_pods").await == 0
                && leader.metric("feed_agents").await == 1;
            let feed = self.agent.debug("/feed").await?;
            let heard = feed["connected"] == true && feed["unacknowledged_events"] == 0;
            (guards && heard && self.agent_is_current().await?).then_some(())
        };
        eventually("the pod to be guarded", settled).await;
    }

    async fn agent_is_current(&self) -> Option<bool> {
        let (seen, account) = (self.agent.debug("/containers").await?, self.account());
        let limit = account.sizes.last()?.memory.limit?.0;
        let limits = &seen[0]["limits"];
        Some(
            seen[0]["pod_uid"] == account.uid
                && ["container", "pod"].iter().all(|it| limits[it]["memory_bytes"] == limit),
        )
    }

    pub(crate) async fn oom_that_the_agent_sees(&self) {
        let seen = async || Some(self.agent.debug("/events").await?.as_array()?.len());
        let before = eventually("the agent's events", seen).await;
        self.oom();
        eventually("the agent to see a kill", async || (seen().await? > before).then_some(()))
            .await;
    }

    /// One more OOM kill, and the resize that answers it.
    pub(crate) async fn probe(&self) {
        self.settle().await;
        let times = self.account().memory_limits().len();
        self.oom();
        self.resized(times).await;
    }

    /// How every test ends. Headroom must guard the pod again by itself, and no size may ever have
    /// lacked its undo record. Gives each memory limit that the pod had before, in MiB: a kill that
    /// was lost or answered twice shows there.
    pub(crate) async fn recovers(self) -> Vec<u64> {
        self.probe().await;
        self.settle().await;
        self.site.delete::<SizingPolicy>(WORKLOAD).await;
        let account = self.account();
        assert_eq!(account.unrecorded, [], "sizes with no undo record");
        let mut limits = account.memory_limits();
        let last = limits.pop().unwrap();
        assert_eq!(last, (limits.last().unwrap() * 3).div_ceil(2), "after {limits:?}");
        limits
    }
}
