//! What a policy's SLO guardrails mean for the change on trial.

use headroom_model::{PodUid, Timestamp};

use crate::{
    facts::{GuardrailResult, WorkloadId},
    outcome::Hold,
    record::{ChangeId, Symptom},
    state::{Blame, Cluster, Workload},
};

/// Records the worst result. If that calls for a revert, it returns a pod that has the change.
pub(crate) fn note_guardrails(
    cluster: &mut Cluster,
    id: &WorkloadId,
    (change, results): (ChangeId, Vec<GuardrailResult>),
    now: Timestamp,
) -> Option<(PodUid, Blame)> {
    let (workload, result) = (cluster.workloads.get_mut(id)?, results.into_iter().max()?);
    let reverts = result == GuardrailResult::Breach
        && workload.settings.auto_revert
        && workload.record.trial.as_ref().is_some_and(|trial| trial.change.id == change);
    workload.guardrails = Some((change, result, now));
    let (pod, _) = cluster.live_pods(id).find(|(pod, _)| reverts && pod.has_change(change))?;
    let blame = Blame { symptom: Symptom::Guardrail, evidence: None, since: now };
    Some((pod.facts.id.uid.clone(), blame))
}

/// Returns what keeps the guardrails from passing a change. Missing data does not count as a pass.
pub(super) fn hold(workload: &Workload, change: ChangeId) -> Option<Hold> {
    let window = workload.settings.guardrail_window?;
    let final_from = workload.record.cooldown_from.unwrap_or(change.0) + window;
    match workload.guardrails.as_ref().filter(|(subject, ..)| *subject == change) {
        Some((_, GuardrailResult::Pass, at)) if *at >= final_from => None,
        Some((_, GuardrailResult::NoData(cause), _)) => Some(Hold::GuardrailNoData(cause.clone())),
        _ => Some(Hold::GuardrailPending),
    }
}
