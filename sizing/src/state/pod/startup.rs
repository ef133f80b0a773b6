//! How long a pod and its containers may take to come up.

use std::time::Duration;

use headroom_model::Timestamp;

use super::{Container, Pod};
use crate::facts::{Exit, PodPhase};

/// The longest that a startup lasts, even for a container that never turns Ready.
pub(crate) const LONGEST_STARTUP: Duration = Duration::from_mins(10);

impl Pod {
    /// Returns when a pod that the runtime has not started counts as having failed to start.
    pub(crate) fn unstarted_deadline(&self) -> Option<Timestamp> {
        let since = self.facts.unstarted_since.filter(|_| self.facts.phase == PodPhase::Pending)?;
        Some(since + LONGEST_STARTUP)
    }
}

impl Container {
    /// Returns when a run that has not been Ready counts as having failed to start.
    pub(crate) fn startup_deadline(&self) -> Option<Timestamp> {
        let started = self.facts.running_since.filter(|_| self.ready_since.is_none())?;
        Some(started + LONGEST_STARTUP)
    }

    pub(crate) fn has_cut_limit(&self) -> bool {
        let (has, given) = (self.record.baseline, self.record.original);
        has.cpu.limit < given.cpu.limit || has.memory.limit < given.memory.limit
    }

    /// Returns the last exit, unless a resize was bound to cause it.
    pub(crate) fn own_exit(&self) -> Option<&Exit> {
        let facts = &self.facts;
        let restarts = facts.may_restart();
        facts
            .last_exit
            .as_deref()
            .filter(|exit| !(restarts && exit.at - exit.ran < self.resized_at))
    }
}
