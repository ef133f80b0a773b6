//! What one container of a workload has needed, over all its replicas, in a few kilobytes.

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
const LONGEST_MEMORY: Duration = Duration::from_hours(30 * 24);

/// The part of a container's life that a summary comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsagePhase {
    /// Not yet ready. It counts towards limits, not towards requests.
    Startup,
    Steady,
    /// Any part of a Job's run.
    Run,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub(crate) cpu: Demand<Millicores>,
    pub(crate) memory: Memory,
    pub(crate) rates: Rates,
    /// When the present image last failed to come up under a limit that had been cut.
    pub(crate) failed_start: Option<Timestamp>,
    last_seen: Option<Timestamp>,
}

/// One amount over time. For CPU it includes what the container was kept from using.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Demand<A> {
    pub(crate) steady: Series<A>,
    pub(crate) runs: Runs<A>,
    /// When the present image arrived. Earlier usage still counts, but gives no confidence.
    pub(crate) trusted_from: Timestamp,
    /// Of steady use and of runs.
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
        }
        if usage.cpu.is_some() || usage.memory.is_some() {
            self.last_seen = self.last_seen.max(Some(end));
        }
    }

    /// Notes that `limit` was too little. It is kept apart from usage, so it never compounds.
    pub fn record_oom(&mut self, limit: Bytes, at: Timestamp) {
        self.memory.kills.record(limit, at);
        self.last_seen = self.last_seen.max(Some(at));
    }

    /// Notes that it needs this much, cache included.
    pub fn record_needed_cache(&mut self, memory: Bytes, at: Timestamp) {
        self.memory.needed.record(memory, at);
    }

    /// For a new image: usage is kept, but confidence must be earned again and old failures are void.
    pub fn restart_confidence(&mut self, at: Timestamp) {
        self.cpu.trusted_from = self.cpu.trusted_from.max(at);
        self.memory.restart_confidence(self.cpu.trusted_from);
        self.failed_start.take_if(|then| *then < at);
    }

    pub fn last_seen(&self) -> Option<Timestamp> {
        self.last_seen
    }

    /// Takes from `older` the time that this profile knows nothing about, and all its peaks.
    pub fn absorb(&mut self, older: Self) {
        let trusted_from = self.cpu.trusted_from.max(older.cpu.trusted_from);
        self.failed_start = self.failed_start.max(older.failed_start);
        self.cpu.fill_from(older.cpu);
        self.memory.fill_from(older.memory);
        self.rates.fill_from(older.rates);
        self.restart_confidence(trusted_from);
        self.last_seen = self.last_seen.max(older.last_seen);
    }
}

impl<A: Amount> Demand<A> {
    /// The highest use after `from`. A start-up counts however long ago it was, since the next
    /// restart will need as much.
    pub(crate) fn peak_since(&self, from: Timestamp) -> Option<A> {
        self.peaks.since(from).max(self.startups.since(Timestamp::default()))
    }

    pub(crate) fn steady_peak_since(&self, from: Timestamp) -> Option<A> {
        self.peaks.since(from)
    }

    /// Whether it has steady use or a run after `from`.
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

    fn fill_from(&mut self, other: Self) {
        // A peak's time may be later than the truth, so it cannot be told whether we cover it.
        self.peaks.merge(&other.peaks);
        self.startups.merge(&other.startups);
        self.steady.fill_from(other.steady);
        self.runs.fill_from(other.runs);
    }
}

/// What would have been used without the stalls. Past a doubling that is a guess, so it stops there.
/// Waiting for a CPU counts for less than throttling, since threads also wait for each other.
fn cpu_demand(cpu: &CpuUsage) -> Millicores {
    let [throttled, waiting] = [cpu.stalled, cpu.waiting].map(|it| it.map_or(0.0, Ratio::fraction));
    cpu.mean.scale(1.0 / (1.0 - throttled.min(0.5))).scale(1.0 + waiting)
}
