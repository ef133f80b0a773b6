//! Detects memory that is running out, as opposed to page cache that has merely filled the limit.

use std::time::{Duration, Instant};

use headroom_model::{Amount, Bytes, CROWDED, Evidence, Harm, MemorySplit, Thresholds};

use super::{
    CALM, Transition, Trend,
    cache::CacheMeter,
    stall::{Edge, StallGauge},
};
use crate::cgroup::MemoryStat;

/// A near miss ends once use is under this part of the level at which it began.
const RELEASE: f64 = 0.95;

#[derive(Clone, Copy, Debug)]
pub(crate) struct MemorySample {
    pub current: Bytes,
    pub stat: MemoryStat,
}

impl MemorySample {
    pub(crate) fn working_set(&self) -> Option<Bytes> {
        Some(self.current - self.stat.inactive_file?)
    }

    pub(crate) fn cache(&self) -> Bytes {
        self.current - self.stat.unreclaimable
    }

    /// The kernel's total of evicted pages that were read back.
    pub(crate) fn refaulted(&self) -> Bytes {
        Bytes(self.stat.refaulted_pages.saturating_mul(procfs::page_size()))
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum Proximity {
    #[default]
    Far,
    /// Seen once. A second sample keeps a passing spike from counting.
    Touched,
    Near {
        last: Instant,
    },
}

#[derive(Debug, Default)]
pub(crate) struct MemoryDetector {
    latest: Option<MemorySample>,
    growth: Trend,
    pub cache: CacheMeter,
    proximity: Proximity,
    closing_in: bool,
    stalls: StallGauge,
}

impl MemoryDetector {
    pub(crate) fn record(&mut self, sample: MemorySample, now: Instant) {
        self.growth.record(sample.stat.unreclaimable.0, now);
        self.latest = Some(sample);
    }

    pub(crate) fn latest(&self) -> Option<MemorySample> {
        self.latest
    }

    /// Splits the latest sample into unreclaimable memory, needed cache and other cache.
    pub(crate) fn split(&self) -> Option<MemorySplit> {
        let sample = self.latest?;
        let unreclaimable = sample.stat.unreclaimable;
        let needed_cache = self.cache.shortage().map_or(Bytes(0), |_| sample.cache());
        Some(MemorySplit {
            unreclaimable,
            needed_cache,
            other_cache: sample.working_set()? - unreclaimable - needed_cache,
            cache_is_cold: self.cache.has_turned_over(sample.cache()),
            warm_cache: None,
        })
    }

    /// Returns how much unreclaimable memory grows in a second.
    pub(crate) fn growth(&self) -> Bytes {
        Bytes(self.growth.per_second().unwrap_or_default())
    }

    /// Forgets what was detected under another limit.
    pub(crate) fn restart(&mut self) {
        self.proximity = Proximity::Far;
        self.forget_stalls();
    }

    pub(crate) fn forget_stalls(&mut self) {
        self.stalls = StallGauge::default();
        self.cache.restart();
    }

    pub(crate) fn near_limit(
        &mut self,
        limit: Bytes,
        thresholds: Thresholds,
        now: Instant,
    ) -> Option<Transition> {
        let unreclaimable = self.latest?.stat.unreclaimable;
        let growth = self.growth();
        let level = limit.scale(thresholds.memory_near_limit.fraction());
        let over = unreclaimable >= level && unreclaimable > Bytes(0);
        self.closing_in = !over && unreclaimable + growth >= level;
        let (next, transition) = match self.proximity {
            Proximity::Far if over => (Proximity::Touched, None),
            Proximity::Touched if over => {
                let evidence = Evidence::MemoryNearLimit { unreclaimable, growth };
                (Proximity::Near { last: now }, Some(Transition::Began(evidence)))
            }
            Proximity::Far | Proximity::Touched => (Proximity::Far, None),
            Proximity::Near { .. } if unreclaimable >= level.scale(RELEASE) => {
                (Proximity::Near { last: now }, None)
            }
            Proximity::Near { last } if now.duration_since(last) < CALM => (self.proximity, None),
            Proximity::Near { .. } => {
                (Proximity::Far, Some(Transition::Ended(Harm::MemoryNearLimit)))
            }
        };
        self.proximity = next;
        transition
    }

    pub(crate) fn pressure(
        &mut self,
        (stalled, elapsed): (Duration, Duration),
        limit: Option<Bytes>,
        thresholds: Thresholds,
    ) -> Option<Transition> {
        let sample = self.latest?;
        let (unreclaimable, cache) = (sample.stat.unreclaimable, sample.cache());
        // Streaming through files at the limit stalls on reclaim, and would at any limit. So a limit
        // that is full of cache does harm only as far as what it evicts is missed.
        let full_of_cache = limit
            .map(|limit| limit.scale(CROWDED))
            .is_some_and(|crowded| unreclaimable < crowded && sample.current >= crowded);
        let shortage = self.cache.shortage().filter(|_| full_of_cache);
        let (stalled, threshold) = if full_of_cache {
            let share = shortage.map_or(0.0, |shortage| shortage.stalled.fraction());
            (elapsed.mul_f64(share), self.cache.bearable_stall(thresholds))
        } else {
            (stalled, thresholds.memory_pressure)
        };
        Some(match self.stalls.observe(stalled, elapsed, threshold)? {
            Edge::Ended => Transition::Ended(Harm::MemoryPressure),
            Edge::Began(stalled) => Transition::Began(Evidence::MemoryPressure {
                stalled: shortage.map_or(stalled, |shortage| shortage.stalled),
                refaulted: self.cache.refaulted(),
                unreclaimable,
                cache: Some(cache),
                usage: shortage.and_then(|shortage| shortage.usage),
            }),
        })
    }

    pub(crate) fn is_near(&self) -> bool {
        !matches!(self.proximity, Proximity::Far)
    }

    pub(crate) fn is_alert(&self) -> bool {
        self.closing_in || self.stalls.is_alert() || matches!(self.proximity, Proximity::Touched)
    }
}
