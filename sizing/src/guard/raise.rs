//! Wishes for more of what ran out, or says why not.

use headroom_model::{Allotment, Bytes, Event, Evidence, Harm, Millicores, Size, Timestamp};

use super::need::need;
use crate::{
    outcome::{Cause, Hold, Outcome},
    plan::PodContext,
    settings::{Mode, Reaction},
    state::{Container, Received, Sizable, Wish, ceiling},
};

/// Answers an event, unless a resize has answered it already.
pub(crate) fn raise(
    context: &PodContext<'_>,
    index: usize,
    event: &Received<Event>,
) -> Option<Wish> {
    let evidence = event.report.evidence;
    let container = &context.pod.containers[index];
    let answered = match evidence.harm() {
        // Whatever else it is short of, an init container finishes.
        harm if container.facts.role.is_init() && harm != Harm::OomKill => true,
        Harm::Throttled | Harm::CpuPressure if container.boosted => true,
        Harm::CpuPressure => false,
        Harm::Throttled => is_answered::<Millicores>(container, event),
        _ => is_answered::<Bytes>(container, event),
    };
    // An event does not say under which request it began, and may come again.
    let planned = container.record.original.union(container.record.baseline).cpu.request;
    (!answered)
        .then(|| wish(context, index, evidence, planned.unwrap_or_default(), event.happened()))?
}

/// Answers contention that has lasted a whole summary, from `since`, under the present request.
pub(crate) fn raise_again(
    context: &PodContext<'_>,
    index: usize,
    evidence: Evidence,
    since: Timestamp,
) -> Option<Wish> {
    let container = &context.pod.containers[index];
    let is_settled = !container.facts.role.is_init()
        && context.pod.resize.is_idle()
        && since >= container.resized_at
        && !container.boosted;
    let request = container.facts.spec.cpu.request?;
    (is_settled && evidence.harm() == Harm::CpuPressure)
        .then(|| wish(context, index, evidence, request, context.now))?
}

fn wish(
    context: &PodContext<'_>,
    index: usize,
    evidence: Evidence,
    waited_with: Millicores,
    since: Timestamp,
) -> Option<Wish> {
    let &PodContext { pod, node, workload, now, .. } = context;
    let (container, settings) = (&pod.containers[index], context.settings(index));
    if settings.excluded || workload.settings.mode == Mode::Observe {
        return None;
    }
    let spec = container.facts.spec;
    let decline = |size, outcome| Some(Wish::Declined(size, Cause::Harm(evidence), outcome));
    if workload.is_futile(container, node, evidence, now) {
        return decline(spec, Outcome::Held(Hold::FutileRaise));
    }
    let size = match need(evidence, spec, waited_with) {
        Ok(need) => {
            Size { cpu: trim(context, index, need.cpu), memory: trim(context, index, need.memory) }
        }
        Err(hold) => return decline(spec, Outcome::Held(hold)),
    };
    let wanted = spec.at_least(size);
    if !container.record.baseline.at_least(spec).is_below(wanted) {
        return None;
    }
    let only_reports = settings.reaction(evidence.harm()) == Reaction::Report;
    if only_reports || !workload.settings.mode.sizes_pods() {
        return decline(wanted, Outcome::Reported);
    }
    match pod.off_limits(workload).or_else(|| context.constraints().growth.clone()) {
        Some(hold) => decline(wanted, Outcome::Held(hold)),
        None => Some(Wish::Raise { size, evidence, since }),
    }
}

/// Caps a need at the ceiling. If the container is there already, the need is left as it is, so
/// that the planner refuses it with a reason.
pub(super) fn trim<A: Sizable>(
    context: &PodContext<'_>,
    index: usize,
    need: Allotment<A>,
) -> Allotment<A> {
    let container = &context.pod.containers[index];
    let tuning = A::tuning(&context.settings(index).tuning);
    let trimmed = need.at_most(ceiling(A::of(&container.record.original), tuning));
    let need = if A::of(&container.facts.spec).is_below(trimmed) { trimmed } else { need };
    if container.guaranteed { Allotment { request: need.limit, ..need } } else { need }
}

/// Whether the limit that this harm ran into has been replaced since, or a revert will replace it.
pub(super) fn is_answered<A: Sizable>(container: &Container, event: &Received<Event>) -> bool {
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
