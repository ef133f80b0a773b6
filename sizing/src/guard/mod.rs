//! Answers harm in seconds, with no history: revert what was just reduced, grow what ran out.
//!
//! The guard only states wishes. The planner decides what comes of them.

mod cache;
mod calm;
mod contention;
mod levels;
mod missed_kill;
mod need;
mod nudge;
mod start;
mod step_back;

use headroom_model::{
    Allotment, Bytes, Event, Evidence, Harm, Millicores, Resource, Size, Timestamp,
};

pub(crate) use cache::CacheTrial;
use cache::Shortage;
pub(crate) use calm::Calm;
pub(crate) use levels::Levels;
pub(crate) use missed_kill::Witness;
pub(crate) use start::LONGEST_STARTUP;

use crate::{
    Hold,
    cluster::Scene,
    node::Dated,
    notice::{Cause, Outcome},
    plan::ceiling,
    pod::{Container, Probation},
    recommend::Tuning,
    record::Symptom,
    resource::Sizable,
    settings::{ContainerSettings, Mode, Reaction},
};

/// A finding that a pod's planned change has harmed it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blame {
    pub(crate) symptom: Symptom,
    /// With the container that it is about. Without it, every reduction is suspect.
    pub(crate) evidence: Option<(usize, Evidence)>,
    pub(crate) since: Timestamp,
}

impl Scene<'_> {
    /// Whether this harm is the doing of a reduction that is still being watched.
    pub(crate) fn blame(&self, index: usize, evidence: Evidence, at: Timestamp) -> Option<Blame> {
        let (_, changed_at) = self.pod.change?;
        let watch = self.probation_to_judge()?.containers.get(index)?;
        let container = &self.pod.containers[index];
        let reduced = match evidence.harm().resource() {
            // A starting container takes all the CPU that it can get, whatever its size.
            Resource::Cpu => {
                container.was_reduced::<Millicores>()
                    && container.ready_since.is_some()
                    && !need::is_within_request(evidence, container.facts.spec)
            }
            Resource::Memory => container.was_reduced::<Bytes>(),
        };
        (reduced && at > changed_at && watch.levels_before.is_exceeded_by(evidence)).then_some(
            Blame {
                symptom: Symptom::Harm(evidence.harm()),
                evidence: Some((index, evidence)),
                since: at,
            },
        )
    }

    /// Restarts or unreadiness after a reduction.
    pub(crate) fn blame_for_health(&self) -> Option<Blame> {
        let symptom = self.probation_to_judge()?.symptom(&self.pod.containers, self.now)?;
        // A Job turns unready as it finishes.
        (self.pod.is_live()
            && !self.workload.id.kind.is_batch()
            && self.pod.containers.iter().any(Container::was_reduced_at_all))
        .then_some(Blame { symptom, evidence: None, since: self.now })
    }

    fn probation_to_judge(&self) -> Option<&Probation> {
        let settings = &self.workload.settings;
        self.pod.probation.as_ref().filter(|_| settings.auto_revert && settings.mode.changes_pods())
    }

    /// Wishes for more of what ran out, or says why not.
    pub(crate) fn grow(&mut self, index: usize, event: &Dated<Event>) {
        let evidence = event.report.evidence;
        let container = &self.pod.containers[index];
        let answered = match evidence.harm() {
            Harm::Throttled | Harm::CpuPressure if container.boosted => true,
            Harm::CpuPressure => false,
            Harm::Throttled => is_answered::<Millicores>(container, event),
            _ => is_answered::<Bytes>(container, event),
        };
        // An event does not say under which request it began, and may come again.
        let planned = container.record.original.union(container.record.baseline).cpu.request;
        if !answered {
            self.raise(index, evidence, planned.unwrap_or_default(), event.happened());
        }
    }

    /// Raises again for contention that has lasted a whole summary under the present request.
    pub(crate) fn grow_further(&mut self, index: usize, evidence: Evidence, since: Timestamp) {
        let container = &self.pod.containers[index];
        let is_settled =
            self.pod.flight.is_idle() && since >= container.resized_at && !container.boosted;
        if let (Harm::CpuPressure, Some(request), true) =
            (evidence.harm(), container.facts.spec.cpu.request, is_settled)
        {
            self.raise(index, evidence, request, self.now);
        }
    }

    fn raise(&mut self, index: usize, evidence: Evidence, waited_with: Millicores, at: Timestamp) {
        let container = &self.pod.containers[index];
        let settings = self.workload.settings.container(&container.facts.name);
        if settings.excluded || self.workload.settings.mode == Mode::Observe {
            return;
        }
        let (cause, spec) = (Cause::Harm(evidence), container.facts.spec);
        if self.is_futile(index, evidence) {
            return self.remark(index, spec, cause, Outcome::Held(Hold::FutileRaise));
        }
        let need = match need::need(evidence, spec, waited_with) {
            Ok(need) => Size {
                cpu: self.trim(container, need.cpu, &settings.tuning),
                memory: self.trim(container, need.memory, &settings.tuning),
            },
            Err(hold) => return self.remark(index, spec, cause, Outcome::Held(hold)),
        };
        let wanted = spec.at_least(need);
        if !container.record.baseline.at_least(spec).is_below(wanted) {
            return;
        }
        let only_reports = reaction(settings, evidence.harm()) == Reaction::Report;
        if only_reports || !self.workload.settings.mode.sizes_pods() {
            return self.remark(index, wanted, cause, Outcome::Reported);
        }
        if let Some(hold) = self.pod.off_limits().or_else(|| self.permit.growth.clone()) {
            return self.remark(index, wanted, cause, Outcome::Held(hold));
        }

        // Contention has to do with this node, and not with the workload.
        if evidence.harm() != Harm::CpuPressure {
            let slot = self.workload.slot(&container.facts.name, self.node);
            self.workload.remember_raise(slot, need, self.now);
        }
        let container = &mut self.pod.containers[index];
        if let Some(shortage) = Shortage::of(evidence, spec.memory.limit) {
            container.cache.get_or_insert_default().note_raise(shortage);
        }
        let raise = container.record.raise.union(need);
        if raise != container.record.raise {
            container.record.raise = raise;
            // A revert that is on its way stays the reason.
            if !container.cause((spec, spec.at_least(container.record.baseline))).is_revert() {
                container.want(cause, at);
            }
        }
    }

    /// Stops a need at the ceiling. One that starts there is left as it is, for the planner to
    /// refuse aloud.
    fn trim<A: Sizable>(
        &self,
        container: &Container,
        need: Allotment<A>,
        tuning: &Tuning,
    ) -> Allotment<A> {
        let ceiling = ceiling(A::of(&container.record.original), A::tuning(tuning));
        let trimmed = need.at_most(ceiling);
        let need = if A::of(&container.facts.spec).is_below(trimmed) { trimmed } else { need };
        if self.pod.is_guaranteed() { Allotment { request: need.limit, ..need } } else { need }
    }
}

/// Whether the limit that this harm ran into has been replaced since, or is about to be by a revert.
fn is_answered<A: Sizable>(container: &Container, event: &Dated<Event>) -> bool {
    let Some(limit) = A::of(&container.facts.spec).limit else { return false };
    let limits = &event.report.limits;
    let replaced = match (A::enforced(&limits.container), limits.tightest::<A>()) {
        (Some(_), Some(then)) => !then.is_about(limit),
        // The pod's limit alone can show that it was lower then, but not that it was the same.
        (None, Some(then)) if then + A::LIMIT_STEP <= limit => true,
        _ => event.happened() < container.resized_at,
    };
    replaced || A::of(&container.record.baseline).limit > Some(limit)
}

fn reaction(settings: &ContainerSettings, harm: Harm) -> Reaction {
    let guard = &settings.guard;
    match harm {
        Harm::Throttled => guard.throttling,
        Harm::CpuPressure => guard.cpu_contention,
        Harm::MemoryHeld if settings.tuning.braked => Reaction::Grow,
        Harm::MemoryPressure | Harm::MemoryNearLimit | Harm::MemoryHeld => guard.memory_pressure,
        Harm::OomKill => guard.oom_kill,
    }
}
