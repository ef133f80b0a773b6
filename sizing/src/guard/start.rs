//! Containers that cannot start, or cannot stay up.
//!
//! A program may size itself from its limit, and needs most as it starts. So a cut that passed its
//! trial on a running process has yet to show that the next one can come up under it.

use std::time::Duration;

use headroom_model::Timestamp;

use crate::{
    facts::{PodPhase, Role},
    plan::PodContext,
    record::Symptom,
    state::{Container, LONGEST_STARTUP},
};

/// The tolerance for times in a container's status, which the API rounds down to the second.
const SECOND: Duration = Duration::from_secs(1);

/// Finds a container that has less than its original size, and has just failed to start.
pub(crate) fn failed_start(context: &PodContext<'_>) -> Option<(usize, Symptom)> {
    let &PodContext { pod, workload, now, .. } = context;
    let settings = &workload.settings;
    if !settings.auto_revert || !settings.mode.sizes_pods() || pod.deleted.is_some() {
        return None;
    }
    if pod.unstarted_deadline().is_some_and(|at| now >= at) {
        let is_cut = |container: &Container| container.has_cut_limit() && !container.record.pinned;
        return pod.containers.iter().position(is_cut).map(|index| (index, Symptom::NotReady));
    }
    let shared = pod.pod_level().map(|index| &pod.containers[index]);
    pod.containers.iter().enumerate().find_map(|(index, container)| {
        let (record, is_batch) = (&container.record, workload.runs_to_completion(container));
        // Init containers often fail while they wait for something else, and no request causes that.
        let is_cut =
            |Container { record, .. }: &Container| record.baseline.is_below(record.original);
        let blames = if container.facts.role.is_init() { Container::has_cut_limit } else { is_cut };
        // A Job's pod ends with its container. Any other pod that has ended was stopped.
        let has_ended_by_itself = is_batch
            && pod.facts.phase == PodPhase::Finished
            && container.has_cut_limit()
            && container.facts.role != Role::Sidecar;
        if record.pinned
            || !(blames(container) || shared.is_some_and(blames))
            || !(pod.is_live() || has_ended_by_itself)
        {
            return None;
        }
        // An older failure came before the cut, or was judged at the time.
        let cut_at = pod.change.map_or(container.resized_at, |(_, at)| at);
        let is_news = |started: Timestamp, failed: Timestamp| {
            started + SECOND >= cut_at && (failed..failed + LONGEST_STARTUP).contains(&now)
        };
        let exited = container.own_exit().is_some_and(|exit| {
            (exit.failed || (container.exited_unready && !is_batch))
                && exit.ran < LONGEST_STARTUP
                && is_news(exit.at - exit.ran, exit.at.min(now))
        });
        let overdue = !is_batch
            && container.startup_deadline().is_some_and(|at| is_news(at - LONGEST_STARTUP, at));
        let symptom = exited.then_some(Symptom::Restarts);
        Some((index, symptom.or(overdue.then_some(Symptom::NotReady))?))
    })
}
