//! `InPlaceOrRecreate`: evicts a pod that cannot grow on its node, so its successor starts larger.
//!
//! A reduction is never worth a restart, and never leads here.

use std::time::Duration;

use headroom_model::{Allotment, Amount, PodUid, Size, SmallMap, Timestamp};

use crate::{
    facts::{PodPhase, PodRef, WorkloadId, WorkloadKind},
    outcome::{Cause, Effect, Hold, Outcome},
    plan::{Constraints, Planner, PodContext},
    record::Slot,
    state::{Cluster, Container, Eviction, ManagedPod, Pod, Successor, Workload},
};

/// The wait between evictions, in which a successor can start or a disruption budget recover.
const BETWEEN_EVICTIONS: Duration = Duration::from_mins(5);

/// Chooses a pod to evict, or names what stands in the way. `passed_over` are the pods that the
/// rollout could not give `next`.
pub(crate) fn evict(
    cluster: &mut Cluster,
    id: &WorkloadId,
    next: &SmallMap<Slot, Size>,
    passed_over: &[(PodUid, Hold)],
    now: Timestamp,
) -> Result<Option<PodRef>, Hold> {
    let Some(workload) = cluster.workloads.get(id) else { return Ok(None) };
    // A DaemonSet's pod would come back on the same node.
    let helps = workload.settings.recreate
        && workload.settings.initial_sizing
        && id.kind != WorkloadKind::DaemonSet;
    if !helps || Constraints::on_workload(cluster, workload, now).planned.is_some() {
        return Ok(None);
    }
    let pods = || cluster.live_pods(id).map(|(pod, _)| pod);
    let lacks_some = |container: &Container| container.facts.spec.is_below(container.steady());
    let raised = pods()
        .filter(|pod| pod.containers.iter().any(lacks_some))
        .filter(|pod| pod.holds.iter().any(needs_a_new_pod))
        .map(|pod| (pod.uid(), None));
    let planned = passed_over.iter().filter(|(_, hold)| needs_a_new_pod(hold));
    let candidates = raised.chain(planned.map(|(uid, _)| (uid, Some(next))));
    let candidates: Vec<_> = candidates
        .filter_map(|(uid, planned)| {
            let PodContext { pod, node, .. } = PodContext::new(cluster, uid, now)?;
            let baselines = planned
                .map_or_else(|| pod.baselines(), |sizes| workload.baselines_for(pod, node, sizes));
            let each = pod.containers.iter().zip(baselines);
            let wanted: Vec<_> =
                each.map(|(container, size)| size.at_least(container.record.raise)).collect();
            let helps = would_enlarge(cluster, pod, workload, &wanted, now);
            helps.then_some((pod, wanted, planned.is_some()))
        })
        .collect();
    if candidates.is_empty() {
        return Ok(None);
    }
    let (pod, wanted, is_planned) = candidates
        .into_iter()
        .find(|(pod, ..)| pod.facts.do_not_disrupt_until <= Some(now))
        .ok_or(Hold::DoNotDisrupt)?;

    match &workload.eviction {
        Some(last) if last.successor == Successor::Unsized => return Err(Hold::SuccessorUnsized),
        Some(last) if now.since(last.at) < BETWEEN_EVICTIONS => {
            return last.refusal.clone().map_or(Ok(None), |why| Err(Hold::EvictionRefused(why)));
        }
        _ => {}
    }
    let uid = pod.facts.id.uid.clone();
    // A pod that has not got past its init containers has served nobody.
    let is_last = !pods().any(|pod| pod.facts.ready && pod.facts.id.uid != uid);
    if is_last && pod.facts.phase != PodPhase::Pending {
        return Err(Hold::LastReplica);
    }
    Ok(cluster.managed_pod(&uid).and_then(|managed| prepare(managed, wanted, is_planned, now)))
}

/// Whether a pod made in place of this one would start with more than it has.
fn would_enlarge(
    cluster: &Cluster,
    pod: &Pod,
    workload: &Workload,
    wanted: &[Size],
    now: Timestamp,
) -> bool {
    let successor = pod.successor();
    let constraints = Constraints::on_new_pod(cluster, &successor, workload, now);
    let plan = Planner::new(&successor, None, workload, &constraints, now).plan(wanted);
    pod.specs().into_iter().zip(plan.sizes).any(|(has, gets)| has.is_below(gets))
}

/// Stores the `sizes` that the successor should start with, and returns the pod if it is smaller.
fn prepare(
    ManagedPod { pod, node, workload }: ManagedPod<'_>,
    sizes: Vec<Size>,
    is_planned: bool,
    now: Timestamp,
) -> Option<PodRef> {
    let mut wanted = Vec::new();
    for (index, (container, size)) in pod.containers.iter().zip(sizes).enumerate() {
        let spec = container.facts.spec;
        if spec.is_below(size) {
            let raise =
                Size { cpu: above(size.cpu, spec.cpu), memory: above(size.memory, spec.memory) };
            workload.remember_raise(&workload.shared_slot(container, node), raise, now);
            let cause = if is_planned { Cause::Planned } else { container.cause((spec, size)) };
            wanted.push((index, size, cause));
        }
    }
    if wanted.is_empty() {
        return None;
    }
    workload.eviction =
        Some(Eviction { at: now, wanted, refusal: None, successor: Successor::Awaited });
    Some(pod.facts.id.clone())
}

/// Keeps only the values of `wanted` that are above `spec`.
fn above<A: Amount>(wanted: Allotment<A>, spec: Allotment<A>) -> Allotment<A> {
    let more = |wants: Option<A>, has| wants.filter(|_| wants > has);
    Allotment { request: more(wanted.request, spec.request), limit: more(wanted.limit, spec.limit) }
}

/// Records the API server's answer to an eviction, and returns the Events that report it.
pub(crate) fn note_eviction(
    pod: &Pod,
    eviction: &mut Eviction,
    result: Result<(), String>,
) -> Vec<Effect> {
    eviction.refusal = result.err();
    let refusal = eviction.refusal.clone().map(Hold::EvictionRefused);
    let outcome = refusal.map_or(Outcome::Evicted, Outcome::Held);
    let notice = |(index, wanted, cause): (usize, Size, Cause)| {
        pod.notice(index, (pod.containers.get(index)?.facts.spec, wanted), cause, outcome.clone())
    };
    std::mem::take(&mut eviction.wanted).into_iter().filter_map(notice).collect()
}

/// Records whether the webhook sized a new pod, which may be an evicted pod's successor.
pub(crate) fn note_new_pod(workload: &mut Workload, was_sized: bool) {
    let Some(eviction) = workload.eviction.as_mut().filter(|last| last.refusal.is_none()) else {
        return;
    };
    eviction.successor = match (eviction.successor, was_sized) {
        (Successor::Sized, _) | (_, true) => Successor::Sized,
        _ => Successor::Unsized,
    };
}

fn needs_a_new_pod(hold: &Hold) -> bool {
    matches!(
        hold,
        Hold::NodeFull(_)
            | Hold::Deferred(_)
            | Hold::Infeasible(_)
            | Hold::InitContainerFixed
            | Hold::PodLevelResources
    )
}
