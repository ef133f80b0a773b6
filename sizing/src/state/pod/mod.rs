//! The engine's state for one pod.
//!
//! A [`Pod`] holds its [`Container`]s, the [`ResizeState`] of a resize under way, and the
//! [`Observation`] of its latest planned change. The other files add to these, one topic each.

mod cache;
mod calm;
mod container;
mod contention;
mod kills;
mod levels;
mod observation;
mod permit;
mod pod_level;
mod resize;
mod restart;
mod shared;
mod startup;
mod stored;
mod total;
mod unstarted;
mod untrusted;

use std::{mem, time::Duration};

use headroom_model::{
    Amount, ContainerId, Event, Harm, PodDirective, PodUid, Size, Thresholds, Timestamp,
    brake::Grant,
};
use thin_vec::ThinVec;

pub(crate) use cache::{CacheTrial, OVER_AFTER, Shortage};
pub(crate) use calm::{Calm, MARGIN as CALM_MARGIN};
pub(crate) use container::{Container, Refusal};
pub(crate) use kills::UnmatchedKill;
pub(crate) use levels::HarmLevels;
pub(crate) use observation::Observation;
pub(crate) use resize::{PendingResize, PermitTurn, Purpose, ResizeState, Write};
pub(crate) use startup::LONGEST_STARTUP;

use crate::{
    facts::{ContainerFacts, Exemption, PodFacts, PodPhase, Role, StoredRecord, WorkloadKind},
    outcome::{Cause, ContainerResize, Effect, Hold, Notice, Outcome},
    record::{ChangeId, ContainerRecord},
    settings::Settings,
    state::{Claim, Received, Workload, qos::QosClass},
};

/// How far apart a kill and the status that shows it may arrive, and still be one incident.
pub(crate) const SAME_KILL: Duration = Duration::from_secs(30);

/// The containers that an agent may brake, and those that it may probe.
type Permitted = (Vec<Grant>, Vec<ContainerId>);

#[derive(Debug, Default)]
pub(crate) struct Pod {
    /// The pod's facts, without `containers`, which have moved to the field below.
    pub(crate) facts: PodFacts,
    pub(crate) containers: Vec<Container>,
    pub(crate) change: Option<(ChangeId, Timestamp)>,
    /// The change that was taken back from it, and when, until it gets another.
    pub(crate) reverted: Option<(ChangeId, Timestamp)>,
    pub(crate) observation: Option<Box<Observation>>,
    pub(crate) resize: ResizeState,
    /// The pod's entry in its node's ledger.
    pub(crate) claimed: Claim,
    /// Why the pod does not have the size that is wanted for it.
    pub(crate) holds: ThinVec<Hold>,
    /// What its agent was last permitted, and when.
    pub(crate) brakes: Option<(Box<Permitted>, Timestamp)>,
    /// When the pod was deleted. It is kept a little longer, because its last reports come later.
    pub(crate) deleted: Option<Timestamp>,
    /// Whether its record has been unreadable ever since the pod was first seen.
    pub(crate) awaits_record: bool,
    /// Whether this leader has written to it, so that no earlier leader's write can still show.
    pub(crate) is_written: bool,
}

impl Pod {
    pub(crate) fn new(mut facts: PodFacts, now: Timestamp) -> Self {
        let ordinal = facts.id.name.rsplit_once('-').and_then(|(_, number)| number.parse().ok());
        let containers = take_containers(&mut facts).map(|container| {
            let mut container = Container::new(container, facts.ready);
            container.ordinal = ordinal;
            container
        });
        let containers = containers.collect();
        let mut pod = Self { facts, containers, awaits_record: true, ..Self::default() };
        pod.note_qos_class();
        pod.read_record(now);
        pod.find_restart(now);
        pod.containers.iter_mut().for_each(|container| container.note_earlier_kill(now));
        pod
    }

    /// Takes in new facts. If they show that an unanswered write happened, it returns that write.
    pub(crate) fn update(&mut self, mut facts: PodFacts, now: Timestamp) -> Option<Box<Write>> {
        let before = self.specs();
        let updates = self.containers.iter_mut().zip(take_containers(&mut facts));
        let (stored, accepted) = (facts.record.found(), self.resize.accepted.take());
        let asked = accepted.as_deref().or(self.resize.write.as_ref().map(|write| &write.to[..]));
        for (index, (container, new)) in updates.enumerate() {
            let was = container.facts.spec;
            container.update(new, facts.ready, now);
            // The record is written first, so a spec that Headroom set always has a record.
            let ours = stored.and_then(|stored| stored.containers.get(&container.facts.name));
            let spec = container.facts.spec;
            let is_asked_for = asked.is_some_and(|sizes| sizes[index] == spec);
            let is_ours =
                ours.is_some_and(|it| is_asked_for || stored::explains(it, was, &container.facts));
            if spec != was && !is_ours {
                container.yield_to_edit(was);
                // The user's resize is not for Headroom to confirm or withdraw.
                self.resize.pending.iter_mut().for_each(|pending| pending.from[index] = spec);
            } else if spec != was {
                container.resized_at = now;
            }
        }
        let specs = self.containers.iter().map(|container| &container.facts.spec);
        let applied =
            self.resize.in_doubt.take_if(|write| write.to != before && specs.eq(&write.to));
        if applied.is_some() {
            self.resize.await_node(before.clone(), now);
        }
        if let Some(observation) = &mut self.observation {
            observation.note_readiness(facts.ready, now);
        }
        self.facts = facts;
        self.note_qos_class();
        if self.awaits_record {
            self.read_record(now);
        }
        self.follow_restart(&before, now);
        applied
    }

    /// Puts its facts together again.
    pub(crate) fn to_facts(&self) -> PodFacts {
        let containers = self.containers.iter().map(|container| container.facts.clone());
        PodFacts { containers: containers.collect(), ..self.facts.clone() }
    }

    pub(crate) const fn uid(&self) -> &PodUid {
        &self.facts.id.uid
    }

    pub(crate) fn specs(&self) -> Vec<Size> {
        self.containers.iter().map(|container| container.facts.spec).collect()
    }

    pub(crate) fn baselines(&self) -> Vec<Size> {
        self.containers.iter().map(|container| container.record.baseline).collect()
    }

    pub(crate) fn originals(&self) -> Vec<Size> {
        self.containers.iter().map(|container| container.record.original).collect()
    }

    pub(crate) fn qos_class(&self, sizes: &[Size]) -> QosClass {
        QosClass::of(sizes[self.pod_level().unwrap_or(0)..].iter())
    }

    /// Pod-level resources alone decide the class of a pod that has them.
    fn note_qos_class(&mut self) {
        let (guaranteed, first) = (self.is_guaranteed(), self.pod_level().unwrap_or(0));
        self.containers[first..].iter_mut().for_each(|container| container.guaranteed = guaranteed);
    }

    /// The containers that run for as long as the pod. They come first.
    pub(crate) fn lasting(&self) -> impl Iterator<Item = &Container> + Clone {
        self.containers.iter().filter(|container| container.facts.role.lasts())
    }

    /// Whether it has another size than its original, where a resize could give that back.
    pub(crate) fn is_resized(&self) -> bool {
        let mut containers = self.containers.iter().filter(|it| !it.facts.role.is_init());
        containers.any(|container| container.facts.spec != container.record.original)
    }

    pub(crate) fn is_guaranteed(&self) -> bool {
        self.qos_class(&self.specs()) == QosClass::Guaranteed
    }

    pub(crate) fn has_change(&self, id: ChangeId) -> bool {
        self.change.is_some_and(|(change, _)| change == id)
    }

    /// Whether the kubelet has started the pod, and it is not terminating or finished.
    pub(crate) fn is_live(&self) -> bool {
        match self.facts.phase {
            PodPhase::Running => true,
            PodPhase::Pending => {
                self.containers.iter().any(|container| container.facts.id.is_some())
            }
            PodPhase::Terminating | PodPhase::Finished => false,
        }
    }

    /// Returns the start time of the container that has run the longest.
    pub(crate) fn running_since(&self) -> Option<Timestamp> {
        self.lasting().filter_map(|container| container.facts.running_since).min()
    }

    /// Returns the hold that forbids any write to the pod, if there is one.
    pub(crate) fn off_limits(&self, workload: &Workload) -> Option<Hold> {
        let skipped = workload.facts.skipped.then_some(Exemption::SkipAnnotation);
        match (self.facts.exempt.or(skipped), &self.facts.record) {
            (Some(exemption), _) => Some(Hold::Exempt(exemption)),
            (None, StoredRecord::Unreadable(cause)) => {
                Some(Hold::UnreadableRecord(cause.to_string()))
            }
            (None, _) => None,
        }
    }

    /// Returns the largest size that the node may be giving a container: old, current or requested.
    pub(crate) fn footprint(&self, index: usize) -> Size {
        let container = &self.containers[index];
        let facts = &container.facts;
        let writing = self.resize.write.as_ref().and_then(|write| write.asks_for(index));
        let [pending, withdrawn] = [&self.resize.pending, &self.resize.withdrawn]
            .map(|resize| resize.as_ref().map(|resize| resize.still_held(index, container)));
        let in_doubt = self.resize.in_doubt.as_ref().and_then(|write| write.asks_for(index));
        let sizes = [facts.actual, writing, in_doubt, pending, withdrawn];
        sizes.into_iter().flatten().fold(facts.spec, Size::at_least)
    }

    /// Whether this is a DaemonSet's pod or a static pod, which a node runs whatever else it has.
    pub(crate) fn is_daemon(&self) -> bool {
        self.facts.exempt == Some(Exemption::StaticPod)
            || self.facts.workload.as_ref().is_some_and(|id| id.kind == WorkloadKind::DaemonSet)
    }

    /// The containers that these sizes would change.
    pub(crate) fn resizes(&self, sizes: &[Size]) -> Vec<ContainerResize> {
        let resize = |(Container { facts, .. }, &to): (&Container, &Size)| {
            (to != facts.spec).then(|| ContainerResize {
                name: facts.name.clone(),
                role: facts.role,
                from: facts.spec,
                to,
            })
        };
        self.containers.iter().zip(sizes).filter_map(resize).collect()
    }

    /// Forgets the pod's planned change, and stops observing it.
    pub(crate) fn drop_change(&mut self) {
        (self.change, self.observation) = (None, None);
        for container in &mut self.containers {
            container.record.health_before_change = None;
        }
    }

    /// Undoes the planned change's reductions. What it added does no harm, and stays.
    pub(crate) fn roll_back(&mut self, cause: Cause, since: Timestamp) {
        for container in &mut self.containers {
            // Even where the spec has yet to show the change: a late write may still make it.
            container.triggers.forget_planned();
            // The spec keeps a reduction whose withdrawal has not come through.
            let least = container.record.baseline.at_most(container.facts.spec);
            if least.is_below(container.record.last_good) {
                container.record.baseline =
                    container.record.baseline.at_least(container.record.last_good);
                container.want(cause, since);
            }
            container.record.last_good = container.record.baseline;
        }
        self.drop_change();
    }

    /// Gives what is left of a stored revert its cause again, since no record holds causes.
    pub(crate) fn resume_roll_back(&mut self, now: Timestamp) {
        for container in self.containers.iter_mut().filter(|_| self.reverted.is_some()) {
            let (spec, baseline) = (container.facts.spec, container.record.baseline);
            if spec.is_below(baseline) && container.trigger((spec, baseline)).is_none() {
                container.want(Cause::RememberedRevert, now);
            }
        }
    }

    /// Drops every wish, so that the pod returns to its original size.
    pub(crate) fn restore(&mut self, now: Timestamp) {
        for container in &mut self.containers {
            let ContainerRecord { original, pinned, added, .. } = *container.record;
            *container.record =
                ContainerRecord { pinned, added, ..ContainerRecord::untouched(original) };
            container.want(Cause::Restore, now);
        }
        self.drop_change();
    }

    pub(crate) fn wants_only_its_original(&self) -> bool {
        self.containers.iter().all(|container| container.steady() == container.record.original)
    }

    /// Returns the index of the container whose current or last run has this ID.
    pub(crate) fn index_of(&self, id: &ContainerId) -> Option<usize> {
        self.containers.iter().position(|Container { facts, .. }| {
            facts.id.as_ref() == Some(id)
                || facts.last_exit.as_ref().is_some_and(|exit| exit.id == *id)
        })
    }

    /// Returns the index of the container that an event is about, unless that would be a guess.
    pub(crate) fn subject_of(&self, event: &Received<Event>) -> Option<usize> {
        if let Some(id) = &event.report.container {
            return self.index_of(id);
        }
        if self.lasting().count() == 1 && self.facts.phase != PodPhase::Pending {
            return Some(0);
        }
        let harm = event.report.evidence.harm();
        if harm != Harm::OomKill {
            return self.pod_level().filter(|&shared| self.bounds(shared, harm));
        }
        let window = event.happened() - SAME_KILL..=event.arrived + SAME_KILL;
        let mut killed = self.containers.iter().enumerate().filter(|(_, container)| {
            container.kill_seen().is_some_and(|seen| window.contains(&seen))
        });
        killed.next().filter(|_| killed.next().is_none()).map(|(index, _)| index)
    }

    /// Makes an Event about one container's change.
    pub(crate) fn notice(
        &self,
        index: usize,
        (from, to): (Size, Size),
        cause: Cause,
        outcome: Outcome,
    ) -> Option<Effect> {
        let container = &self.containers[index].facts;
        Some(Effect::Notify(Box::new(Notice {
            pod: self.facts.id.clone(),
            workload: self.facts.workload.clone()?,
            container: container.name.clone(),
            role: container.role,
            from,
            to,
            cause,
            outcome,
        })))
    }

    /// Makes an Event about a size that is wanted and not given, unless it repeats a recent one.
    pub(crate) fn notice_once(
        &mut self,
        index: usize,
        (wanted, cause): (Size, Cause),
        outcome: Outcome,
        now: Timestamp,
    ) -> Option<Effect> {
        let container = &mut self.containers[index];
        let hold = if let Outcome::Held(hold) = &outcome { Some(hold) } else { None };
        let is_due = container.should_report(hold, cause, now) && self.deleted.is_none();
        let sizes = (container.facts.spec, wanted);
        is_due.then(|| self.notice(index, sizes, cause, outcome))?
    }

    /// Makes the directive that tells the agent about the pod.
    pub(crate) fn directive(&self, settings: Option<&Settings>) -> PodDirective {
        let named = |container: &Container| {
            Some((container.facts.id.clone()?, container.facts.name.clone()))
        };
        PodDirective {
            uid: self.facts.id.uid.clone(),
            namespace: self.facts.id.namespace.clone(),
            name: self.facts.id.name.to_string(),
            containers: self
                .containers
                .iter()
                .filter(|it| it.facts.role != Role::Pod)
                .filter_map(named)
                .collect(),
            thresholds: settings.map_or_else(Thresholds::default, |settings| settings.thresholds),
            summary_interval: settings
                .map_or(PodDirective::DEFAULT_SUMMARY_INTERVAL, Settings::summary_interval),
            is_covered: settings.is_some(),
        }
    }
}

/// Takes the containers out of `facts`, and unsets limits of zero. Zero means no limit, and giving
/// it a value would add one.
fn take_containers(facts: &mut PodFacts) -> impl Iterator<Item = ContainerFacts> + use<> {
    mem::take(&mut facts.containers).into_iter().map(|mut container| {
        container.spec.cpu.limit.take_if(|limit| limit.get() == 0);
        container.spec.memory.limit.take_if(|limit| limit.get() == 0);
        container
    })
}
