//! Which containers an agent may brake: those whose memory limit could be raised now.
//!
//! A hold that no raise follows only delays the kill, so the planner is asked beforehand.

use std::time::Duration;

use headroom_model::{
    Bytes, Size,
    brake::{Grant, Grantee},
};

use super::PodContext;
use crate::{
    facts::{ContainerFacts, PodPhase},
    outcome::Hold,
    settings::Settings,
    state::{Node, Pod, Sizable, ceiling},
};

/// The time by which a hold must end before a probe can kill. A thread sleeps on for up to 2 s
/// after the brake is off, and the agent takes up to 1 s to see a hold begin and to end it.
const PROBE_MARGIN: Duration = Duration::from_secs(3);
/// The shortest useful hold, since no raise takes effect sooner.
const SHORTEST_HOLD: Duration = Duration::from_secs(1);

/// Returns a grant for each container that the pod's agent may brake now.
pub(crate) fn grants(context: &PodContext<'_>) -> Vec<Grant> {
    let may_run = matches!(context.pod.facts.phase, PodPhase::Pending | PodPhase::Running);
    let possible = context.node.can_brake && context.node.is_watched(context.now) && may_run;
    if !possible || context.pod.off_limits(context.workload).is_some() {
        return Vec::new();
    }
    let all = 0..context.pod.lasting().count();
    let by_limit: Vec<_> = all.filter_map(|index| Some((index, grant(context, index)?))).collect();
    let named = by_limit.iter().filter_map(|(index, grant)| {
        let id = context.pod.containers[*index].facts.id.clone()?;
        Some(Grant { to: Grantee::Named(id), ..*grant })
    });
    let unnamed = by_limit.iter().filter_map(|(at, grant)| narrow(context, *at, grant, &by_limit));
    named.chain(unnamed).collect()
}

/// Returns a container's grant, addressed by its memory limit instead of its ID.
fn grant(context: &PodContext<'_>, index: usize) -> Option<Grant> {
    let facts = &context.pod.containers[index].facts;
    if !context.workload.settings.brakes(&facts.name) || !can_be_held(facts) {
        return None;
    }
    let to = Grantee::LimitedTo(facts.spec.memory.limit?);
    Some(Grant { to, reach: reach(context, index)?, longest_hold: longest_hold(facts) })
}

/// Narrows a grant to what suits every container that the agent could mistake for this one.
fn narrow(
    context: &PodContext<'_>,
    index: usize,
    grant: &Grant,
    all: &[(usize, Grant)],
) -> Option<Grant> {
    let pod = context.pod;
    let limit = pod.containers[index].facts.spec.memory.limit?;
    let is_alike = |size: &Size| size.memory.limit.is_some_and(|other| other.is_about(limit));
    let may_run = |&other: &usize| {
        let role = pod.containers[other].facts.role;
        role.lasts() || (role.is_init() && pod.facts.phase == PodPhase::Pending)
    };
    let mut alike = (0..pod.containers.len()).filter(may_run).filter(|&other| {
        [pod.containers[other].facts.spec, pod.footprint(other)].iter().any(is_alike)
    });
    alike.try_fold(grant.clone(), |narrowest, other| {
        let (_, theirs) = all.iter().find(|(index, _)| *index == other)?;
        let longest_hold = narrowest.longest_hold.into_iter().chain(theirs.longest_hold).min();
        Some(Grant { reach: narrowest.reach.min(theirs.reach), longest_hold, ..narrowest })
    })
}

/// Returns the limit that the largest single raise would give, or `None` if none is possible.
fn reach(context: &PodContext<'_>, index: usize) -> Option<Bytes> {
    let container = &context.pod.containers[index];
    let (spec, name) = (container.facts.spec, &container.facts.name);
    let refused = container.refusal.as_ref().and_then(|refusal| refusal.size.memory.limit);
    if container.facts.restart_on_memory_resize || refused > spec.memory.limit {
        return None;
    }
    let limit = spec.memory.limit?;
    let tuning = &context.workload.settings.container(name).tuning.memory;
    let most = ceiling(container.record.original.memory, tuning).limit;
    let mut wishes: Vec<Size> = context.pod.baselines();
    let wish = &mut wishes[index].memory.limit;
    *wish = Some(limit + limit).min(most).max(*wish).max(Some(limit));
    let planned = context.planner().plan(&wishes).sizes[index].memory.limit;

    // A raise that is on its way has left the planner nothing to add, and is what a held
    // container is waiting for.
    let reach = planned.max(context.pod.footprint(index).memory.limit)?;
    (reach > limit || !context.pod.resize.is_idle()).then_some(reach)
}

fn longest_hold(container: &ContainerFacts) -> Option<Duration> {
    container.probes_allow.map(|stall| stall.saturating_sub(PROBE_MARGIN))
}

fn can_be_held(container: &ContainerFacts) -> bool {
    longest_hold(container).is_none_or(|hold| hold >= SHORTEST_HOLD)
}

/// Returns why a brake that the policy asks for cannot be set, even with room for a raise.
pub(crate) fn obstacle(settings: &Settings, pod: &Pod, node: &Node) -> Option<&'static Hold> {
    let kernel = node.kernel(pod.uid());
    let has_foreign_high = |id| kernel.is_some_and(|kernel| kernel.has_foreign_high(id));
    let containers = pod.containers.iter().map(|container| &container.facts);
    containers.filter(|facts| settings.brakes(&facts.name)).find_map(|facts| {
        if !node.can_brake {
            Some(&Hold::NoBrake)
        } else if facts.id.as_ref().is_some_and(has_foreign_high) {
            Some(&Hold::ForeignMemoryHigh)
        } else if can_be_held(facts) {
            None
        } else {
            Some(&Hold::ProbeForbidsHold)
        }
    })
}
