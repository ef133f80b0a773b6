//! What a workload's `HorizontalPodAutoscaler`s need.

use headroom_model::{Amount, Size};

use crate::{
    plan::{PodContext, leeway},
    state::Wish,
};

/// Once an HPA is free to move, it gets back the request that its target was written for.
pub(crate) fn wish<A: Amount>(context: &PodContext<'_>, index: usize) -> Option<Wish> {
    let container = &context.pod.containers[index];
    let leeway = leeway::<A>(context.workload, context.pod, container, context.now)?;
    // A raise that it has yet to get is the planner's to cut short, and to give a reason for.
    let (record, spec) = (&container.record, container.facts.spec);
    let wanted: Size = record.baseline.at_least(record.raise.at_most(spec));
    let may_stay = record.pinned || leeway.to_stay.contains(&A::of(&wanted).request?);
    (!may_stay).then_some(Wish::Original(A::RESOURCE))
}
