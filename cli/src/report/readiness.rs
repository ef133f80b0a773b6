//! Whether a workload looks safe for Auto, and why.

use headroom_api::{
    WorkloadSizingStatus,
    spec::UpdateType,
    status::{Conditions, Recommendation},
};
use headroom_model::{Amount, Timestamp};
use headroom_sizing::record::{Action, HistoryEntry};

use super::{
    amounts::{counted, rounded},
    sheet::{Container, RECENT},
};

/// Nearly two days of usage, so that a daily peak has been seen.
const CONFIDENT_PERCENT: u32 = 90;
/// The share of a memory limit at which the guard, by default, calls it a near miss.
const NEAR_LIMIT: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Safe,
    InAuto,
    /// Only time is missing.
    Early,
    NeedsALook,
}

pub(super) struct Readiness {
    pub(super) verdict: Verdict,
    /// The worst first.
    pub(super) checks: Vec<Check>,
}

/// One finding, with the verdict that it would give alone.
pub(super) type Check = (Verdict, String);

impl Verdict {
    pub(super) const ALL: [Self; 4] = [Self::Safe, Self::NeedsALook, Self::Early, Self::InAuto];

    pub(super) const fn label(self) -> &'static str {
        match self {
            Self::Safe => "Safe for Auto",
            Self::InAuto => "In Auto",
            Self::Early => "Too early",
            Self::NeedsALook => "Needs a look",
        }
    }

    /// Its class in the style sheet.
    pub(super) const fn class(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::InAuto => "auto",
            Self::Early => "early",
            Self::NeedsALook => "look",
        }
    }
}

impl Readiness {
    pub(super) fn of(
        status: &WorkloadSizingStatus,
        mode: Option<UpdateType>,
        containers: &[Container],
        history: &[HistoryEntry],
        now: Timestamp,
    ) -> Self {
        let mut checks = vec![knowledge(status)];
        checks.extend(watched(status));
        checks.extend(crash_loop(status));
        checks.extend(harm(containers, history, now));
        checks.extend(containers.iter().filter_map(memory_room));
        checks.extend(obstacles(status).map(|it| (Verdict::NeedsALook, it)));
        checks.sort_by_key(|it| std::cmp::Reverse(it.0));

        // An enrolled workload has no policy to give its mode, but says when it is being resized.
        let ready = status.conditions.get(Conditions::READY);
        let is_resized = ready.is_some_and(|it| it.reason == "Monitoring");
        let verdict = match checks[0].0 {
            Verdict::Safe | Verdict::Early
                if mode.map_or(is_resized, |it| it == UpdateType::Auto) =>
            {
                Verdict::InAuto
            }
            worst => worst,
        };
        Self { verdict, checks }
    }
}

fn knowledge(status: &WorkloadSizingStatus) -> Check {
    let confidence = status.recommendations.iter().map(|it| it.confidence_percent).min();
    match (status.conditions.with_status(Conditions::READY, false), confidence) {
        (Some(waiting), _) => (Verdict::Early, format!("It is {}.", waiting.message)),
        (None, None) => (Verdict::Early, "It has no recommendation; try Recommend first.".into()),
        (None, Some(percent @ CONFIDENT_PERCENT..)) => {
            (Verdict::Safe, format!("Confidence is {percent}%: enough usage is known."))
        }
        (None, Some(percent)) => (
            Verdict::Early,
            format!(
                "Confidence is {percent}%; wait for {CONFIDENT_PERCENT}%, so that its peaks have been seen."
            ),
        ),
    }
}

fn watched(status: &WorkloadSizingStatus) -> Option<Check> {
    match (status.pods.running, status.pods.unguarded) {
        (0, _) => None,
        (_, 0) => {
            Some((Verdict::Safe, "An agent watches every pod, so harm is seen in seconds.".into()))
        }
        (_, pods) => {
            let pods = counted(pods as usize, "pod");
            Some((
                Verdict::NeedsALook,
                format!("No agent watches {pods}, so harm there goes unseen."),
            ))
        }
    }
}

fn crash_loop(status: &WorkloadSizingStatus) -> Option<Check> {
    let pods = Some(status.pods.crash_looping as usize).filter(|&pods| pods > 0)?;
    Some((Verdict::NeedsALook, format!("A container keeps exiting in {}.", counted(pods, "pod"))))
}

fn harm(containers: &[Container], history: &[HistoryEntry], now: Timestamp) -> Vec<Check> {
    let kills = containers.iter().filter_map(|it| {
        let (name, limit) = (&it.slot.container, rounded(it.killed_at?));
        Some(format!("Container {name} was OOM-killed at {limit} in the last week."))
    });
    let is_revert =
        |it: &&HistoryEntry| matches!(it.action, Action::Reverted(_)) && now.since(it.at) < RECENT;
    let reverts = Some(history.iter().filter(is_revert).count()).filter(|&it| it > 0);
    let reverts = reverts.map(|it| format!("It had {} in the last week.", counted(it, "revert")));
    let mut checks: Vec<_> = kills.chain(reverts).map(|it| (Verdict::NeedsALook, it)).collect();
    // Kills are kept with usage. Without that, their absence says nothing.
    if checks.is_empty() && containers.iter().any(|it| it.memory.peak().is_some()) {
        checks
            .push((Verdict::Safe, "No OOM kill or revert is on record for the last week.".into()));
    }
    checks
}

fn memory_room(container: &Container) -> Option<Check> {
    let (name, memory) = (&container.slot.container, &container.memory);
    let Some(peak) = memory.peak() else {
        return Some((Verdict::Early, format!("No usage of container {name} is stored yet.")));
    };
    let limit = memory.reachable.limit?;
    let (verdict, place) = if peak < limit.scale(NEAR_LIMIT) {
        (Verdict::Safe, "clear of")
    } else {
        (Verdict::NeedsALook, "too near")
    };
    let (peak, limit) = (rounded(peak), rounded(limit));
    Some((verdict, format!("Container {name} peaked at {peak}, {place} a limit of {limit}.")))
}

/// What keeps pods from the size that is wanted for them.
fn obstacles(status: &WorkloadSizingStatus) -> impl Iterator<Item = String> {
    let lacks_a_request =
        |it: &&Recommendation| it.original.requests.cpu.and(it.original.requests.memory).is_none();
    let unset = (status.recommendations.iter().filter(lacks_a_request))
        .map(|it| format!("Container {} lacks a request, and Auto adds none.", it.container));
    let held = status
        .held
        .iter()
        .map(|it| format!("For {}, {}.", counted(it.count as usize, "pod"), it.message));
    let damaged = status.conditions.with_status(Conditions::HISTORY_INTACT, false);
    unset.chain(held).chain(damaged.map(|it| format!("Stored state: {}.", it.message)))
}
