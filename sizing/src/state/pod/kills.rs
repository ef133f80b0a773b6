//! A container's latest kill, which its agent and its pod's status each report in their own time.

use std::time::Duration;

use headroom_model::{Bytes, Event, Timestamp};

use super::{Container, LONGEST_STARTUP, SAME_KILL};
use crate::{facts::ContainerFacts, record::ContainerRecord, state::Received};

#[derive(Debug, Default)]
pub(super) struct Kills {
    /// When the pod's status first showed the latest kill.
    seen: Option<Timestamp>,
    /// When the agent last saw one of the container's processes killed.
    happened: Option<Timestamp>,
    unmatched: Option<UnmatchedKill>,
    /// The latest kill, until the memory limit changes. A replica that takes over answers it.
    unanswered: Option<Received<Event>>,
}

/// The latest kill of a container, while only the agent or only the pod's status has reported it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum UnmatchedKill {
    Agent,
    /// Only the status shows it. If the `limit` then in force is gone, the kill has been answered.
    Status {
        seen: Timestamp,
        limit: Bytes,
    },
}

impl UnmatchedKill {
    /// Returns when to stop waiting for the agent to report the kill too.
    pub(crate) fn deadline(self) -> Option<Timestamp> {
        match self {
            Self::Agent => None,
            Self::Status { seen, .. } => Some(seen + SAME_KILL),
        }
    }
}

impl Container {
    /// Takes in facts whose last exit is new.
    pub(super) fn note_exit(&mut self, facts: &ContainerFacts, now: Timestamp) {
        if facts.last_exit.as_ref().is_some_and(|exit| exit.killed) {
            let unreported = self.unreported_kill(facts, now);
            let kills = self.kills.get_or_insert_default();
            let is_reported = matches!(kills.unmatched, Some(UnmatchedKill::Agent));
            (kills.seen, kills.unmatched) = (Some(now), unreported.filter(|_| !is_reported));
        } else if let Some(kills) = &mut self.kills {
            kills.seen = None;
        }
    }

    /// Picks up an OOM kill from just before the pod was first seen, unless memory was resized.
    pub(super) fn note_earlier_kill(&mut self, now: Timestamp) {
        let lately = now - LONGEST_STARTUP..now + LONGEST_STARTUP;
        let is_recent = self.facts.last_exit.as_ref().is_some_and(|exit| lately.contains(&exit.at));
        let ContainerRecord { original, last_good, before, after, .. } = *self.record;
        let sizes = [last_good, before, after, self.steady()];
        if is_recent
            && sizes.iter().all(|size| size.memory == original.memory)
            && let Some(kill) = self.unreported_kill(&self.facts, now)
        {
            self.kills.get_or_insert_default().unmatched = Some(kill);
        }
    }

    fn unreported_kill(&self, facts: &ContainerFacts, now: Timestamp) -> Option<UnmatchedKill> {
        facts.last_exit.as_ref().filter(|exit| exit.out_of_memory)?;
        Some(UnmatchedKill::Status { seen: now, limit: self.facts.actual?.memory.limit? })
    }

    /// Matches the agent's report of a kill with the one in the status, or waits for that.
    pub(crate) fn note_reported_kill(&mut self) {
        let kills = self.kills.get_or_insert_default();
        let is_shown = matches!(kills.unmatched, Some(UnmatchedKill::Status { .. }));
        kills.unmatched = (!is_shown).then_some(UnmatchedKill::Agent);
    }

    pub(crate) fn note_kill(&mut self, kill: &Received<Event>) {
        let kills = self.kills.get_or_insert_default();
        kills.happened = kills.happened.max(Some(kill.happened()));
        kills.unanswered = Some(kill.clone());
    }

    pub(super) fn kill_seen(&self) -> Option<Timestamp> {
        self.kills.as_ref()?.seen
    }

    pub(crate) fn was_killed_within(&self, period: Duration, now: Timestamp) -> bool {
        self.kills.iter().filter_map(|kills| kills.happened).any(|at| now.since(at) < period)
    }

    pub(crate) fn has_open_kill(&self) -> bool {
        self.kills.iter().any(|kills| kills.unanswered.is_some() || kills.unmatched.is_some())
    }

    pub(crate) fn kill_deadline(&self) -> Option<Timestamp> {
        self.kills.as_ref()?.unmatched?.deadline()
    }

    pub(crate) fn take_unmatched_kill_if(
        &mut self,
        test: impl FnOnce(UnmatchedKill) -> bool,
    ) -> Option<UnmatchedKill> {
        self.kills.as_mut()?.unmatched.take_if(|kill| test(*kill))
    }

    pub(crate) fn take_unanswered_kill(&mut self) -> Option<Received<Event>> {
        self.kills.as_mut()?.unanswered.take()
    }
}
