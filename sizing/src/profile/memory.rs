//! A container's memory history, with unreclaimable memory and cache kept apart.

use std::time::Duration;

use headroom_model::{Bytes, MemoryUsage, Ratio, Runtime, RuntimeKind, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Demand, LONGEST_WINDOW, Overlap, Peaks, UsagePhase};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    pub(crate) unreclaimable: Demand<Bytes>,
    /// Usage from sources that cannot tell how much of it is cache.
    pub(crate) working_set: Demand<Bytes>,
    /// The peaks of unreclaimable memory plus the cache that was shown to be needed.
    pub(crate) needed: Peaks<Bytes>,
    /// The peaks of cache alone, while it had not been shown to be cold.
    pub(super) cache: Peaks<Bytes>,
    /// When a replica's cache was last shown to be cold.
    pub(super) cold_at: Option<Timestamp>,
    /// The peaks of `memory.current`, which includes all page cache.
    pub(crate) charged: Peaks<Bytes>,
    /// The limits at which the container was OOM-killed.
    pub(crate) kills: Peaks<Bytes>,
    /// When a raise for cache was last seen not to help.
    pub(crate) futile_raise_at: Option<Timestamp>,
    pub(super) runtime: Option<SeenRuntime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SeenRuntime {
    at: Timestamp,
    kind: RuntimeKind,
    heap_bytes: Option<u64>,
    heap_basis_points: Option<u32>,
}

/// The highest memory usage in a span of time. Each amount is on top of those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryPeaks {
    /// Unreclaimable memory, or `None` if only working sets are known. They count as other cache.
    pub unreclaimable: Option<Bytes>,
    pub needed_cache: Bytes,
    /// Cache that has not been shown to be cold.
    pub other_cache: Bytes,
}

impl Memory {
    /// Adds a summary. Cache that is being read back counts as needed only once the guard says so.
    pub(super) fn record(
        &mut self,
        usage: &MemoryUsage,
        start: Timestamp,
        end: Timestamp,
        phase: UsagePhase,
    ) {
        self.charged.record(usage.current.unwrap_or(usage.working_set), end);
        self.note_runtime(usage.runtime, end);
        let Some(split) = usage.split else {
            return self.working_set.record(usage.working_set, start, end, phase);
        };
        self.unreclaimable.record(split.unreclaimable, start, end, phase);
        if split.cache_is_cold || split.warm_cache.is_some() {
            self.cold_at = self.cold_at.max(Some(end));
        } else if phase != UsagePhase::Startup {
            self.cache.record(split.needed_cache + split.other_cache, end);
        }
        // An old working set is the only evidence of a startup, until a new one is measured.
        if phase == UsagePhase::Startup
            && self.working_set.peaks.since(end - LONGEST_WINDOW).is_none()
        {
            self.working_set.steady = <_>::default();
            self.working_set.startups.forget_before(end - LONGEST_WINDOW);
        }
    }

    /// Returns the most cache that may have been in use. Warm cache is reported again within
    /// `grace`, so one replica's cold cache does not hide another's.
    pub(crate) fn cache_since(&self, from: Timestamp, grace: Duration) -> Option<Bytes> {
        self.cache.since(self.cold_at.map_or(from, |at| from.max(at - grace)))
    }

    /// Returns the most memory that may have been unreclaimable since `from`, or in any startup.
    pub(crate) fn fatal_peak_since(&self, from: Timestamp) -> Option<Bytes> {
        self.unreclaimable.peak_since(from).max(self.working_set.peak_since(from))
    }

    /// Like [`Self::fatal_peak_since`], but ignores startups before `from`.
    pub(crate) fn recent_fatal_peak(&self, from: Timestamp) -> Option<Bytes> {
        let demands = [&self.unreclaimable, &self.working_set];
        let peaks = demands.iter().flat_map(|demand| [&demand.peaks, &demand.startups]);
        peaks.filter_map(|peaks| peaks.since(from)).max()
    }

    pub(crate) fn peaks_since(&self, from: Timestamp, grace: Duration) -> Option<MemoryPeaks> {
        let unreclaimable = self.unreclaimable.peak_since(from);
        let needed = unreclaimable.max(self.needed.since(from));
        let cached =
            unreclaimable.zip(self.cache_since(from, grace)).map(|(own, cache)| own + cache);
        let all = needed.max(cached).max(self.working_set.peak_since(from))?;
        let needed = needed.unwrap_or_default();
        let needed_cache = needed - unreclaimable.unwrap_or_default();
        Some(MemoryPeaks { unreclaimable, needed_cache, other_cache: all - needed })
    }

    pub(crate) fn runtime_since(&self, from: Timestamp) -> Runtime {
        let seen = self.runtime.filter(|seen| seen.at > from);
        seen.map_or_else(Runtime::default, |seen| Runtime {
            kind: Some(seen.kind),
            heap: seen.heap_bytes.map(Bytes),
            heap_share: seen.heap_basis_points.map(Ratio::from_basis_points),
        })
    }

    pub(super) fn restart_confidence(&mut self, at: Timestamp) {
        (self.unreclaimable.trusted_from, self.working_set.trusted_from) = (at, at);
        self.kills.forget_before(at);
        self.futile_raise_at.take_if(|then| *then < at);
    }

    pub(super) fn fill_from(&mut self, other: Self, overlap: Overlap) {
        self.needed.merge(&other.needed);
        self.cache.merge(&other.cache);
        self.charged.merge(&other.charged);
        self.kills.merge(&other.kills);
        self.cold_at = self.cold_at.max(other.cold_at);
        self.futile_raise_at = self.futile_raise_at.max(other.futile_raise_at);
        self.runtime = self.runtime.or(other.runtime);
        self.unreclaimable.fill_from(other.unreclaimable, overlap);
        self.working_set.fill_from(other.working_set, overlap);
    }

    fn note_runtime(&mut self, Runtime { kind, heap, heap_share }: Runtime, at: Timestamp) {
        if let Some(kind) = kind.filter(|_| self.runtime.is_none_or(|seen| seen.at <= at)) {
            let (heap_bytes, heap_basis_points) =
                (heap.map(|heap| heap.0), heap_share.map(Ratio::basis_points));
            self.runtime = Some(SeenRuntime { at, kind, heap_bytes, heap_basis_points });
        }
    }
}
