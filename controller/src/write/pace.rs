//! Spaces out the writes that can wait, so that a change to every workload is no flood.

use std::time::Duration;

use headroom_model::Timestamp;

/// Fifty a second, which is six times what the largest cluster's checkpoints take.
const SPACING: Duration = Duration::from_millis(20);
/// Turns that go unused are kept for this long, so a small cluster never waits.
const SAVED_FOR: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(super) struct Pace {
    next_turn: Timestamp,
    lifted: bool,
}

impl Pace {
    pub(super) fn next_turn(&self) -> Timestamp {
        if self.lifted { Timestamp::default() } else { self.next_turn }
    }

    pub(super) fn take_turn(&mut self, now: Timestamp) {
        self.next_turn = self.next_turn.max(now - SAVED_FOR) + SPACING;
    }

    pub(super) const fn lift(&mut self) {
        self.lifted = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_burst_there_are_fifty_turns_a_second() {
        let mut pace = Pace::default();
        let turns_at = |second| {
            let (now, mut turns) = (Timestamp::from_unix_seconds(second), 0);
            while pace.next_turn() <= now {
                pace.take_turn(now);
                turns += 1;
            }
            turns
        };
        assert_eq!([100, 101, 102, 200].map(turns_at), [201, 50, 50, 201]);
    }
}
