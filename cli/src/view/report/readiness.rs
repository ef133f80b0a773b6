//! Whether a workload looks safe for Auto, and why.

use std::cmp::Reverse;

use headroom_api::{
    WorkloadSizingStatus,
    spec::UpdateType,
    status::{Conditions, Recommendation},
};
use headroom_model::{Amount, Thresholds, Timestamp};
use headroom_sizing::facts::POD_LEVEL;
use headroom_sizing::record::{Action, HistoryEntry};
use serde::Serialize;

use super::{
    Container, RECENT,
    amounts::{counted, rounded},
};

use AutoReadiness::{Early, InAuto, NeedsALook, Safe};

/// Nearly two days of usage, so that a daily peak has been seen.
const CONFIDENT_PERCENT: u32 = 90;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum AutoReadiness {
    Safe,
    InAuto,
    /// Only time is missing.
    Early,
    NeedsALook,
}

#[derive(Serialize)]
pub(crate) struct Readiness {
    pub(crate) verdict: AutoReadiness,
    /// The worst first.
    pub(crate) checks: Vec<Check>,
}

/// One finding, with the verdict that it would give alone.
pub(crate) type Check = (AutoReadiness, String);

impl Readiness {
    pub(crate) fn of(
        status: &WorkloadSizingStatus,
        mode: Option<UpdateType>,
        (containers, history): (&[Container], &[HistoryEntry]),
        seen: Vec<Check>,
        now: Timestamp,
    ) -> Self {
        let mut checks = vec![knowledge(status)];
        checks.extend(seen);
        checks.extend(crash_loop(status));
        checks.extend(harm(containers, history, now));
        checks.extend(containers.iter().filter_map(memory_room));
        checks.extend(obstacles(status).map(|text| (NeedsALook, text)));
        checks.sort_by_key(|&(verdict, _)| Reverse(verdict));

        // An enrolled workload has no policy to give its mode, but says when it is being resized.
        let ready = status.conditions.get(Conditions::READY);
        let is_resized = ready.is_some_and(|ready| ready.reason == "Monitoring");
        let verdict = match checks[0].0 {
            Safe | Early if mode.map_or(is_resized, |mode| mode == UpdateType::Auto) => InAuto,
            worst => worst,
        };
        Self { verdict, checks }
    }
}

fn knowledge(status: &WorkloadSizingStatus) -> Check {
    let lasting = status.recommendations.iter().filter(|advice| !advice.init);
    let confidence = lasting.map(|advice| advice.confidence_percent).min();
    match (status.conditions.with_status(Conditions::READY, false), confidence) {
        (Some(waiting), _) => (Early, format!("It is {}.", waiting.message)),
        (None, None) => (Early, "It has no recommendation; try Recommend first.".into()),
        (None, Some(percent @ CONFIDENT_PERCENT..)) => {
            (Safe, format!("Confidence is {percent}%: enough usage is known."))
        }
        (None, Some(percent)) => {
            let fix = format!("wait for {CONFIDENT_PERCENT}%, so that its peaks have been seen");
            (Early, format!("Confidence is {percent}%; {fix}."))
        }
    }
}

pub(super) fn watched(status: &WorkloadSizingStatus) -> Option<Check> {
    match (status.pods.running, status.pods.unguarded) {
        (0, _) => None,
        (_, 0) => Some((Safe, "An agent watches every pod, so harm is seen in seconds.".into())),
        (_, pods) => {
            let pods = counted(pods as usize, "pod");
            Some((NeedsALook, format!("No agent watches {pods}, so harm there goes unseen.")))
        }
    }
}

fn crash_loop(status: &WorkloadSizingStatus) -> Option<Check> {
    let pods = Some(status.pods.crash_looping as usize).filter(|&pods| pods > 0)?;
    Some((NeedsALook, format!("A container keeps exiting in {}.", counted(pods, "pod"))))
}

fn harm(containers: &[Container], history: &[HistoryEntry], now: Timestamp) -> Vec<Check> {
    let kills = containers.iter().filter_map(|container| {
        let (name, limit) = (&container.slot.container, rounded(container.killed_at?));
        Some(format!("Container {name} was OOM-killed at {limit} in the last week."))
    });
    let is_revert = |entry: &&HistoryEntry| {
        matches!(entry.action, Action::Reverted(_)) && now.since(entry.at) < RECENT
    };
    let reverts = Some(history.iter().filter(is_revert).count()).filter(|&count| count > 0);
    let reverts =
        reverts.map(|count| format!("It had {} in the last week.", counted(count, "revert")));
    let mut checks: Vec<_> = kills.chain(reverts).map(|text| (NeedsALook, text)).collect();
    // Kills are kept with usage. Without that, their absence says nothing.
    if checks.is_empty() && containers.iter().any(|container| container.memory.peak().is_some()) {
        checks.push((Safe, "No OOM kill or revert is on record for the last week.".into()));
    }
    checks
}

fn memory_room(container: &Container) -> Option<Check> {
    let (name, memory) = (&container.slot.container, &container.memory);
    let Some(peak) = memory.peak() else {
        return Some((Early, format!("No usage of container {name} is stored yet.")));
    };
    let limit = memory.reachable.limit?;
    // Where the guard, by default, calls it a near miss.
    let near = limit.scale(Thresholds::default().memory_near_limit.fraction());
    let (verdict, place) = if peak < near { (Safe, "clear of") } else { (NeedsALook, "too near") };
    let (peak, limit) = (rounded(peak), rounded(limit));
    Some((verdict, format!("Container {name} peaked at {peak}, {place} a limit of {limit}.")))
}

/// Says what keeps pods from the size that is wanted for them.
fn obstacles(status: &WorkloadSizingStatus) -> impl Iterator<Item = String> {
    let has_pod_level = status.recommendations.iter().any(|advice| advice.container == POD_LEVEL);
    let lacks_a_request = move |advice: &&Recommendation| {
        let requests = advice.reachable.unwrap_or(advice.original).requests;
        requests.cpu.and(requests.memory).is_none() && !advice.init && !has_pod_level
    };
    let unset = (status.recommendations.iter().filter(lacks_a_request)).map(|advice| {
        format!("Container {} lacks a request, and Auto adds none.", advice.container)
    });
    let held = status
        .held
        .iter()
        .map(|held| format!("For {}, {}.", counted(held.count as usize, "pod"), held.message));
    let damaged = status.conditions.with_status(Conditions::HISTORY_INTACT, false);
    unset.chain(held).chain(damaged.map(|fault| format!("Stored state: {}.", fault.message)))
}
