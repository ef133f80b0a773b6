//! Whether a planned change that is still being observed has harmed its pod.

use headroom_model::{Bytes, Evidence, Millicores, Resource, Timestamp};

use super::need;
use crate::{
    plan::PodContext,
    record::{MinPhase, Symptom},
    state::{Blame, Container, HarmLevels, Observation},
};

/// Blames a reduction of the resource that ran out, if the harm is worse than it was before.
pub(crate) fn blame_for_harm(
    context: &PodContext<'_>,
    index: usize,
    evidence: Evidence,
    at: Timestamp,
) -> Option<Blame> {
    let (_, changed_at) = context.pod.change?;
    let observed = observation(context)?.containers.get(index)?;
    let container = &context.pod.containers[index];
    let takes_load = takes_over_load(context);
    let reduced = match evidence.harm().resource() {
        // A starting container takes all the CPU that it can get, whatever its size.
        Resource::Cpu => {
            (takes_load || container.was_reduced::<Millicores>())
                && container.ready_since.is_some()
                && !need::is_within_request(evidence, container.facts.spec)
        }
        Resource::Memory => takes_load || container.was_reduced::<Bytes>(),
    };
    let is_worse = at > changed_at && HarmLevels::is_worse(evidence, observed.before);
    let symptom = Symptom::Harm(evidence.harm());
    (reduced && is_worse).then_some(Blame { symptom, evidence: Some((index, evidence)), since: at })
}

/// Blames a reduction for restarts or unreadiness.
pub(crate) fn blame_for_health(context: &PodContext<'_>) -> Option<Blame> {
    let &PodContext { pod, workload, now, .. } = context;
    let symptom = observation(context)?.symptom(&pod.containers, now)?;
    // A Job turns unready as it finishes.
    (pod.is_live()
        && !workload.id.kind.is_batch()
        && (takes_over_load(context) || pod.containers.iter().any(Container::was_reduced_at_all)))
    .then_some(Blame { symptom, evidence: None, since: now })
}

/// Whether the pod's change has lowered the HPA's minimum, which leaves it short of any resource.
fn takes_over_load(PodContext { pod, workload, .. }: &PodContext<'_>) -> bool {
    let lowered = pod.change.and_then(|(change, _)| workload.record.untried_min(change));
    lowered.is_some_and(|min| min.phase == MinPhase::OnTrial)
}

/// Returns the pod's observation, or `None` if the policy allows no revert.
fn observation<'a>(context: &PodContext<'a>) -> Option<&'a Observation> {
    let settings = &context.workload.settings;
    let may_revert = settings.auto_revert && settings.mode.changes_pods();
    context.pod.observation.as_deref().filter(|_| may_revert)
}
