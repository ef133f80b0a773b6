//! A benchmark's requests to `headroom-workload controlled`, and the replies: JSON, one a line.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Each is answered just before it is carried out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Request {
    Time,
    Cgroup,
    /// Answered a second time when the kernel has counted more than a brief burst, or at its end.
    Spin(Duration),
    /// Answered a second time when `cpu.max` has changed.
    SpinUntilResized,
    /// Takes memory until it is killed.
    ExhaustMemory,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reply {
    /// By the node's clock.
    pub at: SystemTime,
    /// In the answer to [`Request::Cgroup`] and to [`Request::Spin`].
    pub cgroup: Option<Cgroup>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cgroup {
    pub quota: Option<Duration>,
    pub throttled_periods: u64,
}
