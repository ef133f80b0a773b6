//! Time that can be stored, and that never jumps.

use std::time::{Duration, SystemTime};

use headroom_model::Timestamp;
use tokio::time::Instant;

/// Reads the wall clock once and counts on from there, so that setting the system's clock cannot
/// end an observation period or a cooldown.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    started: Instant,
    wall: Timestamp,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self { started: Instant::now(), wall: wall_time() }
    }

    pub(crate) fn now(self) -> Timestamp {
        self.wall + self.started.elapsed()
    }

    /// Never ends when there is no time to wait for.
    pub(crate) async fn sleep_until(self, time: Option<Timestamp>) {
        match time {
            Some(time) if time <= self.now() => {}
            Some(time) => tokio::time::sleep(time.since(self.now())).await,
            None => std::future::pending().await,
        }
    }
}

/// For certificates and tokens, which others judge by their own wall clocks.
pub(crate) fn wall_time() -> Timestamp {
    Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO)
}

pub(crate) fn from_api_time(time: jiff::Timestamp) -> Timestamp {
    Timestamp::from_unix_millis(time.as_millisecond().try_into().unwrap_or(0))
}
