//! Which containers get more CPU while they start, how much, and for how long.

use headroom_model::{Allotment, Amount, Timestamp};

use crate::{
    settings::Boost,
    state::{Container, Workload},
};

/// The policy's boost, if it applies to this container.
pub(crate) fn setting(workload: &Workload, container: &Container) -> Option<Boost> {
    // Ending a boost would shrink a Job while it runs, or restart a container into another boost.
    let can_end = workload.plans_changes() && !container.facts.restart_on_cpu_resize;
    let applies = can_end
        && !container.facts.role.is_init()
        && workload.settings.mode.sizes_pods()
        && !container.record.pinned;
    workload.settings.container(&container.facts.name).boost.filter(|_| applies)
}

/// Returns when this container's boost runs out, if it has not turned Ready by then.
pub(crate) fn deadline(workload: &Workload, container: &Container) -> Option<Timestamp> {
    Some(container.facts.running_since? + setting(workload, container)?.duration)
}

pub(super) fn boosted<A: Amount>(boost: Boost, baseline: Allotment<A>) -> Allotment<A> {
    baseline.merge(baseline, |steady, _| steady.scale(boost.multiplier).round_up_to(A::LIMIT_STEP))
}
