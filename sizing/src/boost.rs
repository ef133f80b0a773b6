//! More CPU while a container starts.
//!
//! Nothing about a boost is stored. Whether one is due follows from the pod's status, and the
//! record holds the steady size, so a new controller ends it just as the old one would have.

use headroom_model::{Allotment, Amount, Timestamp};

use crate::{cluster::Scene, notice::Cause, pod::Container, settings::Boost, workload::Workload};

impl Workload {
    pub(crate) fn boost_for(&self, container: &Container) -> Option<Boost> {
        // Ending a boost would shrink a Job while it runs, or restart a container into another boost.
        let can_end = self.plans_changes() && !container.facts.restart_on_cpu_resize;
        let applies = can_end && self.settings.mode.sizes_pods() && !container.record.pinned;
        self.settings.container(&container.facts.name).boost.filter(|_| applies)
    }

    /// When this container's boost runs out, if it has not turned Ready by then.
    pub(crate) fn boost_deadline(&self, container: &Container) -> Option<Timestamp> {
        Some(container.facts.running_since? + self.boost_for(container)?.duration)
    }

    pub(crate) fn is_boost_due(&self, container: &Container, now: Timestamp) -> bool {
        let starting = match container.facts.id {
            None => self.boost_for(container).is_some(),
            Some(_) => self.boost_deadline(container).is_some_and(|deadline| now < deadline),
        };
        starting && container.ready_since.is_none()
    }
}

impl Boost {
    pub(crate) fn over<A: Amount>(self, baseline: Allotment<A>) -> Allotment<A> {
        baseline
            .merge(baseline, |steady, _| steady.scale(self.multiplier).round_up_to(A::LIMIT_STEP))
    }
}

impl Scene<'_> {
    /// Begins and ends boosts, and says whether one has just ended.
    pub(crate) fn update_boosts(&mut self) -> bool {
        let mut ended = false;
        for container in &mut self.pod.containers {
            let due = self.workload.is_boost_due(container, self.now);

            // One that was given by admission, or by another controller, shows only in the spec.
            let inherited = container.motives.cpu.is_none()
                && self.workload.boost_for(container).is_some()
                && container.steady().cpu.is_below(container.facts.spec.cpu);
            if due && !container.boosted {
                container.want(Cause::Boost, self.now);
            } else if !due && (container.boosted || inherited) {
                container.want(Cause::BoostEnded, self.now);
                ended = true;
            }
            container.boosted = due;
        }
        ended
    }
}
