//! The state machine: one [`Input`] in, effects out. Only it calls the other layers in order.
//!
//! For each input, a [`Reconciler`] updates what the input names (`inventory`, `agents`) and queues
//! the pods and workloads that it bears on. It then brings each pod towards the size wanted for it
//! (`pod`), and moves each workload's rollout on (`workload`). HPAs and templates follow a moment
//! later (`edits`), and so do undo records that no resize needs yet (`permits`). The samples that
//! come with harm are kept with the answer to it (`recorder`). While another replica leads, it only
//! learns (`standby`). The other files only read.

mod admission;
mod agents;
mod edits;
mod forecast;
mod input;
mod inventory;
mod permits;
mod pod;
mod preview;
mod recorder;
mod standby;
mod status;
mod timers;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use headroom_model::{PodUid, Size, SmallMap, Timestamp};

pub use admission::Admission;
use edits::UnshownEdits;
pub use input::Input;
use timers::{Timer, Timers};

use crate::{
    facts::{PodFacts, WorkloadId},
    outcome::{Effect, PodPreview, WorkloadStatus},
    plan::PodContext,
    record::Slot,
    state::Cluster,
};

/// How long a review waits for further inputs, since a deploy changes many pods at once.
const DEBOUNCE: Duration = Duration::from_secs(1);

/// Everything that Headroom knows. Only [`Self::step`] changes it.
#[derive(Debug, Default)]
pub struct Engine {
    cluster: Cluster,
    timers: Timers,
    unshown_edits: UnshownEdits,
}

impl Engine {
    /// Applies one input. `now` must never go back.
    pub fn step(&mut self, input: Input, now: Timestamp) -> Vec<Effect> {
        let mut reconciler = Reconciler {
            cluster: &mut self.cluster,
            timers: &mut self.timers,
            unshown_edits: &mut self.unshown_edits,
            now,
            effects: Vec::new(),
            noted_effects: 0,
            pods: VecDeque::new(),
            workloads: BTreeSet::new(),
        };
        reconciler.take(input);
        reconciler.empty_queues();
        if reconciler.cluster.is_standby { Vec::new() } else { reconciler.effects }
    }

    /// Returns when to pass in [`Input::Wake`], unless another step comes first and changes it.
    pub fn next_wake(&self) -> Option<Timestamp> {
        self.timers.next()
    }

    /// Returns the sizes and the record that a new pod should start with, if they differ from its
    /// own. It changes no state, since the pod may never be created.
    pub fn admit(&self, draft: PodFacts, now: Timestamp) -> Option<Admission> {
        admission::admit(&self.cluster, draft, now)
    }

    /// Returns the workload's latest [`Effect::Publish`] of this term, without checkpoints.
    pub fn status(&self, id: &WorkloadId) -> Option<&WorkloadStatus> {
        self.cluster.workloads.get(id)?.published.as_deref()
    }

    /// Encodes all of a managed workload's history, saved or not.
    pub fn checkpoints(&self, id: &WorkloadId) -> Option<BTreeMap<Slot, Vec<u8>>> {
        Some(self.cluster.workloads.get(id)?.profiles.checkpoints())
    }

    /// Lists the workloads that need an [`Input::Checkpoint`], from the one saved longest ago.
    pub fn unsaved(&self) -> Vec<WorkloadId> {
        let mut ids = self.cluster.managed(|id| self.cluster.workloads[id].has_unsaved());
        ids.sort_by_cached_key(|id| self.cluster.workloads[id].checkpoint_due);
        ids
    }

    /// Previews the next change to each of a workload's pods, given the recommender's next sizes.
    ///
    /// The engine must have been given the workload's facts but no [`Input::Synced`], so that it
    /// has changed nothing. The preview assumes that every agent reports and every node has room.
    pub fn preview(
        self,
        id: &WorkloadId,
        advised: &SmallMap<Slot, Size>,
        now: Timestamp,
    ) -> Vec<PodPreview> {
        preview::preview(self.cluster, id, advised, now).unwrap_or_default()
    }

    /// Works out a workload's status with all its history, on the same terms as [`Self::preview`].
    pub fn advise(self, id: &WorkloadId, now: Timestamp) -> Option<WorkloadStatus> {
        preview::advise(self.cluster, id, now)
    }
}

/// The work of one step.
struct Reconciler<'a> {
    cluster: &'a mut Cluster,
    timers: &'a mut Timers,
    unshown_edits: &'a mut UnshownEdits,
    now: Timestamp,
    effects: Vec<Effect>,
    /// How many of those the recorder has seen.
    noted_effects: usize,
    /// The pods to reconcile, in order of need: a harmed pod comes before others with its change.
    pods: VecDeque<PodUid>,
    /// The workloads to review, once no pod is left.
    workloads: BTreeSet<WorkloadId>,
}

impl Reconciler<'_> {
    fn take(&mut self, input: Input) {
        match input {
            Input::Cluster(facts) => self.set_cluster(facts),
            Input::Namespace(name, facts) => self.set_namespace(&name, Some(facts)),
            Input::NamespaceGone(name) => self.set_namespace(&name, None),
            Input::Node(name, facts) => self.set_node(&name, Some(facts)),
            Input::NodeGone(name) => self.set_node(&name, None),
            Input::Pod(facts) => self.set_pod(*facts),
            Input::Reowned(uid, owner) => self.set_owner(&uid, owner),
            Input::PodGone(uid) => self.remove_pod(&uid),
            Input::Manage { id, facts, settings, stored } => {
                self.manage(&id, facts, settings, stored);
            }
            Input::Inherited(id, stored) => self.inherit(&id, *stored),
            Input::Release(id) => self.release(&id),
            Input::TunableHpas(id, hpas) => self.set_tunable_hpas(id, hpas),
            Input::RevertStorm(name, until) => self.cluster.storms.pause(name, until, self.now),
            Input::Synced => self.start(),
            Input::StandBy => self.stand_by(),
            Input::TakeOver { vacant_for } => self.take_over(vacant_for),
            Input::AgentConnected { node, has_psi } => self.connect(&node, has_psi),
            Input::AgentDisconnected(node) => self.disconnect(&node),
            Input::Report(node, report) => self.on_report(&node, report),
            Input::Written(uid, outcome) => self.on_written(&uid, outcome),
            Input::Evicted(uid, result) => self.on_evicted(&uid, result),
            Input::Guardrails(id, change, results) => self.on_guardrails(&id, change, results),
            Input::Promote(id, change) => self.promote(&id, change),
            Input::Revert(id, revert) => self.ask_to_revert(&id, revert),
            Input::Imported(id, slot, profile) => self.import(&id, &slot, &profile),
            Input::Wake => self.wake(),
            Input::Checkpoint(id) => self.checkpoint(&id),
        }
    }

    fn wake(&mut self) {
        for timer in self.timers.take_due(self.now) {
            match timer {
                Timer::Pod(uid) => self.pods.push_back(uid),
                Timer::Workload(id) => drop(self.workloads.insert(id)),
                Timer::Node(name) => self.check_node(&name),
                Timer::Directives(name) => self.direct_all(&name),
                // Every step ends with those.
                Timer::Permits => {}
                Timer::Edits(id) => self.edit(id),
                Timer::Backlog(id) => self.reconsider(&id),
            }
        }
    }

    fn empty_queues(&mut self) {
        loop {
            if let Some(uid) = self.pods.pop_front() {
                self.reconcile(&uid);
            } else if self.note_decisions() {
            } else if let Some(id) = self.workloads.pop_first().filter(|_| self.cluster.decides()) {
                self.review(&id);
            } else if !self.grant_permits() {
                break;
            }
        }
    }

    /// Returns a view of the pod, or `None` unless a policy covers it.
    fn context(&self, uid: &PodUid) -> Option<PodContext<'_>> {
        PodContext::new(self.cluster, uid, self.now)
    }

    fn review_owner(&mut self, uid: &PodUid, spacing: Duration) {
        if let Some(id) = self.cluster.pods.get(uid).and_then(|pod| pod.facts.workload.clone()) {
            self.review_spaced(id, spacing);
        }
    }

    /// Reviews a workload at least `spacing` after the last time, so that a thousand replicas do
    /// not cause a thousand reviews.
    fn review_spaced(&mut self, id: WorkloadId, spacing: Duration) {
        let workload = self.cluster.workloads.get(&id).filter(|_| !self.cluster.is_standby);
        let Some(workload) = workload else { return };
        match workload.reviewed_at + spacing {
            due if due <= self.now => drop(self.workloads.insert(id)),
            due => self.timers.set(Timer::Workload(id), due),
        }
    }
}
