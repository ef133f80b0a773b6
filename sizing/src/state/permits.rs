//! Paces the undo records that are stored ahead of need.
//!
//! A new policy or an upgrade may want one for every pod at once. A pod has one write at a time, so
//! they wait here, where they hold up no raise.

use std::{collections::VecDeque, time::Duration};

use headroom_model::{PodUid, Timestamp};

/// Five a second, beside the largest cluster's checkpoints, stay under 15 writes a second.
const SPACING: Duration = Duration::from_millis(200);
const BURST: u32 = 200;
/// Fewer than the controller sends at once, so that none waits there with its pod's raise behind it.
const AT_ONCE: usize = 6;

#[derive(Debug, Default)]
pub(crate) struct PermitQueue {
    pub(crate) waiting: VecDeque<PodUid>,
    /// The pods that have had their turn, and whose write has yet to end.
    pub(crate) writing: Vec<PodUid>,
    next_turn: Timestamp,
}

impl PermitQueue {
    /// Returns when the first pod may have its turn, unless it has to wait for a write to end.
    pub(crate) fn next_turn(&self) -> Option<Timestamp> {
        self.waiting.front().filter(|_| self.writing.len() < AT_ONCE).map(|_| self.next_turn)
    }

    pub(crate) fn take_turn(&mut self, pod: PodUid, now: Timestamp) {
        self.writing.push(pod);
        self.next_turn = self.next_turn.max(now - SPACING * BURST) + SPACING;
    }
}
