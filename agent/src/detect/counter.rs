//! Differences and rates of values that are read again and again.

use std::time::{Duration, Instant};

/// A count of microseconds that only rises.
#[derive(Debug, Default)]
pub(crate) struct Counter(Option<(u64, Instant)>);

impl Counter {
    /// How far it rose, and in what time. The first value, and one that fell, only set the baseline.
    pub(crate) fn advance(&mut self, usec: u64, now: Instant) -> Option<(Duration, Duration)> {
        let (before, then) = self.0.replace((usec, now))?;
        let elapsed = now.checked_duration_since(then).filter(|time| !time.is_zero())?;
        Some((Duration::from_micros(usec.checked_sub(before)?), elapsed))
    }

    pub(crate) fn total(&self) -> Option<u64> {
        self.0.map(|(usec, _)| usec)
    }

    pub(crate) fn read_at(&self) -> Option<Instant> {
        self.0.map(|(_, at)| at)
    }
}

/// How fast a value has risen over about the last second.
#[derive(Debug, Default)]
pub(crate) struct Trend {
    marks: Option<[(u64, Instant); 2]>,
    per_second: Option<u64>,
}

impl Trend {
    const STRIDE: Duration = Duration::from_millis(500);

    pub(crate) fn record(&mut self, value: u64, now: Instant) {
        let [older, newer] = self.marks.get_or_insert([(value, now); 2]);
        if now.duration_since(newer.1) >= Self::STRIDE {
            *older = std::mem::replace(newer, (value, now));
        }
        let seconds = now.duration_since(older.1).as_secs_f64();
        if seconds > 0.0 {
            self.per_second = Some((value.saturating_sub(older.0) as f64 / seconds) as u64);
        }
    }

    /// Zero when the value is flat or falling, and `None` until it has been seen twice.
    pub(crate) fn per_second(&self) -> Option<u64> {
        self.per_second
    }
}
