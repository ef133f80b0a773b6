//! Asks the rollout and the planner what would become of a workload, and changes nothing.

use headroom_model::{Bytes, Capacity, Millicores, PodUid, Size, SmallMap, Timestamp};

use super::{forecast::forecast, status::status};
use crate::{
    facts::{PodPhase, ResizeCondition, WorkloadId},
    outcome::{Hold, PodPreview, PodReason, WorkloadStatus},
    plan::{Constraints, Horizon, Offer, Planner, PodContext},
    record::{RolloutPhase, Slot},
    rollout::{self, Goal, Progress},
    settings::Mode,
    state::{Cluster, Container, ManagedPod, PodSizes},
};

/// The allocatable that a preview assumes, since only an engine with all pods knows a node's room.
const UNLIMITED: Capacity = Capacity { cpu: Millicores(1 << 40), memory: Bytes(1 << 60) };

pub(super) fn preview(
    mut cluster: Cluster,
    id: &WorkloadId,
    advised: &SmallMap<Slot, Size>,
    now: Timestamp,
) -> Option<Vec<PodPreview>> {
    let members = assume_room(&mut cluster, id, now)?;
    let workload = cluster.workloads.get(id)?;
    let accepted = workload.record.accepted.iter().flat_map(|accepted| accepted.sizes.iter());
    let kept = accepted.filter(|(slot, _)| advised.get(*slot).is_none());
    let next = kept.chain(advised.iter()).map(|(slot, &size)| (slot.clone(), size)).collect();
    let goal = Goal::of(&cluster, workload, &next, now);

    let preview = |uid| {
        let context = PodContext::new(&cluster, uid, now)?;
        let (sizes, hold) = match &goal {
            Goal::Trial(trial, hold) => (&trial.change.sizes, hold.as_ref()),
            Goal::Held(_, Some(accepted)) if context.pod.change.is_none() => {
                (&accepted.sizes, None)
            }
            Goal::Held(hold, _) => (&next, Some(hold)),
            Goal::Accepted(_) | Goal::Next => (&next, None),
        };
        let (sizes, obstacle) = plan(&context, sizes);
        let taken = obstacle.is_none().then(|| (context.pod.facts.id.clone(), context.pod.specs()));
        let reason = under_way(&context).or(obstacle.map(PodReason::Held)).unwrap_or_else(|| {
            if sizes == context.pod.specs() {
                at_rest(&context, &next)
            } else {
                in_turn(&context, hold)
            }
        });
        // The pods take a quota's room in turn.
        if let Some((pod, specs)) = taken {
            cluster.quotas.reserve(&pod, [&specs, &sizes], now);
        }
        Some(PodPreview { pod: uid.clone(), next: sizes, reason })
    };
    members.iter().map(preview).collect()
}

pub(super) fn advise(
    mut cluster: Cluster,
    id: &WorkloadId,
    now: Timestamp,
) -> Option<WorkloadStatus> {
    assume_room(&mut cluster, id, now)?;
    let workload = cluster.workloads.get_mut(id)?;
    workload.expire(now);
    workload.record.node_room.get_or_insert(UNLIMITED);
    let workload = cluster.workloads.get(id)?;
    let (mut advice, collecting) =
        workload.advise(&PodSizes::of(workload, cluster.live_pods(id)), now);
    forecast(&cluster, workload, &mut advice, now);
    let status = status(&cluster, workload, (advice, collecting), Progress::default(), now);
    Some(WorkloadStatus { checkpoints: workload.profiles.checkpoints(), ..status })
}

/// Takes on the workload's pods, on nodes that have room for anything, and lists them.
fn assume_room(cluster: &mut Cluster, id: &WorkloadId, now: Timestamp) -> Option<Vec<PodUid>> {
    for node in cluster.nodes.values_mut() {
        node.ledger.allocatable = UNLIMITED;
        node.facts.get_or_insert_default().minor_version = cluster.facts.minor_version;
    }
    let members = cluster.members(id);
    for uid in &members {
        let ManagedPod { pod, workload, .. } = cluster.managed_pod(uid)?;
        pod.verify_record(workload);
        rollout::resume_observation(pod, workload, now);
        if workload.settings.mode == Mode::Restore {
            pod.restore(now);
        }
    }
    Some(members)
}

/// Returns the sizes that the pod would get in its turn. If it would get none of the change, they
/// are the sizes that the change asks for, and the hold says why.
fn plan(context: &PodContext<'_>, sizes: &SmallMap<Slot, Size>) -> (Vec<Size>, Option<Hold>) {
    let &PodContext { pod, node, workload, now, .. } = context;
    let constraints = Constraints {
        growth: None,
        reduction: None,
        horizon: Horizon::NextChange,
        ..context.constraints().clone()
    };
    let planner = Planner::new(pod, Some(node), workload, &constraints, now);
    if workload.settings.mode == Mode::Restore {
        let plan = planner.plan(&pod.baselines());
        let hold = plan.holds.concat().into_iter().find(|_| plan.sizes == pod.specs());
        return (if hold.is_some() { pod.baselines() } else { plan.sizes }, hold);
    }
    let wanted = workload.baselines_for(pod, node, sizes);
    let asked =
        pod.containers.iter().zip(&wanted).map(|(Container { facts, record, .. }, &size)| {
            if size == record.baseline { facts.spec } else { size.at_least(record.raise) }
        });
    let asked = asked.collect();
    match planner.offer(wanted) {
        _ if workload.id.kind.is_batch() => (asked, None),
        Offer::Sizes { plan, .. } => (plan.sizes, None),
        offer => match offer.refusals().into_iter().next() {
            Some(hold) => (asked, Some(hold)),
            None => (pod.specs(), None),
        },
    }
}

/// Returns a reason that applies to the pod whatever the next change is.
fn under_way(PodContext { pod, workload, .. }: &PodContext<'_>) -> Option<PodReason> {
    let trial = workload.record.trial.as_ref().map(|trial| trial.change.id);
    Some(match (pod.off_limits(workload), &pod.facts.resize) {
        (Some(hold), _) => PodReason::Held(hold),
        _ if pod.facts.phase != PodPhase::Running => PodReason::NotRunning,
        (_, Some(ResizeCondition::InProgress)) => PodReason::Resizing,
        (_, Some(condition)) => PodReason::Held(Hold::of_kubelet(condition)?),
        (None, None) => PodReason::OnTrial(trial.filter(|&trial| pod.has_change(trial))?),
    })
}

fn at_rest(
    PodContext { pod, workload, .. }: &PodContext<'_>,
    next: &SmallMap<Slot, Size>,
) -> PodReason {
    let is_raised = |Container { record, .. }: &Container| record.baseline.is_below(record.raise);
    match workload.settings.mode {
        _ if pod.containers.iter().any(is_raised) => PodReason::Raised,
        Mode::Observe => PodReason::Observing,
        Mode::Restore => PodReason::Restored,
        _ if next.is_empty() => PodReason::NoRecommendation,
        _ => PodReason::UpToDate,
    }
}

/// Returns the reason for a pod that would take the change. The workload may be waiting for `hold`.
fn in_turn(context: &PodContext<'_>, hold: Option<&Hold>) -> PodReason {
    let (workload, mode) = (context.workload, context.workload.settings.mode);
    let hold = if mode == Mode::Restore { context.constraints().growth.as_ref() } else { hold };
    match (hold, workload.record.trial.as_ref().map(|trial| trial.stage)) {
        _ if !mode.changes_pods() => PodReason::RecommendOnly,
        _ if workload.id.kind.is_batch() => PodReason::NextRun,
        (Some(hold), _) => PodReason::Held(hold.clone()),
        (_, Some(RolloutPhase::AwaitingPromotion)) => PodReason::AwaitingPromotion,
        _ if mode == Mode::OneShot => PodReason::AwaitingTurn,
        (_, Some(RolloutPhase::Canary)) => PodReason::AwaitingCanary,
        _ => PodReason::Due,
    }
}
