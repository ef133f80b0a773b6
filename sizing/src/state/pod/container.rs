//! One container: what is wanted for it and why, and what it has been through lately.

use std::time::Duration;

use headroom_model::{Allotment, Amount, Bytes, Harm, Resource, Size, Timestamp, Usage};
use thin_vec::ThinVec;

use super::{
    CacheTrial, Calm, HarmLevels, kills::Kills, shared::Shared, untrusted::UntrustedRecord,
};
use crate::{
    facts::ContainerFacts,
    outcome::{Cause, Hold, Raises},
    record::ContainerRecord,
};

/// The same refusal is not repeated sooner than this.
const REPEAT_AFTER: Duration = Duration::from_mins(30);

#[derive(Debug, Default)]
pub(crate) struct Container {
    pub(crate) facts: ContainerFacts,
    /// The number that its pod's name ends in, which in a StatefulSet is the ordinal.
    pub(crate) ordinal: Option<u16>,
    /// Whether its request must equal its limit, for the pod to stay Guaranteed.
    pub(crate) guaranteed: bool,
    pub(crate) record: Shared<ContainerRecord>,
    /// The record as the pod's annotation had it, if it came from there.
    pub(super) untrusted: Option<Shared<UntrustedRecord>>,
    /// Why the wanted amount of each resource last changed. Each is kept until the pod has it.
    pub(crate) triggers: Triggers,
    /// The size that the kubelet or the API server last refused.
    pub(crate) refusal: Option<Box<Refusal>>,
    pub(crate) resized_at: Timestamp,
    /// When the pod was first seen Ready during this run of the container.
    pub(crate) ready_since: Option<Timestamp>,
    /// `None` until it is first killed.
    pub(super) kills: Option<Box<Kills>>,
    /// When its usage last showed that a raised limit is needed.
    pub(crate) needed_raise_at: Option<Timestamp>,
    /// The latest `memory.current`, and when it was measured.
    pub(crate) memory_in_use: Option<(Bytes, Timestamp)>,
    /// The memory limit under which this run began or, if that was missed, the first one seen.
    pub(crate) started_with: Option<Bytes>,
    /// Whether its last run ended before the pod had been Ready.
    pub(crate) exited_unready: bool,
    /// Its latest summary, which is kept only to add up to pod-level usage.
    pub(super) latest_usage: Option<Box<Usage>>,
    pub(crate) cache: Option<Box<CacheTrial>>,
    pub(crate) boosted: bool,
    pub(crate) calm: Calm,
    pub(crate) levels: HarmLevels,
    reported: ThinVec<(Topic, Timestamp)>,
}

/// The key by which Events are deduplicated: the hold's reason, if there is one, and the harm.
type Topic = (Option<&'static str>, Option<Harm>);

/// The trigger of each resource. They are boxed, since few containers have one at any time.
#[derive(Debug, Default)]
pub(crate) struct Triggers {
    pub(crate) cpu: Option<Box<Trigger>>,
    memory: Option<Box<Trigger>>,
}

impl Triggers {
    pub(crate) fn forget_planned(&mut self) {
        for trigger in [&mut self.cpu, &mut self.memory] {
            trigger.take_if(|trigger| trigger.cause == Cause::Planned);
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Trigger {
    pub(crate) cause: Cause,
    pub(crate) since: Timestamp,
    /// The container's spec when the wish arose.
    pub(crate) from: Size,
}

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    /// The refused size. A resource or a request that no refused resize changed is not set.
    pub(crate) size: Size,
    pub(crate) hold: Hold,
    /// Whether the kubelet deferred the resize for a request, so that its limits alone may pass.
    pub(crate) spares_limits: bool,
    /// When to try again, or `None` to wait until the node changes.
    pub(crate) until: Option<Timestamp>,
}

impl Container {
    pub(super) fn new(facts: ContainerFacts, ready: bool) -> Self {
        Self {
            record: Shared::new(ContainerRecord::untouched(facts.spec)),
            ready_since: facts.running_since.filter(|_| ready),
            started_with: facts.spec.memory.limit,
            facts,
            ..Self::default()
        }
    }

    pub(super) fn update(&mut self, facts: ContainerFacts, ready: bool, now: Timestamp) {
        if facts.last_exit != self.facts.last_exit {
            self.note_exit(&facts, now);
            let exited = facts.last_exit.as_ref().map(|exit| &exit.id);
            self.exited_unready = self.facts.running_since.is_some()
                && exited == self.facts.id.as_ref()
                && self.ready_since.is_none();
        }
        if facts.id != self.facts.id {
            // A resize and a start may come in either order within one update.
            self.started_with = facts.spec.memory.limit.max(self.facts.spec.memory.limit);
            self.ready_since = None;
            self.memory_in_use = None;
        }
        if facts.spec.memory.limit != self.facts.spec.memory.limit {
            self.take_unanswered_kill();
        }
        if ready && facts.running_since.is_some() {
            self.ready_since.get_or_insert(now);
        }
        self.facts = facts;
    }

    /// Accepts the spec as the user's own resize. A resource that they left keeps its original.
    pub(super) fn yield_to_edit(&mut self, ours: Size) {
        let spec = self.facts.spec;
        let edited = |was: Size| Size {
            cpu: if spec.cpu == ours.cpu { was.cpu } else { spec.cpu },
            memory: if spec.memory == ours.memory { was.memory } else { spec.memory },
        };
        if let Some(untrusted) = &mut self.untrusted {
            (untrusted.original, untrusted.spec) =
                (edited(untrusted.original), edited(untrusted.spec));
        }
        let ContainerRecord { original, health_before_change, .. } = *self.record;
        *self.record = ContainerRecord {
            original: edited(original),
            pinned: true,
            health_before_change,
            ..ContainerRecord::untouched(spec)
        };
        self.triggers = Triggers::default();
        self.refusal = None;
    }

    /// Whether it is an init container that has done its work. Its size then matters only to the
    /// scheduler.
    pub(crate) fn has_finished(&self) -> bool {
        let ContainerFacts { role, running_since, last_exit, .. } = &self.facts;
        role.is_init()
            && running_since.is_none()
            && last_exit.as_ref().is_some_and(|exit| !exit.failed)
    }

    /// Records the cause of a change in the wanted size, for the resources that it concerns.
    pub(crate) fn want(&mut self, cause: Cause, since: Timestamp) {
        let (spec, wanted, raise) = (self.facts.spec, self.steady(), self.record.raise);
        let trigger = Some(Trigger { cause, since, from: spec });
        let only = |resource| (resource == Resource::Cpu, resource == Resource::Memory);
        let (cpu, memory) = match cause {
            Cause::Harm(evidence) => only(evidence.harm().resource()),
            Cause::Boost | Cause::BoostEnded => only(Resource::Cpu),
            Cause::Nudge(resource) => only(resource),
            // A raise that has not been applied yet keeps its own trigger.
            _ => (
                wanted.cpu != spec.cpu && !spec.cpu.is_below(raise.cpu),
                wanted.memory != spec.memory && !spec.memory.is_below(raise.memory),
            ),
        };
        self.triggers.cpu = trigger.filter(|_| cpu).map(Box::new).or(self.triggers.cpu.take());
        self.triggers.memory =
            trigger.filter(|_| memory).map(Box::new).or(self.triggers.memory.take());
    }

    /// Increases the container's raise to at least `size`, and returns whether that changed it.
    pub(crate) fn add_raise(&mut self, size: Size) -> bool {
        let raise = self.record.raise.union(size);
        std::mem::replace(&mut self.record.raise, raise) != raise
    }

    /// Returns the wanted size without any boost: the baseline, or the raise if that is larger.
    pub(crate) fn steady(&self) -> Size {
        self.record.baseline.at_least(self.record.raise)
    }

    /// Returns the reasons for which the container has more than its planned size.
    pub(crate) fn raises(&self) -> Raises {
        let (has, planned, raise) = (self.facts.spec, self.record.baseline, self.record.raise);
        let raised = has.at_most(raise);
        Raises {
            startup: self.boosted,
            // A Guaranteed pod's request only follows its limit.
            contention: !self.guaranteed
                && raise.cpu.request.is_some()
                && raised.cpu.request > planned.cpu.request,
            throttling: raise.cpu.limit.is_some() && raised.cpu.limit > planned.cpu.limit,
            memory: raise.memory.limit.is_some() && raised.memory.limit > planned.memory.limit,
        }
    }

    /// Returns the latest trigger among the resources that differ.
    pub(crate) fn trigger(&self, (from, to): (Size, Size)) -> Option<Trigger> {
        let cpu = self.triggers.cpu.as_deref().copied().filter(|_| from.cpu != to.cpu);
        let memory = self.triggers.memory.as_deref().copied().filter(|_| from.memory != to.memory);
        cpu.into_iter().chain(memory).max_by_key(|trigger| trigger.since)
    }

    pub(crate) fn cause(&self, change: (Size, Size)) -> Cause {
        self.trigger(change).map_or(Cause::Remembered, |trigger| trigger.cause)
    }

    /// Whether the latest planned change took some of this resource away. Under a raise, a lower
    /// baseline takes nothing. An init container's start is its only trial.
    pub(crate) fn was_reduced<A: Amount>(&self) -> bool {
        self.was_reduced_at_all() && A::of(&self.steady()).is_below(A::of(&self.record.last_good))
    }

    pub(crate) fn was_reduced_at_all(&self) -> bool {
        !self.facts.role.is_init() && self.steady().is_below(self.record.last_good)
    }

    /// Returns the baseline that keeps only what was `granted` of `wanted`, so that no part of a
    /// planned change takes effect later, unobserved. What the guard added stays in the raise.
    pub(crate) fn baseline_for(&self, wanted: Size, granted: Size) -> Size {
        fn resource<A: Amount>(
            wanted: Allotment<A>,
            granted: Allotment<A>,
            record: &ContainerRecord,
        ) -> Allotment<A> {
            let (unraised, raise) = (granted.at_most(wanted), A::of(&record.raise));
            Allotment {
                request: match (raise.request, raise.limit) {
                    (Some(_), _) => unraised.request,
                    // A LimitRange's ratio may have pulled the request up with the limit.
                    (None, Some(_)) => {
                        granted.at_most(wanted.at_least(A::of(&record.baseline))).request
                    }
                    (None, None) => granted.request,
                },
                limit: raise.limit.map_or(granted.limit, |_| unraised.limit),
            }
        }
        Size {
            cpu: resource(wanted.cpu, granted.cpu, &self.record),
            memory: resource(wanted.memory, granted.memory, &self.record),
        }
    }

    /// Records the refusal, and returns false if it was reported in the last 30 minutes.
    pub(crate) fn should_report(
        &mut self,
        hold: Option<&Hold>,
        cause: Cause,
        now: Timestamp,
    ) -> bool {
        let harm = if let Cause::Harm(evidence) = cause { Some(evidence.harm()) } else { None };
        let topic = (hold.map(Hold::reason), harm);
        self.reported.retain(|&(_, at)| now.since(at) < REPEAT_AFTER);
        let is_new = self.reported.iter().all(|(other, _)| *other != topic);
        if is_new {
            self.reported.reserve_exact(1);
            self.reported.push((topic, now));
        }
        is_new
    }
}
