//! The usage history of one container of a workload, over all its replicas, in a few kilobytes.
//!
//! A [`Profile`] adds each summary to a `Demand` for CPU and to `Memory`. A `Demand` keeps steady
//! usage as a `Series`, a Job's usage as `Runs`, and the highest values as `Peaks`. Half of
//! these lists are empty in most profiles, so each is a `ThinVec`, which then takes one word.

mod checkpoint;
mod coverage;
mod level;
mod memory;
mod peaks;
mod rates;
mod ring;
mod runs;
mod series;
mod timeline;

use std::time::Duration;

use headroom_model::{Amount, Bytes, CpuUsage, Millicores, Ratio, Timestamp, Usage};
use serde::{Deserialize, Serialize};

pub use checkpoint::CheckpointError;
pub(crate) use coverage::Coverage;
pub(crate) use memory::Memory;
pub use memory::MemoryPeaks;
pub(crate) use peaks::Peaks;
pub(crate) use rates::Rates;
use runs::Runs;
pub(crate) use series::Series;
pub use timeline::High;

/// The longest history window that a policy can ask for.
const LONGEST_WINDOW: Duration = Duration::from_hours(30 * 24);

/// The part of a container's life that a summary comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsagePhase {
    /// The container is not Ready yet. This usage counts towards limits, but not requests.
    Startup,
    Steady,
    /// Any part of a Job's run.
    Run,
}

/// What a merge does with time that both profiles know.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Overlap {
    KeepOwn,
    KeepGreater,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub(crate) cpu: Demand<Millicores>,
    pub(crate) memory: Memory,
    pub(crate) rates: Rates,
    /// When the current image last failed to start under a lowered limit.
    pub(crate) failed_start: Option<Timestamp>,
    last_seen: Option<Timestamp>,
    /// The peaks of the cache that a probe found to be in use. Later probes may come at quieter times.
    pub(crate) warm_cache: Peaks<Bytes>,
}

/// The history of one amount. For CPU it includes the time lost to throttling and waiting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Demand<A> {
    pub(crate) steady: Series<A>,
    pub(crate) runs: Runs<A>,
    /// When the current image arrived. Earlier usage still counts, but gives no confidence.
    pub(crate) trusted_from: Timestamp,
    /// The peaks of steady usage and of a Job's runs.
    peaks: Peaks<A>,
    startups: Peaks<A>,
}

impl Profile {
    /// Adds one replica's summary. Order does not matter.
    pub fn record(&mut self, usage: &Usage, end: Timestamp, phase: UsagePhase) {
        let start = end - usage.span;
        if let Some(cpu) = &usage.cpu {
            self.cpu.record(cpu_demand(cpu), start, end, phase);
            if phase != UsagePhase::Startup {
                self.rates.record(&cpu.rates, end);
            }
        }
        if let Some(memory) = &usage.memory {
            self.memory.record(memory, start, end, phase);
            if let Some(warm) = memory.split.and_then(|split| split.warm_cache) {
                self.warm_cache.record(warm, end);
            }
        }
        if usage.cpu.is_some() || usage.memory.is_some() {
            self.last_seen = self.last_seen.max(Some(end));
        }
    }

    /// Records an OOM kill at `limit`. Kills are kept apart from usage, so they never compound.
    pub fn record_oom(&mut self, limit: Bytes, at: Timestamp) {
        self.memory.kills.record(limit, at);
        self.last_seen = self.last_seen.max(Some(at));
    }

    /// Records that the container needs this much memory, cache included.
    pub fn record_needed_cache(&mut self, memory: Bytes, at: Timestamp) {
        self.memory.needed.record(memory, at);
    }

    /// Restarts confidence for a new image. Usage is kept, but earlier failures are forgotten.
    pub fn restart_confidence(&mut self, at: Timestamp) {
        self.cpu.trusted_from = self.cpu.trusted_from.max(at);
        self.memory.restart_confidence(self.cpu.trusted_from);
        self.failed_start.take_if(|then| *then < at);
    }

    pub fn last_seen(&self) -> Option<Timestamp> {
        self.last_seen
    }

    /// Merges in all the peaks of `older`, and its usage for the times that this profile lacks.
    pub fn absorb(&mut self, older: Self) {
        self.fill_from(older, Overlap::KeepOwn);
    }

    /// Merges in another replica's profile, which may have seen more of any slot of time.
    pub(crate) fn merge(&mut self, other: Self) {
        self.fill_from(other, Overlap::KeepGreater);
    }

    fn fill_from(&mut self, other: Self, overlap: Overlap) {
        let trusted_from = self.cpu.trusted_from.max(other.cpu.trusted_from);
        self.failed_start = self.failed_start.max(other.failed_start);
        self.cpu.fill_from(other.cpu, overlap);
        self.memory.fill_from(other.memory, overlap);
        self.rates.fill_from(other.rates, overlap);
        self.warm_cache.merge(&other.warm_cache);
        self.restart_confidence(trusted_from);
        self.last_seen = self.last_seen.max(other.last_seen);
    }
}

impl<A: Amount> Demand<A> {
    /// Returns the highest usage after `from`. Startup usage counts however old it is, since the
    /// next restart will need as much.
    pub(crate) fn peak_since(&self, from: Timestamp) -> Option<A> {
        self.peaks.since(from).max(self.startups.since(Timestamp::default()))
    }

    pub(crate) fn steady_peak_since(&self, from: Timestamp) -> Option<A> {
        self.peaks.since(from)
    }

    /// Whether there is steady usage or a run after `from`.
    pub(crate) fn has_usage_since(&self, from: Timestamp) -> bool {
        self.steady.coverage.end() > Some(from) || self.runs.since(from).next().is_some()
    }

    fn record(&mut self, amount: A, start: Timestamp, end: Timestamp, phase: UsagePhase) {
        match phase {
            UsagePhase::Startup => return self.startups.record(amount, end),
            UsagePhase::Steady => self.steady.record(amount, start, end),
            UsagePhase::Run => self.runs.record(amount, start, end),
        }
        self.peaks.record(amount, end);
    }

    fn fill_from(&mut self, other: Self, overlap: Overlap) {
        // A peak's stored time may be too late, so it may lie in a gap of ours. All are merged.
        self.peaks.merge(&other.peaks);
        self.startups.merge(&other.startups);
        self.steady.fill_from(other.steady, overlap);
        self.runs.fill_from(other.runs, overlap);
    }
}

/// Estimates the CPU that would have been used without stalls. Throttling at most doubles it, since
/// more is a guess. Waiting for a CPU counts for less, since threads also wait for each other.
fn cpu_demand(cpu: &CpuUsage) -> Millicores {
    let [throttled, waiting] =
        [cpu.stalled, cpu.waiting].map(|lost| lost.map_or(0.0, Ratio::fraction));
    cpu.mean.scale(1.0 / (1.0 - throttled.min(0.5))).scale(1.0 + waiting)
}
