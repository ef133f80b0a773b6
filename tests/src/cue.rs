//! What a benchmark tells `headroom-workload puppet`, and what it hears back: JSON, one a line.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Each is answered just before it is followed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Cue {
    TellTime,
    TellCgroup,
    /// Answered a second time when the kernel has counted more than a brief burst, or at its end.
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
    /// In the answer to [`Cue::TellCgroup`] and to [`Cue::Spin`].
    pub cgroup: Option<Cgroup>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cgroup {
    pub quota: Option<Duration>,
    pub throttled_periods: u64,
}
