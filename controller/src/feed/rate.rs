//! How much of the leader's time one node may take.

use std::time::Duration;

use headroom_model::Report;
use headroom_proto::FromAgent;
use tokio::time::Instant;

/// Four times a node of 500 containers that are each summarised every second.
pub(super) const PER_SECOND: u32 = 2_000;
/// So much may be sent ahead of the pace: an agent's full buffers, and a large state.
const BURST: Duration = Duration::from_secs(10);

pub(super) struct Rate {
    /// When all that was sent so far would have been due.
    paid_until: Instant,
}

impl Rate {
    pub(super) const fn new(now: Instant) -> Self {
        Self { paid_until: now }
    }

    /// How long this message must wait, if at all.
    pub(super) fn charge(&mut self, message: &FromAgent, now: Instant) -> Option<Duration> {
        let reports = match message {
            FromAgent::Report(Report::State(state)) => {
                1 + state.pods.len() + state.containers.len() + state.episodes.len()
            }
            FromAgent::Victims(pods) => 1 + pods.len(),
            _ => 1,
        };
        let cost = Duration::from_secs(reports as u64) / PER_SECOND;
        self.paid_until = self.paid_until.max(now) + cost;
        Some(self.paid_until.duration_since(now + BURST)).filter(|wait| !wait.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_at_once_and_the_rest_at_the_pace_however_long_the_node_was_quiet() {
        let start = Instant::now();
        let (mut rate, mut now) = (Rate::new(start), start + Duration::from_hours(1));
        let mut send = |count| {
            let before = now;
            for _ in 0..count {
                now += rate.charge(&FromAgent::Report(Report::Heartbeat), now).unwrap_or_default();
            }
            now - before
        };
        assert_eq!(send(20_000), Duration::ZERO);
        assert_eq!(send(6_000), Duration::from_secs(3));
    }
}
