//! One leader gives way to the next.

use std::time::Duration;

use headroom_model::Timestamp;

use super::{World, api::Half};

#[derive(Clone, Copy)]
pub(super) enum Leader {
    Absent,
    /// A controller's clock never jumps while it runs, but the next one's may be set otherwise.
    Present {
        seconds_ahead: i64,
    },
}

impl Default for Leader {
    fn default() -> Self {
        Self::Present { seconds_ahead: 0 }
    }
}

impl World {
    /// Kills the leader, and with it the writes in flight.
    pub(crate) fn kill_leader(&mut self) {
        self.leader = Leader::Absent;
        self.pending.clear();
        for node in 0..self.nodes.len() {
            if self.is_connected(node) {
                self.cut(node);
            }
        }
    }

    /// Freezes the leader. It wakes up after this long, and sends the writes that it had in hand.
    pub(crate) fn freeze_leader(&mut self, seconds: u64) {
        for write in std::mem::take(&mut self.pending) {
            self.delay(write, Half::Record, seconds);
        }
        self.kill_leader();
    }

    /// Starts a new leader, to which the agents have yet to connect.
    pub(crate) fn elect(&mut self, seconds_ahead: i64) {
        self.leader = Leader::Present { seconds_ahead };
        self.restart_controller();
    }

    pub(crate) fn has_write_in_flight(&self, pod: usize) -> bool {
        self.pending.iter().any(|write| write.pod.uid == self.pods[pod].facts.id.uid)
    }

    pub(super) fn leaders_time(&self) -> Option<Timestamp> {
        let Leader::Present { seconds_ahead } = self.leader else { return None };
        let error = Duration::from_secs(seconds_ahead.unsigned_abs());
        Some(if seconds_ahead < 0 { self.now - error } else { self.now + error })
    }

    pub(super) fn is_due_to_wake(&self) -> bool {
        self.controller.next_wake().zip(self.leaders_time()).is_some_and(|(at, now)| at <= now)
    }
}
