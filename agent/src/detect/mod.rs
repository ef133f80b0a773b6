//! Turns counters into episodes of harm. Nothing here reads a file or a clock.
//!
//! [`Counter`], [`QuotaMeter`] and [`WaitMeter`] turn totals into intervals. [`CpuDetector`] and
//! [`MemoryDetector`] take those and return a [`Transition`]. [`Kills`] groups OOM kills.

mod cache;
mod counter;
mod cpu;
mod memory;
mod oom;
mod stall;

use std::time::Duration;

pub(crate) use cache::CacheCounters;
pub(crate) use counter::{Counter, Trend};
pub(crate) use cpu::{CpuDetector, CpuInterval, QuotaMeter, Throttle, WaitMeter};
use headroom_model::{Evidence, Harm};
pub(crate) use memory::{MemoryDetector, MemorySample};
pub(crate) use oom::Kills;

/// The time between samples of a pod in which something is going on: one scheduler period.
pub const TICK: Duration = Duration::from_millis(100);

/// How long harm must be absent for its episode to end.
pub(crate) const CALM: Duration = Duration::from_secs(3);

/// The start or the end of an episode of harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transition {
    Began(Evidence),
    Ended(Harm),
}
