//! Paces the undo records that are stored ahead of need.
//!
//! A new policy or an upgrade may want one for every pod at once. A pod has one write at a time, so
//! they wait here, where they hold up no raise.

use std::{collections::VecDeque, time::Duration};

use headroom_model::{PodUid, Timestamp};

/// Five a second, beside the largest cluster's checkpoints, stay under 15 writes a second.
const SPACING: Duration = Duration::from_millis(200);
const BURST: u32 = 200;

#[derive(Debug, Default)]
pub(crate) struct PermitQueue {
    pub(crate) waiting: VecDeque<PodUid>,
    next_turn: Timestamp,
}

impl PermitQueue {
    /// Returns when the first pod may have its turn.
    pub(crate) fn next_turn(&self) -> Option<Timestamp> {
        self.waiting.front().map(|_| self.next_turn)
    }

    pub(crate) fn take_turn(&mut self, now: Timestamp) {
        self.next_turn = self.next_turn.max(now - SPACING * BURST) + SPACING;
    }
}
