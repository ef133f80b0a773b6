//! Takes a raise back once it is no longer needed.

use headroom_model::{Allotment, Amount, Bytes, Timestamp};

use crate::{
    recommend::OVER_A_KILL,
    state::{CALM_MARGIN, Container, ManagedPod, Node, Wish, Workload},
};

/// Wishes for less of a raise that a whole period of calm has shown to be too high. A new period
/// then begins.
pub(crate) fn step_back(
    ManagedPod { pod, node, workload }: ManagedPod<'_>,
    index: usize,
    may_reduce: bool,
    now: Timestamp,
) -> Option<Wish> {
    let is_raised = pod.containers[index].record.raise != <_>::default();
    if is_raised && (!may_reduce || !workload.plans_changes()) {
        return None;
    }
    let guaranteed = pod.is_guaranteed();
    let least_memory =
        if is_raised { least_memory(&pod.containers[index], workload, node, now) } else { None };
    let container = &mut pod.containers[index];
    let settings = workload.settings.container(&container.facts.name);
    let period = settings.guard.step_back_after;
    let (before, baseline) = (container.record.raise, container.record.baseline);
    // A step starts from what the container has, which may be less than was wished for.
    let raise = before.at_most(container.facts.spec);

    let (mut after, calm) = (before, &mut container.calm);
    if let Some(cpu) = calm.cpu.step_back(raise.cpu, baseline.cpu, None, period) {
        after.cpu = cpu;
    }
    if let Some(memory) = calm.memory.step_back(raise.memory, baseline.memory, least_memory, period)
    {
        after.memory = memory;
    }
    // Contention comes and goes with the neighbours, and is cheap to answer again
    // unless that takes a restart.
    let quiet = period.min(workload.settings.observation);
    if !container.facts.restart_on_cpu_resize
        && calm.contention.end(raise.cpu.request.is_some(), quiet)
    {
        after.cpu = Allotment { request: None, ..after.cpu };
    }
    if guaranteed {
        (after.cpu.request, after.memory.request) = (after.cpu.limit, after.memory.limit);
    }
    (after != before).then_some(Wish::StepBack(after))
}

/// Returns the least memory that a step may leave. An OOM kill is final, so memory is kept for as
/// long as the history shows a need for it.
fn least_memory(
    container: &Container,
    workload: &Workload,
    node: &Node,
    now: Timestamp,
) -> Option<Bytes> {
    let slot = workload.shared_slot(container, node);
    let tuning = workload.tuning(&slot);
    let from = now - tuning.history.window;
    let remembered = workload.profiles.get(&slot).and_then(|profile| {
        let memory = &profile.memory;
        let peak = memory.recent_fatal_peak(from).map(|peak| tuning.limit_to_use(peak));
        let kill = memory.kills.since(from).map(|limit| limit.scale(OVER_A_KILL));
        peak.map(|peak| peak.scale(CALM_MARGIN)).max(kill).max(memory.needed.since(from))
    });
    remembered.max(workload.least_limit_for(container, node, now))
}
