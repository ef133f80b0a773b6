//! The state machine: one input in, effects out.
//!
//! An input updates what it names and puts pods and workloads on an agenda. Each pod is then
//! brought towards the size wanted for it, and each workload's rollout is moved on.

mod admission;
mod agents;
mod brakes;
mod budget;
mod directives;
mod forecast;
mod harm;
mod inventory;
mod permit;
mod quota;
mod recreate;
mod revert;
mod review;
mod rollout;
mod scene;
mod storm;
mod timers;

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use foldhash::HashMap;
use headroom_model::{Namespace, NodeName, PodUid, Timestamp};

pub use admission::Admission;
use budget::Budgets;
use quota::Quotas;
pub(crate) use scene::Scene;
use storm::Breaker;
use timers::{Alarm, Timers};

use crate::{
    Effect, Input, WriteOutcome,
    facts::{ClusterFacts, NamespaceFacts, WorkloadId},
    node::Node,
    pod::Pod,
    workload::Workload,
};

/// Everything that Headroom knows. Only [`step`] changes it.
#[derive(Debug, Default)]
pub struct Cluster {
    facts: ClusterFacts,
    synced: bool,
    namespaces: HashMap<Namespace, NamespaceFacts>,
    nodes: HashMap<NodeName, Node>,
    /// Boxed, as the workloads are, since up to half of a table is empty.
    pods: HashMap<PodUid, Box<Pod>>,
    /// The managed ones.
    workloads: HashMap<WorkloadId, Box<Workload>>,
    /// Every workload's pods, so that a new policy finds them.
    members: HashMap<WorkloadId, BTreeSet<PodUid>>,
    breaker: Breaker,
    budgets: Budgets,
    quotas: Quotas,
    /// The pods that a resize may be restarting.
    restarting: BTreeSet<PodUid>,
    timers: Timers,
}

impl Cluster {
    /// When to pass in [`Input::Wake`], if nothing else comes first. Any step may change it.
    pub fn next_wake(&self) -> Option<Timestamp> {
        self.timers.next()
    }

    fn members(&self, id: &WorkloadId) -> impl Iterator<Item = &PodUid> + use<'_> {
        self.members.get(id).into_iter().flatten()
    }

    /// A workload's running pods, each with its node.
    fn live_pods(&self, id: &WorkloadId) -> impl Iterator<Item = (&Pod, &Node)> + use<'_> {
        let pods =
            self.members(id).filter_map(|uid| self.pods.get(uid)).filter(|pod| pod.is_live());
        pods.filter_map(|pod| Some((&**pod, self.nodes.get(&pod.facts.node)?)))
    }

    fn check_hearsay(&mut self, uid: &PodUid) -> Option<()> {
        let pod = self.pods.get_mut(uid).filter(|_| self.synced)?;
        pod.check_hearsay(self.workloads.get(pod.facts.workload.as_ref()?)?);
        Some(())
    }

    fn charge_write(&mut self, uid: &PodUid, now: Timestamp) -> Option<()> {
        let pod = self.pods.get(uid)?;
        let write = pod.flight.write.as_ref()?;
        self.budgets.spend(self.workloads.get(pod.facts.workload.as_ref()?)?, pod, now);
        self.quotas.draw(&pod.facts.id, write, now);
        Some(())
    }

    fn settle_write(&mut self, uid: &PodUid, outcome: &WriteOutcome, now: Timestamp) -> Option<()> {
        let pod = self.pods.get(uid)?;
        let sent = pod.flight.write.as_ref()?.sent;
        let is_void = matches!(outcome, WriteOutcome::Conflict(_) | WriteOutcome::Rejected(_));
        if is_void {
            self.budgets.refund(uid, sent);
        }
        self.quotas.conclude(&pod.facts.id, !is_void, now);
        Some(())
    }
}

/// Applies one input. `now` must never go back.
pub fn step(cluster: &mut Cluster, input: Input, now: Timestamp) -> Vec<Effect> {
    let mut step = Step {
        cluster,
        now,
        effects: Vec::new(),
        pods: VecDeque::new(),
        workloads: BTreeSet::new(),
    };
    step.take(input);
    step.work_through_agenda();
    step.effects
}

struct Step<'a> {
    cluster: &'a mut Cluster,
    now: Timestamp,
    effects: Vec<Effect>,
    /// In order of need: a harmed pod comes before the others that had its change.
    pods: VecDeque<PodUid>,
    workloads: BTreeSet<WorkloadId>,
}

impl Step<'_> {
    fn take(&mut self, input: Input) {
        match input {
            Input::Cluster(facts) => self.set_cluster(facts),
            Input::Namespace(name, facts) => self.set_namespace(&name, Some(facts)),
            Input::NamespaceGone(name) => self.set_namespace(&name, None),
            Input::Node(name, facts) => self.set_node(&name, Some(facts)),
            Input::NodeGone(name) => self.set_node(&name, None),
            Input::Pod(facts) => self.set_pod(*facts),
            Input::PodGone(uid) => self.remove_pod(&uid),
            Input::Manage { id, facts, settings, stored } => {
                self.manage(&id, facts, settings, stored);
            }
            Input::Inherited(id, stored) => self.inherit(&id, *stored),
            Input::Release(id) => self.release(&id),
            Input::RevertStorm(name, until) => self.cluster.breaker.trip(name, until, self.now),
            Input::Synced => self.start(),
            Input::AgentConnected { node, has_psi } => self.connect(&node, has_psi),
            Input::AgentDisconnected(node) => self.disconnect(&node),
            Input::Report(node, report) => self.hear(&node, report),
            Input::Written(uid, outcome) => self.written(&uid, outcome),
            Input::Evicted(uid, result) => self.evicted(&uid, result),
            Input::Guardrails(id, change, verdict) => self.judge(&id, change, verdict),
            Input::Promote(id, change) => self.promote(&id, change),
            Input::Revert(id, revert) => self.ask_to_revert(&id, revert),
            Input::Imported(id, slot, profile) => self.import(&id, &slot, &profile),
            Input::Wake => self.wake(),
            Input::Shutdown => self.checkpoint_all(),
        }
    }

    fn written(&mut self, uid: &PodUid, outcome: WriteOutcome) {
        self.cluster.settle_write(uid, &outcome, self.now);
        let write = self.cluster.pods.get_mut(uid).and_then(|pod| pod.flight.write.take());
        if let (Some(write), Some(mut scene)) = (write, self.scene(uid)) {
            scene.conclude(*write, &outcome);
        }
        match outcome {
            WriteOutcome::Done(facts) | WriteOutcome::Conflict(facts) => self.set_pod(*facts),
            WriteOutcome::Gone => self.remove_pod(uid),
            WriteOutcome::Rejected(_) | WriteOutcome::Unavailable(_) => {}
        }
        self.pods.push_back(uid.clone());
        self.review_owner(uid, Duration::ZERO);
    }

    fn wake(&mut self) {
        for alarm in self.cluster.timers.take_due(self.now) {
            match alarm {
                Alarm::Pod(uid) => self.pods.push_back(uid),
                Alarm::Workload(id) => drop(self.workloads.insert(id)),
                Alarm::Node(name) => self.check_node(&name),
                Alarm::Backlog(id) => self.reconsider(&id),
            }
        }
    }

    fn work_through_agenda(&mut self) {
        loop {
            if let Some(uid) = self.pods.pop_front() {
                self.visit(&uid);
            } else if let Some(id) = self.workloads.pop_first().filter(|_| self.cluster.synced) {
                self.review(&id);
            } else {
                break;
            }
        }
    }

    fn visit(&mut self, uid: &PodUid) {
        self.cluster.check_hearsay(uid);
        self.book(uid);
        if self.cluster.synced {
            if self.scene(uid).is_some_and(|mut scene| scene.update_boosts()) {
                self.answer_episodes(uid);
            }
            self.claim_reports(uid);
            self.answer_missed_kills(uid);
            if let Some((index, symptom)) = self.scene(uid).and_then(|scene| scene.failed_start()) {
                self.undo_cuts(uid, index, symptom);
            }
            if let Some(blame) = self.scene(uid).and_then(|scene| scene.blame_for_health()) {
                self.revert(uid, blame);
            }
            self.apply(uid);
            self.permit_brakes(uid);
        }
        self.bury(uid);
    }

    /// Moves a pod towards the size that is wanted for it.
    fn apply(&mut self, uid: &PodUid) {
        let Some(mut scene) = self.scene(uid) else { return };
        let before = (scene.pod.flight.is_idle(), scene.pod.holds.clone());
        let was_writing = scene.pod.flight.write.is_some();
        scene.advance();
        let moved = before != (scene.pod.flight.is_idle(), scene.pod.holds.clone());
        if let Some(at) = scene.next_look() {
            self.cluster.timers.set(Alarm::Pod(uid.clone()), at);
        }
        self.book(uid);
        if !was_writing {
            self.cluster.charge_write(uid, self.now);
        }
        if moved {
            self.review_owner(uid, Duration::ZERO);
        }
    }

    /// Brings the node's ledger up to date with the pod, and offers any room to those who wait.
    fn book(&mut self, uid: &PodUid) {
        let Some(pod) = self.cluster.pods.get_mut(uid) else { return };
        if pod.is_restarting(self.now) {
            self.cluster.restarting.insert(uid.clone());
        } else {
            self.cluster.restarting.remove(uid);
        }
        let Some(node) = self.cluster.nodes.get_mut(&pod.facts.node) else { return };
        let claim = pod.claim();
        let booked = std::mem::replace(&mut pod.booked, claim);
        node.ledger.replace(booked, claim);
        if !claim.covers(booked) {
            self.pods.extend(std::mem::take(&mut node.waiting));
        }
    }

    fn review_owner(&mut self, uid: &PodUid, spacing: Duration) {
        if let Some(id) = self.cluster.pods.get(uid).and_then(|pod| pod.facts.workload.clone()) {
            self.review_spaced(id, spacing);
        }
    }

    /// Reviews a workload at least `spacing` after the last time, so that a thousand replicas do
    /// not cause a thousand reviews.
    fn review_spaced(&mut self, id: WorkloadId, spacing: Duration) {
        let Some(workload) = self.cluster.workloads.get(&id) else { return };
        match workload.reviewed_at + spacing {
            due if due <= self.now => drop(self.workloads.insert(id)),
            due => self.cluster.timers.set(Alarm::Workload(id), due),
        }
    }
}
