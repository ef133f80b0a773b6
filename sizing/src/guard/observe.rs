//! Adds an agent's events and summaries to what is known of a container and its workload.

use headroom_model::{Event, Evidence, OomScope, Summary, Timestamp};

use super::cache;
use crate::{
    plan::boost,
    profile::{Profile, UsagePhase},
    state::{Container, HarmLevels, LONGEST_STARTUP, ManagedPod, Received, Workload},
};

/// The harm that has gone on through a whole summary.
pub(crate) struct LastingHarm {
    pub(crate) evidence: Vec<Evidence>,
    pub(crate) since: Timestamp,
    /// Whether the container is starting. It then takes all the CPU it can get, whatever its size.
    pub(crate) is_starting: bool,
}

/// Records the harm, and returns false if it is of a kind that no size would end.
pub(crate) fn observe_event(
    ManagedPod { pod, node, workload }: ManagedPod<'_>,
    index: usize,
    event: &Received<Event>,
    now: Timestamp,
) -> bool {
    let (container, evidence) = (&mut pod.containers[index], event.report.evidence);
    cache::assess_raise(container, workload, node, event, now);
    if workload.is_futile(container, node, evidence, now) {
        return false;
    }
    container.calm.disturb(evidence.harm().resource());
    container.levels.note(evidence, event.happened());
    true
}

/// Adds a kill to the history. The limit that a container died at is the least that it wanted.
pub(crate) fn observe_kill(
    ManagedPod { pod, node, workload }: ManagedPod<'_>,
    index: usize,
    kill: &Received<Event>,
    now: Timestamp,
) {
    let container = &mut pod.containers[index];
    container.note_kill(kill);
    let facts = &container.facts;
    let limits = kill.report.limits;
    let limit =
        if limits.container.memory.is_some() { limits.tightest() } else { facts.spec.memory.limit };
    let nodewide = matches!(kill.report.evidence, Evidence::OomKill { scope: OomScope::Node, .. });
    if let Some(limit) = limit.filter(|_| !nodewide) {
        let record = |profile: &mut Profile| profile.record_oom(limit, kill.happened());
        workload.add_usage((container, node), now, record);
    }
}

/// Adds usage to the history, and to the observation of the container. Returns `None` if the
/// summary is not about a run that Headroom can still help.
pub(crate) fn observe_usage(
    ManagedPod { pod, node, workload }: ManagedPod<'_>,
    index: usize,
    summary: &Received<Summary>,
    now: Timestamp,
) -> Option<LastingHarm> {
    let Summary { container: id, age, usage, pod: uid } = &summary.report;
    let (container, end) = (&mut pod.containers[index], summary.arrived - *age);
    let since = end - usage.span;
    let phase = phase(container, workload, since);
    if workload.settings.container(&container.facts.name).excluded {
        return None;
    }
    let mut usage = usage.clone();
    if let Some(split) = usage.memory.as_mut().and_then(|memory| memory.split.as_mut()) {
        cache::assess_need(container, workload, node, (split, usage.span), now);
    }
    let usage = &usage;
    workload.add_usage((container, node), now, |profile| profile.record(usage, end, phase));
    if container.facts.id.as_ref() != Some(id) {
        return None;
    }

    if container.needs_its_raise(usage) {
        container.needed_raise_at = Some(end);
    }
    container.memory_in_use =
        usage.memory.and_then(|memory| memory.current).map(|in_use| (in_use, end));
    container.calm.observe(usage, &workload.settings.container(&container.facts.name).tuning);
    let (planned, thresholds) = (container.record.baseline, workload.settings.thresholds);
    container.calm.contention.observe(usage, phase, planned.cpu.request, thresholds.cpu_pressure);
    let mut ongoing = Vec::new();
    for episode in node.kernel(uid).into_iter().flat_map(|view| view.episodes_of(Some(id))) {
        let evidence = episode.report.evidence;
        if !workload.is_futile(container, node, evidence, now) {
            container.calm.disturb(evidence.harm().resource());
            ongoing.extend(HarmLevels::sustained(evidence, usage, thresholds));
        }
    }
    for &evidence in &ongoing {
        container.levels.note(evidence, end);
    }
    let measured = usage.cpu.is_some() && usage.memory.is_some();
    if let Some(observation) = pod.observation.as_mut().filter(|_| measured && pod.resize.is_idle())
    {
        observation.observe(index, usage.span, end);
    }
    Some(LastingHarm { evidence: ongoing, since, is_starting: phase == UsagePhase::Startup })
}

/// Returns the phase of the usage that `began` then. Startup lasts until one summary interval after
/// the pod turned Ready.
fn phase(container: &Container, workload: &Workload, began: Timestamp) -> UsagePhase {
    if workload.runs_to_completion(container) {
        return UsagePhase::Run;
    }
    let ready = container.ready_since.map(|since| since + workload.settings.summary_interval());
    let longest = container.facts.running_since.map(|since| since + LONGEST_STARTUP);
    let overdue = longest.max(boost::deadline(workload, container));
    let is_over = ready.into_iter().chain(overdue).any(|over| began >= over);
    if is_over { UsagePhase::Steady } else { UsagePhase::Startup }
}
