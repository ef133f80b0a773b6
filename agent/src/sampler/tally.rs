//! A container's usage, added up until the next summary.

use std::time::{Duration, Instant};

use headroom_model::{
    CpuHistogram, CpuUsage, MemorySplit, MemoryUsage, Millicores, Ratio, Runtime, Usage,
};

use crate::detect::{CpuInterval, MemorySample};

const HALF_A_MILLISECOND: Duration = Duration::from_micros(500);

/// A stalled time, and the whole time in which it could be measured.
#[derive(Debug, Default)]
pub(super) struct Share {
    part: Duration,
    whole: Duration,
}

impl Share {
    pub(super) fn add(&mut self, part: Option<Duration>, whole: Duration) {
        if let Some(part) = part {
            self.part = self.part.saturating_add(part);
            self.whole += whole;
        }
    }

    pub(super) fn ratio(&self) -> Option<Ratio> {
        Ratio::of(self.part.min(self.whole).as_micros() as u64, self.whole.as_micros() as u64)
    }
}

/// A share over the last whole second, for the debug port.
#[derive(Debug, Default)]
pub(super) struct LastSecond {
    gathering: Share,
    pub ratio: Option<Ratio>,
}

impl LastSecond {
    pub(super) fn add(&mut self, part: Option<Duration>, whole: Duration) {
        self.gathering.add(part, whole);
        if self.gathering.whole >= Duration::from_secs(1) {
            self.ratio = std::mem::take(&mut self.gathering).ratio();
        }
    }
}

#[derive(Debug)]
pub(super) struct Tally {
    since: Instant,
    cpu: CpuInterval,
    peak_rate: Millicores,
    /// Milliseconds per bucket, in full so that recording never allocates.
    rates: [u32; CpuHistogram::BUCKETS as usize],
    throttled: Share,
    waiting: Share,
    memory: Option<MemoryUsage>,
    memory_stalled: Share,
}

impl Tally {
    pub(super) fn new(since: Instant) -> Self {
        Self {
            since,
            cpu: CpuInterval::default(),
            peak_rate: Millicores(0),
            rates: [0; _],
            throttled: Share::default(),
            waiting: Share::default(),
            memory: None,
            memory_stalled: Share::default(),
        }
    }

    pub(super) fn span(&self, now: Instant) -> Duration {
        now.duration_since(self.since)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.cpu.used.is_zero()
    }

    pub(super) fn has_memory(&self) -> bool {
        self.memory.is_some()
    }

    pub(super) fn add_cpu(&mut self, interval: &CpuInterval) {
        let (rate, elapsed) = (interval.rate(), interval.elapsed);
        self.cpu.elapsed += elapsed;
        self.cpu.used = self.cpu.used.saturating_add(interval.used);
        self.peak_rate = self.peak_rate.max(rate);
        let bucket = &mut self.rates[usize::from(CpuHistogram::bucket_of(rate))];
        *bucket = bucket.saturating_add((elapsed + HALF_A_MILLISECOND).as_millis() as u32);
        self.throttled.add(interval.throttle.map(|throttle| throttle.stalled), elapsed);
        self.waiting.add(interval.waiting, elapsed);
    }

    pub(super) fn add_memory(&mut self, sample: &MemorySample, split: Option<MemorySplit>) {
        let Some(working_set) = sample.working_set() else { return };
        let memory = self.memory.get_or_insert_default();
        memory.working_set = memory.working_set.max(working_set);
        memory.split = memory.split.into_iter().chain(split).reduce(MemorySplit::peak);
        memory.current = Some(sample.current);
    }

    pub(super) fn add_memory_stall(&mut self, (stalled, elapsed): (Duration, Duration)) {
        self.memory_stalled.add(Some(stalled), elapsed);
    }

    /// Closes the span and starts the next. `None` if nothing could be measured.
    pub(super) fn close(&mut self, runtime: Runtime, now: Instant) -> Option<Usage> {
        let closed = std::mem::replace(self, Self::new(now));
        let cpu = (!closed.cpu.elapsed.is_zero()).then(|| CpuUsage {
            mean: closed.cpu.rate(),
            peak: closed.peak_rate,
            rates: (0..CpuHistogram::BUCKETS).zip(closed.rates).collect(),
            stalled: closed.throttled.ratio(),
            waiting: closed.waiting.ratio(),
        });
        let stalled = closed.memory_stalled.ratio();
        let memory = closed.memory.map(|memory| MemoryUsage { stalled, runtime, ..memory });
        let span = closed.span(now);
        (!span.is_zero() && (cpu.is_some() || memory.is_some())).then_some(Usage {
            span,
            cpu,
            memory,
        })
    }
}
