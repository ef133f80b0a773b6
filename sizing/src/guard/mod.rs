//! Answers harm in seconds, with no history: revert what was just reduced, grow what ran out.
//!
//! The guard only states wishes. The planner decides what comes of them.

mod calm;
mod levels;
mod need;
mod nudge;

use headroom_model::{
    Allotment, Bytes, Event, Evidence, Harm, Millicores, Resource, Size, Timestamp,
};

pub(crate) use calm::Calm;
pub(crate) use levels::Levels;

use crate::{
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
                container.was_reduced::<Millicores>() && container.ready_since.is_some()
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
        let settings = self.workload.settings.container(&container.facts.name);
        let answered = match evidence.harm() {
            Harm::Throttled | Harm::CpuPressure if container.boosted => true,
            Harm::CpuPressure => false,
            Harm::Throttled => is_answered::<Millicores>(container, event),
            _ => is_answered::<Bytes>(container, event),
        };
        if answered || settings.excluded || self.workload.settings.mode == Mode::Observe {
            return;
        }

        let (cause, spec) = (Cause::Harm(evidence), container.facts.spec);
        let need = match need::need(evidence, spec) {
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

        if evidence.harm() == Harm::OomKill {
            let slot = self.workload.slot(&container.facts.name, self.node);
            self.workload.remember_raise(slot, need, self.now);
        }
        let container = &mut self.pod.containers[index];
        let raise = container.record.raise.union(need);
        if raise != container.record.raise {
            container.record.raise = raise;
            // A revert that is on its way stays the reason.
            if !matches!(
                container.cause((spec, spec.at_least(container.record.baseline))),
                Cause::Revert(..)
            ) {
                container.want(cause, event.happened());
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

    /// Lowers the raises that a whole period of calm has shown to be too high.
    pub(crate) fn step_back(&mut self, index: usize) {
        if self.permit.reduction.is_some() || !self.workload.plans_changes() {
            return;
        }
        let guaranteed = self.pod.is_guaranteed();
        let container = &mut self.pod.containers[index];
        let settings = self.workload.settings.container(&container.facts.name);
        let period = settings.guard.step_back_after;
        let (before, baseline) = (container.record.raise, container.record.baseline);
        // A step is taken from what it has, which may be less than was wished for.
        let raise = before.at_most(container.facts.spec);

        let mut after = before;
        if let Some(cpu) = container.calm.cpu.step_back(raise.cpu, baseline.cpu, period) {
            after.cpu = cpu;
        }
        if let Some(memory) = container.calm.memory.step_back(raise.memory, baseline.memory, period)
        {
            after.memory =
                if settings.tuning.memory.allow_decrease { memory } else { raise.memory };
        }
        if guaranteed {
            (after.cpu.request, after.memory.request) = (after.cpu.limit, after.memory.limit);
        }
        if after != before {
            container.record.raise = after;
            container.want(Cause::StepBack, self.now);
        }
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
