//! OOM kills that only the pod's status shows, since no agent was watching.

use std::time::Duration;

use headroom_model::{Enforced, Event, Evidence, Limit, Limits, OomScope, Phase, Timestamp};

use crate::{
    settings::Settings,
    state::{Node, Pod, Received, SAME_KILL, UnmatchedKill},
};

/// Forgets the earlier kills of a pod that this leader takes over, if the policy lowers memory
/// limits. Such a kill may have been under a lowered limit that has since been reverted.
pub(crate) fn forget_earlier_kills(pod: &mut Pod, settings: &Settings) {
    for container in &mut pod.containers {
        let memory = settings.container(&container.facts.name).tuning.memory;
        let lowers = memory.allow_decrease && memory.controlled.moves_limits(container.guaranteed);
        container.take_unmatched_kill_if(|_| lowers);
    }
}

/// Makes an event of a kill that the agent has had time to report, and has not.
///
/// An agent that watched throughout and said nothing has seen that the limit was not the cause.
pub(crate) fn take_missed_kill(
    pod: &mut Pod,
    index: usize,
    node: &Node,
    now: Timestamp,
) -> Option<Received<Event>> {
    let container = &mut pod.containers[index];
    let overdue =
        container.take_unmatched_kill_if(|kill| kill.deadline().is_some_and(|at| at <= now));
    let Some(UnmatchedKill::Status { seen, limit }) = overdue else { return None };
    if node.watched_since(now).is_some_and(|since| since + SAME_KILL <= seen) {
        return None;
    }
    let limits = Limits { cpu: None, memory: Some(Limit::At(limit)) };
    let report = Event {
        pod: pod.facts.id.uid.clone(),
        container: container.facts.last_exit.as_ref().map(|exit| exit.id.clone()),
        phase: Phase::Began,
        evidence: Evidence::OomKill { scope: OomScope::Container, processes: 1 },
        limits: Enforced { container: limits, pod: Limits::default() },
        age: Duration::ZERO,
        samples: <_>::default(),
    };
    Some(Received { arrived: seen, report })
}
