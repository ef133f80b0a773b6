//! Finds out whether the node shows the last resize.

use headroom_model::Timestamp;

use super::changes;
use crate::{
    outcome::{Effect, Outcome},
    state::{Container, KernelView, ManagedPod, Pod},
};

/// Brings the state of the pod's resize up to date, and returns whether the pod may be written to.
pub(crate) fn confirm(
    ManagedPod { pod, node, workload }: ManagedPod<'_>,
    now: Timestamp,
    effects: &mut Vec<Effect>,
) -> bool {
    pod.resize.withdrawn.take_if(|withdrawn| withdrawn.reported_by() <= now);
    if pod.resize.write.is_some() {
        return false;
    }
    pod.holds.clear();
    let is_owed = |Container { facts, record, .. }: &Container| {
        facts.spec.is_below(record.baseline.at_most(record.original))
    };
    let awaits_a_revert = pod.unstarted_deadline().is_some() && pod.containers.iter().any(is_owed);
    let is_changed = workload.settings.mode.changes_pods();
    if !pod.is_live() || !is_changed {
        pod.resize.pending = None;
        if !(awaits_a_revert && is_changed) {
            return false;
        }
    }
    if let Some(hold) = pod.off_limits(workload) {
        pod.resize.pending = None;
        pod.holds.push(hold);
        return false;
    }
    confirm_pending(pod, node.watched_kernel(pod.uid(), now), now, effects);
    for container in &mut pod.containers {
        container.refusal.take_if(|refusal| refusal.until.is_some_and(|until| until <= now));
    }
    true
}

fn confirm_pending(
    pod: &mut Pod,
    kernel: Option<&KernelView>,
    now: Timestamp,
    effects: &mut Vec<Effect>,
) {
    let is_done = pod.resize.pending.as_ref().is_some_and(|pending| pending.is_done(pod, kernel));
    let Some(pending) = is_done.then(|| pod.resize.confirm()).flatten() else { return };
    for (index, sizes) in changes(&pending.from, &pod.specs()) {
        let container = &pod.containers[index];
        let since = container.trigger(sizes).map_or(pending.since, |trigger| trigger.since);
        let outcome = Outcome::Confirmed { after: now.since(since) };
        effects.extend(pod.notice(index, sizes, container.cause(sizes), outcome));
    }
    if let Some(observation) = &mut pod.observation {
        observation.since = now;
    }
    // The change took effect before its withdrawal could, so undoing it is not planned work.
    if pod.has_dropped_its_change() {
        pod.containers.iter_mut().for_each(|container| container.triggers.forget_planned());
    }
}
