//! Keeps resizes from disturbing a workload's `HorizontalPodAutoscaler`s. A [`Wish`] restores the
//! original requests while an HPA is free to scale, or [`edits`] give it absolute targets. With
//! those, [`review`] may have a planned change lower its minimum.

mod minimum;
mod tuning;

use headroom_model::{Amount, Size};

pub(crate) use minimum::{advise, review};
pub(crate) use tuning::edits;

use crate::{
    plan::{PodContext, hpa_bounds},
    state::Wish,
};

/// Wishes for the original request once an HPA is free to scale, since its target assumes that.
pub(crate) fn wish<A: Amount>(context: &PodContext<'_>, index: usize) -> Option<Wish> {
    let container = &context.pod.containers[index];
    let bounds = hpa_bounds::<A>(context.workload, context.pod, container, context.now)?;
    // A raise that is not applied yet is left to the planner, which limits it with a reason.
    let (record, spec) = (&container.record, container.facts.spec);
    let wanted: Size = record.baseline.at_least(record.raise.at_most(spec));
    let may_stay = record.pinned || bounds.to_stay.contains(&A::of(&wanted).request?);
    (!may_stay).then_some(Wish::Original(A::RESOURCE))
}
