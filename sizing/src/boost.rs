//! Wishes for more CPU while a container starts.
//!
//! Nothing about a boost is stored. Whether one is due follows from the pod's status, and the
//! record holds the steady size, so a new controller ends it just as the old one would have.

use headroom_model::Timestamp;

use crate::{
    plan::{PodContext, boost},
    state::{Container, Wish, Workload},
};

/// Begins or ends the boost of the container at `index`.
pub(crate) fn wish(context: &PodContext<'_>, index: usize) -> Option<Wish> {
    let (workload, container) = (context.workload, &context.pod.containers[index]);
    if is_due(workload, container, context.now) {
        return (!container.boosted).then_some(Wish::Boost);
    }
    // A boost that was given by admission, or by another controller, shows only in the spec.
    let inherited = container.triggers.cpu.is_none()
        && boost::setting(workload, container).is_some()
        && container.steady().cpu.is_below(container.facts.spec.cpu);
    (container.boosted || inherited).then_some(Wish::EndBoost)
}

pub(crate) fn is_due(workload: &Workload, container: &Container, now: Timestamp) -> bool {
    let starting = match container.facts.id {
        None => boost::setting(workload, container).is_some(),
        Some(_) => boost::deadline(workload, container).is_some_and(|deadline| now < deadline),
    };
    starting && container.ready_since.is_none()
}
