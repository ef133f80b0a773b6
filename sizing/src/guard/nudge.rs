//! Gets a raised limit into the pod's cgroup, where the kubelet has left it out.
//!
//! Many kubelets, from 1.33 to at least 1.36.0, resize that cgroup only along with a container that
//! they see running. After an OOM kill they may see none, so the container starts again and dies at
//! the pod's old limit. One more resize while any container is up corrects it.

use headroom_model::{Allotment, Harm, Resource, Size};

use super::raise::trim;
use crate::{
    outcome::{Cause, Hold, Outcome},
    plan::PodContext,
    settings::{Mode, Reaction},
    state::{Container, KernelView, Sizable, Wish},
};

/// The most nudges in a row. Each also ends the kubelet's back-off, and a container may never live
/// long enough to be seen running.
const MOST_NUDGES: u8 = 10;

/// If the pod's cgroup still has an old limit, returns the hold that says so, and a wish for the
/// container that can be nudged.
pub(crate) fn nudge<A: Sizable>(context: &PodContext<'_>) -> Option<(Hold, Option<(usize, Wish)>)> {
    let kernel = context.kernel().filter(|kernel| context.pod.was_left_behind::<A>(kernel))?;
    let cause = Cause::Nudge(A::RESOURCE);
    let wish = to_nudge::<A>(context, kernel).map(|(index, limit)| {
        let mut size = Size::default();
        *A::of_mut(&mut size) = trim(context, index, a_little_more(context, index, limit));
        let harm = if A::RESOURCE == Resource::Cpu { Harm::Throttled } else { Harm::OomKill };
        let wanted = context.pod.containers[index].facts.spec.at_least(size);
        match context.settings(index).reaction(harm) {
            Reaction::Grow => (index, Wish::Nudge(size, A::RESOURCE)),
            Reaction::Report => (index, Wish::Declined(wanted, cause, Outcome::Reported)),
        }
    });
    Some((Hold::Stuck(format!("{cause}; if this lasts, delete the pod")), wish))
}

/// Adds a step to the limit or, where the planner has refused it more, to the request.
fn a_little_more<A: Sizable>(context: &PodContext<'_>, index: usize, limit: A) -> Allotment<A> {
    let Container { facts, record, .. } = &context.pod.containers[index];
    let planned = || A::of(&context.planner().plan(&context.pod.baselines()).sizes[index]);
    let is_capped = A::of(&record.raise).limit > Some(limit) && planned().limit == Some(limit);
    let request = A::of(&facts.spec).request.map(|request| limit.min(request + A::LIMIT_STEP));
    Allotment { request: request.filter(|_| is_capped), limit: Some(limit + A::LIMIT_STEP) }
}

/// Finds a running container and its limit. The kernel shows a new run before the status does.
fn to_nudge<A: Sizable>(context: &PodContext<'_>, kernel: &KernelView) -> Option<(usize, A)> {
    if context.pod.resize.nudges >= MOST_NUDGES || context.workload.settings.mode == Mode::Restore {
        return None;
    }
    context.pod.containers.iter().enumerate().find_map(|(index, Container { facts, .. })| {
        let limit = A::of(&facts.spec).limit?;
        let may_resize = facts.role.lasts()
            && !A::restarts_on_resize(facts)
            && !context.settings(index).excluded;
        (may_resize && kernel.has_container_limited_to(limit)).then_some((index, limit))
    })
}
