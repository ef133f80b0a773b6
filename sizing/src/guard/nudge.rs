//! Gets a raised limit into the pod's cgroup, where the kubelet has left it out.
//!
//! Many kubelets, from 1.33 to at least 1.36.0, resize that cgroup only along with a container that
//! they see running.
//! After an OOM kill they may not, so the container starts again, and dies at the pod's old limit.
//! One more resize while any container is up corrects it.

use headroom_model::{Allotment, Bytes, Harm, Millicores, Resource, Size};

use super::reaction;
use crate::{
    Hold,
    cluster::Scene,
    node::KernelView,
    notice::{Cause, Outcome},
    resource::Sizable,
    settings::{Mode, Reaction},
};

/// Each also ends the kubelet's back-off, and a container may never live long enough to be seen.
const MOST_NUDGES: u8 = 10;

impl Scene<'_> {
    pub(crate) fn nudge(&mut self) {
        self.nudge_limit::<Bytes>();
        self.nudge_limit::<Millicores>();
    }

    fn nudge_limit<A: Sizable>(&mut self) {
        let kernel = self.planner().kernel();
        let Some(kernel) = kernel.filter(|it| self.pod.was_left_behind::<A>(it)) else { return };
        let chosen = self.to_nudge::<A>(kernel);
        let cause = Cause::Nudge(A::RESOURCE);
        self.pod.holds.push(Hold::Stuck(format!("{cause}; if this lasts, delete the pod")));
        let Some((index, limit)) = chosen else { return };

        let container = &self.pod.containers[index];
        let settings = self.workload.settings.container(&container.facts.name);
        let more = Allotment { request: None, limit: Some(limit + A::LIMIT_STEP) };
        let mut wish = Size::default();
        *A::of_mut(&mut wish) = self.trim(container, more, &settings.tuning);
        let harm = if A::RESOURCE == Resource::Cpu { Harm::Throttled } else { Harm::OomKill };
        if reaction(settings, harm) == Reaction::Report {
            return self.remark(
                index,
                container.facts.spec.at_least(wish),
                cause,
                Outcome::Reported,
            );
        }
        let container = &mut self.pod.containers[index];
        let raise = container.record.raise.union(wish);
        if std::mem::replace(&mut container.record.raise, raise) != raise {
            container.want(cause, self.now);
            self.pod.flight.nudges += 1;
        }
    }

    /// A container that is up, and its limit. The kernel shows a new run before the status names it.
    fn to_nudge<A: Sizable>(&self, kernel: &KernelView) -> Option<(usize, A)> {
        let settings = &self.workload.settings;
        if self.pod.flight.nudges >= MOST_NUDGES || settings.mode == Mode::Restore {
            return None;
        }
        let containers = self.pod.containers.iter().map(|container| &container.facts).enumerate();
        containers
            .filter(|(_, it)| !A::restarts_on_resize(it) && !settings.container(&it.name).excluded)
            .filter_map(|(index, it)| Some((index, A::of(&it.spec).limit?)))
            .find(|&(_, limit)| kernel.has_container_limited_to(limit))
    }
}
