//! What a benchmark tells `headroom-workload puppet`, and what it hears back: JSON, one a line.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Each is answered just before it is followed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Cue {
    TellTime,
    Spin(Duration),
    /// Answered a second time when `cpu.max` has changed.
    SpinUntilResized,
    /// Takes memory until it is killed.
    Gorge,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Answer {
    /// By the node's clock.
    pub at: SystemTime,
    /// The cgroup's count so far, in the answer to [`Cue::Spin`].
    pub throttled_periods: Option<u64>,
}
