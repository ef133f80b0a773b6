//! Memory that is running out, told apart from page cache that has merely filled the limit.

use std::time::{Duration, Instant};

use headroom_model::{Amount, Bytes, Evidence, Harm, Thresholds};

use super::{
    CALM, Trend, Verdict,
    stall::{StallGauge, Turn},
};
use crate::cgroup::MemoryStat;

/// A near miss ends once use is under this part of the level at which it began.
const RELEASE: f64 = 0.95;
/// Per second. Even a slow disk that is thrashing reads back more than this.
const REREADING: Bytes = Bytes(64 << 10);
/// Reclaim now and then takes pages that were read ahead, and those come back in one short burst.
const READ_AHEAD: Bytes = Bytes(2 << 20);

#[derive(Clone, Copy, Debug)]
pub(crate) struct MemorySample {
    pub current: Bytes,
    pub stat: MemoryStat,
}

impl MemorySample {
    pub(crate) fn working_set(&self) -> Option<Bytes> {
        Some(self.current - self.stat.inactive_file?)
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum Nearness {
    #[default]
    Far,
    /// Seen once. A second sample keeps a passing spike from counting.
    Touched,
    Near {
        last: Instant,
    },
}

/// Pages that were evicted, and then wanted again.
#[derive(Debug, Default)]
struct Refaults {
    trend: Trend,
    total: Bytes,
    /// The total when they were last too few to matter.
    lull: Bytes,
}

impl Refaults {
    fn record(&mut self, pages: u64, now: Instant) {
        self.total = Bytes(pages.saturating_mul(procfs::page_size()));
        self.trend.record(self.total.0, now);
        if self.per_second() < REREADING {
            self.lull = self.total;
        }
    }

    fn per_second(&self) -> Bytes {
        Bytes(self.trend.per_second().unwrap_or_default())
    }

    fn is_thrashing(&self) -> bool {
        self.total - self.lull > READ_AHEAD
    }
}

#[derive(Debug, Default)]
pub(crate) struct MemoryDetector {
    latest: Option<MemorySample>,
    growth: Trend,
    refaults: Refaults,
    nearness: Nearness,
    closing_in: bool,
    stalls: StallGauge,
}

impl MemoryDetector {
    pub(crate) fn record(&mut self, sample: MemorySample, now: Instant) {
        self.growth.record(sample.stat.unreclaimable.0, now);
        self.refaults.record(sample.stat.refaulted_pages, now);
        self.latest = Some(sample);
    }

    pub(crate) fn latest(&self) -> Option<MemorySample> {
        self.latest
    }

    /// Of what cannot be reclaimed, per second.
    pub(crate) fn growth(&self) -> Bytes {
        Bytes(self.growth.per_second().unwrap_or_default())
    }

    /// Drops what was judged under another limit.
    pub(crate) fn restart(&mut self) {
        self.nearness = Nearness::Far;
        self.forget_stalls();
    }

    pub(crate) fn forget_stalls(&mut self) {
        self.stalls = StallGauge::default();
    }

    pub(crate) fn near_limit(
        &mut self,
        limit: Bytes,
        thresholds: Thresholds,
        now: Instant,
    ) -> Option<Verdict> {
        let unreclaimable = self.latest?.stat.unreclaimable;
        let growth = self.growth();
        let level = limit.scale(thresholds.memory_near_limit.fraction());
        let over = unreclaimable >= level && unreclaimable > Bytes(0);
        self.closing_in = !over && unreclaimable + growth >= level;
        let (next, verdict) = match self.nearness {
            Nearness::Far if over => (Nearness::Touched, None),
            Nearness::Touched if over => {
                let evidence = Evidence::MemoryNearLimit { unreclaimable, growth };
                (Nearness::Near { last: now }, Some(Verdict::Began(evidence)))
            }
            Nearness::Far | Nearness::Touched => (Nearness::Far, None),
            Nearness::Near { .. } if unreclaimable >= level.scale(RELEASE) => {
                (Nearness::Near { last: now }, None)
            }
            Nearness::Near { last } if now.duration_since(last) < CALM => (self.nearness, None),
            Nearness::Near { .. } => (Nearness::Far, Some(Verdict::Ended(Harm::MemoryNearLimit))),
        };
        self.nearness = next;
        verdict
    }

    pub(crate) fn pressure(
        &mut self,
        (stalled, elapsed): (Duration, Duration),
        limit: Option<Bytes>,
        thresholds: Thresholds,
    ) -> Option<Verdict> {
        let MemorySample { current, stat } = self.latest?;
        // Streaming through files at the limit stalls on reclaim, and would at any limit.
        let streaming = limit.is_some_and(|limit| {
            let cache = current - stat.unreclaimable;
            current >= limit.scale(0.8)
                && cache >= limit.scale(0.25)
                && !self.refaults.is_thrashing()
        });
        let stalled = if streaming { Duration::ZERO } else { stalled };
        Some(match self.stalls.observe(stalled, elapsed, thresholds.memory_pressure)? {
            Turn::Ended => Verdict::Ended(Harm::MemoryPressure),
            Turn::Began(stalled) => Verdict::Began(Evidence::MemoryPressure {
                stalled,
                refaulted: self.refaults.per_second(),
                unreclaimable: stat.unreclaimable,
            }),
        })
    }

    pub(crate) fn is_near(&self) -> bool {
        !matches!(self.nearness, Nearness::Far)
    }

    pub(crate) fn is_alert(&self) -> bool {
        self.closing_in || self.stalls.is_alert() || matches!(self.nearness, Nearness::Touched)
    }
}
