//! What the guard, the boost and the autoscaler ask for. Only the planner turns it into a size.

use headroom_model::{
    Allotment, Amount, Bytes, Evidence, Harm, Millicores, Resource, Size, Timestamp,
};

use super::{ManagedPod, Shortage};
use crate::{
    outcome::{Cause, Effect, Outcome},
    record::Symptom,
};

/// A change to what is wanted for one container.
#[derive(Debug)]
pub(crate) enum Wish {
    /// Raise the container to at least `size`, for harm that began at `since`.
    Raise {
        size: Size,
        evidence: Evidence,
        since: Timestamp,
    },
    /// Raise a limit slightly, so that the kubelet resizes the pod's own cgroup.
    Nudge(Size, Resource),
    /// Lower the container's raise to this size.
    StepBack(Size),
    Boost,
    EndBoost,
    /// Return this resource to its original size, which an HPA needs.
    Original(Resource),
    /// Only report this size, which would help.
    Declined(Size, Cause, Outcome),
}

/// A finding that a pod's planned change has harmed it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blame {
    pub(crate) symptom: Symptom,
    /// The harmed container's index and the evidence. Without them, every reduction is suspect.
    pub(crate) evidence: Option<(usize, Evidence)>,
    pub(crate) since: Timestamp,
}

impl Wish {
    /// Records the wish for the container at `index`, or returns the Event that reports it.
    pub(crate) fn record(
        self,
        managed: ManagedPod<'_>,
        index: usize,
        now: Timestamp,
    ) -> Option<Effect> {
        let container = &mut managed.pod.containers[index];
        match self {
            Self::Raise { size, evidence, since } => {
                // Contention comes from this node's other pods, so new pods do not inherit it.
                if evidence.harm() != Harm::CpuPressure {
                    let slot = managed.workload.shared_slot(container, managed.node);
                    managed.workload.remember_raise(&slot, size, now);
                }
                let spec = container.facts.spec;
                if let Some(shortage) = Shortage::of(evidence, spec.memory.limit) {
                    container.cache.get_or_insert_default().note_raise(shortage);
                }
                // A revert that is under way stays the reported cause.
                let cause = container.cause((spec, spec.at_least(container.record.baseline)));
                if container.add_raise(size) && !cause.is_revert() {
                    container.want(Cause::Harm(evidence), since);
                }
            }
            Self::Nudge(size, resource) => {
                if container.add_raise(size) {
                    container.want(Cause::Nudge(resource), now);
                    managed.pod.resize.nudges += 1;
                }
            }
            Self::StepBack(raise) => {
                container.record.raise = raise;
                container.want(Cause::StepBack, now);
            }
            Self::Boost => {
                container.boosted = true;
                container.want(Cause::Boost, now);
            }
            Self::EndBoost => {
                container.boosted = false;
                container.want(Cause::BoostEnded, now);
            }
            Self::Original(Resource::Cpu) => return_to_original::<Millicores>(managed, index, now),
            Self::Original(Resource::Memory) => return_to_original::<Bytes>(managed, index, now),
            Self::Declined(size, cause, outcome) => {
                return managed.pod.notice_once(index, (size, cause), outcome, now);
            }
        }
        None
    }
}

fn return_to_original<A: Amount>(managed: ManagedPod<'_>, index: usize, now: Timestamp) {
    let ManagedPod { pod, workload, .. } = managed;
    let container = &mut pod.containers[index];
    let record = &mut *container.record;
    let original = A::of(&record.original);
    *A::of_mut(&mut record.baseline) = original;
    *A::of_mut(&mut record.last_good) = original;
    let raise = A::of_mut(&mut record.raise);
    *raise = Allotment { request: None, limit: raise.limit.filter(|_| !container.guaranteed) };
    container.want(Cause::Autoscaler, now);
    workload.forget_size::<A>(&container.facts.name, original, now);
}
