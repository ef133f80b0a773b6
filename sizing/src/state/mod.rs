//! Everything that the engine knows, and the bookkeeping that keeps it up to date.
//!
//! The [`Cluster`] holds each [`Node`], [`Pod`] and [`Workload`], and what many pods share: growth
//! budgets, quotas and revert storms. A [`Wish`] changes the size that is wanted for a container.

mod budget;
mod ceiling;
mod node;
mod permits;
mod pod;
pub(crate) mod qos;
mod quota;
mod resource;
mod storm;
mod wish;
mod workload;

use std::collections::BTreeSet;

use foldhash::HashMap;
use headroom_model::{Namespace, NodeName, PodUid, Size, Timestamp};

use budget::Budgets;
pub(crate) use ceiling::{WEIGHT_STEP, ceiling};
pub(crate) use node::{Agent, Claim, KernelView, Node, Received, SILENCE, Share};
use permits::PermitQueue;
pub(crate) use pod::{
    CALM_MARGIN, Container, HarmLevels, LONGEST_STARTUP, OVER_AFTER, Observation, PendingResize,
    PermitTurn, Pod, Purpose, Refusal, SAME_KILL, Shortage, UnmatchedKill, Write,
};
use quota::QuotaReservations;
pub(crate) use quota::QuotaRoom;
pub(crate) use resource::Sizable;
use storm::Storms;
pub(crate) use wish::{Blame, Wish};
pub(crate) use workload::{Eviction, PodSizes, Successor, Workload};

use crate::{
    facts::{ClusterFacts, NamespaceFacts, TunableHpa, WorkloadId},
    outcome::WriteOutcome,
};

#[derive(Debug, Default)]
pub(crate) struct Cluster {
    pub(crate) facts: ClusterFacts,
    /// Whether every initial list has been passed in.
    pub(crate) synced: bool,
    /// Whether another replica leads. The engine then learns, and decides nothing.
    pub(crate) is_standby: bool,
    /// Until when a pod may still show a write of the last leader's.
    pub(crate) inherits_until: Timestamp,
    pub(crate) namespaces: HashMap<Namespace, NamespaceFacts>,
    pub(crate) nodes: HashMap<NodeName, Node>,
    /// All pods. They are boxed, like the workloads, since up to half of a hash table is empty.
    pub(crate) pods: HashMap<PodUid, Box<Pod>>,
    /// The workloads that a policy covers.
    pub(crate) workloads: HashMap<WorkloadId, Box<Workload>>,
    /// The pods of every workload, managed or not, so that a new policy finds them.
    pub(crate) members: HashMap<WorkloadId, BTreeSet<PodUid>>,
    pub(crate) tunable_hpas: HashMap<WorkloadId, Vec<TunableHpa>>,
    pub(crate) storms: Storms,
    pub(crate) budgets: Budgets,
    pub(crate) permits: PermitQueue,
    pub(crate) quotas: QuotaReservations,
    /// The pods that a resize may be restarting.
    pub(crate) restarting: BTreeSet<PodUid>,
}

/// A pod that a policy covers, borrowed together with its node and its workload.
pub(crate) struct ManagedPod<'a> {
    pub(crate) pod: &'a mut Pod,
    pub(crate) node: &'a Node,
    pub(crate) workload: &'a mut Workload,
}

impl Cluster {
    pub(crate) const fn decides(&self) -> bool {
        self.synced && !self.is_standby
    }

    /// Borrows a pod with its node and workload, or returns `None` unless a policy covers it.
    pub(crate) fn managed_pod(&mut self, uid: &PodUid) -> Option<ManagedPod<'_>> {
        let pod = self.pods.get_mut(uid)?;
        let workload = self.workloads.get_mut(pod.facts.workload.as_ref()?)?;
        Some(ManagedPod { node: self.nodes.get(&pod.facts.node)?, pod, workload })
    }

    /// Returns the pod's workload, if a policy covers it.
    pub(crate) fn workload_of(&self, pod: &Pod) -> Option<&Workload> {
        self.workloads.get(pod.facts.workload.as_ref()?).map(AsRef::as_ref)
    }

    /// Lists the managed workloads that pass `test`. They are sorted, so that the same inputs
    /// always give the same effects.
    pub(crate) fn managed(&self, test: impl Fn(&WorkloadId) -> bool) -> Vec<WorkloadId> {
        let mut ids: Vec<_> = self.workloads.keys().filter(|id| test(id)).cloned().collect();
        ids.sort_unstable();
        ids
    }

    /// A workload's pods, whatever their phase.
    pub(crate) fn members(&self, id: &WorkloadId) -> Vec<PodUid> {
        self.members.get(id).into_iter().flatten().cloned().collect()
    }

    /// A workload's running pods, each with its node.
    pub(crate) fn live_pods(
        &self,
        id: &WorkloadId,
    ) -> impl Iterator<Item = (&Pod, &Node)> + use<'_> {
        let pods = self.members.get(id).into_iter().flatten().filter_map(|uid| self.pods.get(uid));
        let live = pods.filter(|pod| pod.is_live());
        live.filter_map(|pod| Some((&**pod, self.nodes.get(&pod.facts.node)?)))
    }

    /// Updates the pod's claim in its node's ledger. If that frees room, it returns the pods that
    /// were waiting for some.
    pub(crate) fn update_ledger(&mut self, uid: &PodUid, now: Timestamp) -> BTreeSet<PodUid> {
        let Some(pod) = self.pods.get_mut(uid) else { return BTreeSet::new() };
        if pod.is_restarting(now) {
            self.restarting.insert(uid.clone());
        } else {
            self.restarting.remove(uid);
        }
        let Some(node) = self.nodes.get_mut(&pod.facts.node) else { return BTreeSet::new() };
        let claim = pod.claim();
        let claimed = std::mem::replace(&mut pod.claimed, claim);
        node.ledger.replace(claimed, claim);
        if claim.covers(claimed) { BTreeSet::new() } else { std::mem::take(&mut node.waiting) }
    }

    /// Lets the pod share its records with one of the first few pods of its workload.
    pub(crate) fn share_records(&mut self, uid: &PodUid) -> Option<()> {
        let pod = self.pods.get(uid).filter(|pod| !pod.shares_its_records())?;
        let siblings = self.members.get(pod.facts.workload.as_ref()?)?;
        for sibling in siblings.iter().filter(|&other| other != uid).take(4) {
            if let [Some(pod), Some(sibling)] = self.pods.get_disjoint_mut([uid, sibling])
                && !pod.shares_its_records()
            {
                pod.share_records(sibling);
            }
        }
        Some(())
    }

    /// Rebuilds the namespace's quota reservations from its latest quotas.
    pub(crate) fn count_quotas(&mut self, name: &Namespace, now: Timestamp) {
        let known = self.namespaces.get(name).map(|facts| &*facts.quotas).unwrap_or_default();
        let workloads = self.members.iter().filter(|(id, _)| id.namespace == *name);
        let pods = workloads.flat_map(|(_, uids)| uids).filter_map(|uid| self.pods.get(uid));
        self.quotas.set(name, known, &pods.map(AsRef::as_ref).collect::<Vec<_>>(), now);
    }

    /// Charges the pod's write in flight to the budgets and the quotas.
    pub(crate) fn charge_write(&mut self, uid: &PodUid, now: Timestamp) -> Option<()> {
        let pod = self.pods.get(uid)?;
        let write = pod.resize.write.as_ref()?;
        let workload = self.workloads.get(pod.facts.workload.as_ref()?)?;
        self.budgets.spend(workload, pod, [&write.from, &write.to], now);
        self.quotas.reserve(&pod.facts.id, [&write.from, &write.to], now);
        Some(())
    }

    /// Charges the budgets for a resize `from` these sizes that another replica has made.
    pub(crate) fn charge_resize(
        &mut self,
        uid: &PodUid,
        from: &[Size],
        now: Timestamp,
    ) -> Option<()> {
        let pod = self.pods.get(uid)?;
        let workload = self.workloads.get(pod.facts.workload.as_ref()?)?;
        self.budgets.spend(workload, pod, [from, &pod.specs()], now);
        Some(())
    }

    /// Ends the pod's write in flight, and refunds its charge if it is known not to have happened.
    pub(crate) fn settle_write(
        &mut self,
        uid: &PodUid,
        outcome: &WriteOutcome,
        now: Timestamp,
    ) -> Option<()> {
        let pod = self.pods.get(uid)?;
        let sent = pod.resize.write.as_ref()?.sent;
        let is_void = matches!(outcome, WriteOutcome::Conflict(_) | WriteOutcome::Rejected(_));
        if is_void {
            self.budgets.refund(uid, sent);
        }
        self.quotas.conclude(&pod.facts.id, !is_void, now);
        Some(())
    }

    pub(crate) fn drop_node_if_unused(&mut self, name: &NodeName) {
        if self.nodes.get(name).is_some_and(Node::is_unused) {
            self.nodes.remove(name);
        }
    }
}
