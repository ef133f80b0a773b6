//! What about a workload needs a person, and how badly.

use std::time::Duration;

use headroom_api::status::Conditions;
use headroom_model::{Harm, Timestamp};
use headroom_sizing::record::{Action, Stored, Symptom};

use crate::view::{history, recording, status::StatusRow};

/// How long an incident needs attention.
const FRESH_FOR: Duration = Duration::from_hours(24);

/// The mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub(crate) enum Concern {
    #[display("To promote")]
    Promotion,
    Held,
    Harmed,
    Unguarded,
    Reverted,
    #[display("OOM kill")]
    Killed,
    #[display("Crash loop")]
    CrashLoop,
}

#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub(crate) concern: Concern,
    /// It is `None` for what still holds.
    pub(crate) at: Option<Timestamp>,
    pub(crate) message: String,
}

impl Finding {
    pub(super) const fn rank(&self) -> (Concern, Option<Timestamp>) {
        (self.concern, self.at)
    }
}

/// Lists the latest incident of each concern. Some harm has only a recording, and some only a raise.
pub(super) fn incidents(stored: &Stored) -> Vec<Finding> {
    let of_harm = |harm| if harm == Harm::OomKill { Concern::Killed } else { Concern::Harmed };
    let recorded = stored.recordings.iter().map(|it| {
        let message = format!(
            "{} in container {} of pod {}",
            recording::title(it.harm),
            it.container,
            it.pod
        );
        Finding { concern: of_harm(it.harm), at: Some(it.at), message }
    });
    let changed = stored.record.history.entries().filter_map(|entry| {
        let concern = match entry.action {
            Action::Resized | Action::SteppedBack | Action::Reverted(Symptom::Requested) => None,
            Action::Raised(harm) | Action::Reverted(Symptom::Harm(harm @ Harm::OomKill)) => {
                Some(of_harm(harm))
            }
            Action::Reverted(_) => Some(Concern::Reverted),
        }?;
        let message =
            format!("{}, in container {}", history::describe(entry.action), entry.container);
        Some(Finding { concern, at: Some(entry.at), message })
    });
    let mut all: Vec<_> = recorded.chain(changed).collect();
    all.sort_by_key(|finding| std::cmp::Reverse(finding.rank()));
    all.dedup_by_key(|finding| finding.concern);
    all
}

pub(super) fn worst(status: &StatusRow, incidents: &[Finding], now: Timestamp) -> Option<Finding> {
    let lasting = |concern, message: &str| Finding { concern, at: None, message: message.into() };
    let problems = status.problems.iter().map(|problem| {
        let concern = match problem.reason.as_str() {
            Conditions::CRASH_LOOP => Concern::CrashLoop,
            "HighRevertRate" => Concern::Reverted,
            "AgentSilent" => Concern::Unguarded,
            _ => Concern::Held,
        };
        lasting(concern, &problem.message)
    });
    let promotion = (status.state == "AwaitingPromotion")
        .then(|| lasting(Concern::Promotion, "its canary has passed, and waits to be promoted"));
    let is_fresh = |found: &&Finding| found.at.is_some_and(|at| now.since(at) < FRESH_FOR);
    problems
        .chain(promotion)
        .chain(incidents.iter().filter(is_fresh).cloned())
        .max_by_key(Finding::rank)
}
