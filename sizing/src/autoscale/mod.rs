//! What a workload's `HorizontalPodAutoscaler`s need: the user's own requests while they are free
//! to move, as a [`Wish`], or else targets that no request moves, as an edit.

mod tuning;

use headroom_model::{Amount, Size};

pub(crate) use tuning::edits;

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
