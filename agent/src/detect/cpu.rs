//! Detects throttling, and CPU contention: the waiting that throttling does not explain.

use std::time::Duration;

use headroom_model::{Evidence, Harm, Millicores, QuotaLevel, Ratio, Thresholds};

use super::{
    Transition,
    stall::{Edge, StallGauge, Threshold},
};
use crate::cgroup::{CpuMax, Throttling};

/// What one quota did between two samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Throttle {
    /// In wall time.
    pub stalled: Duration,
    /// Time in periods whose quota was used up. Waiting in those is no sign of contention.
    pub capped: Duration,
    periods: u32,
    throttled_periods: u32,
}

impl Throttle {
    /// Keeps only `capped`, for a container whose waiting the pod's quota explains but is not its
    /// harm.
    pub(crate) fn only_capping(self) -> Self {
        Self { capped: self.capped, ..Self::default() }
    }

    /// Returns the worse of two. Nested quotas stop the same tasks at once, so they do not add up.
    pub(crate) fn or_worse(self, other: Self) -> Self {
        let rank = |throttle: Self| (throttle.stalled, throttle.throttled_periods);
        let worse = if rank(other) > rank(self) { other } else { self };
        Self { capped: self.capped.max(other.capped), ..worse }
    }
}

/// Turns one cgroup's throttling counters into wall time.
#[derive(Debug, Default)]
pub(crate) struct QuotaMeter {
    last: Option<Throttling>,
    /// `throttled_usec` moves when a run queue is released, which can be periods after
    /// `nr_throttled` has moved, or just before it. Each waits here for the other.
    unmatched_periods: u32,
    unmatched_time: Duration,
    /// What those periods ran on top of the quota.
    unmatched_burst: Duration,
}

impl QuotaMeter {
    pub(crate) fn advance(&mut self, now: Throttling, max: Option<CpuMax>) -> Option<Throttle> {
        let last = self.last.replace(now)?;
        let rise = |now: u32, last| Some(now.wrapping_sub(last)).filter(|&rise| rise < 1 << 31);
        let periods = rise(now.nr_periods, last.nr_periods)?;
        let throttled_periods = rise(now.nr_throttled, last.nr_throttled)?;
        let time = Duration::from_micros(now.throttled_usec.checked_sub(last.throttled_usec)?);
        let max = max.unwrap_or(CpuMax::DEFAULT);
        self.unmatched_periods = self.unmatched_periods.saturating_add(throttled_periods);
        self.unmatched_time = self.unmatched_time.saturating_add(time);
        if throttled_periods > 0 {
            let burst = Duration::from_micros(now.burst_usec.saturating_sub(last.burst_usec));
            self.unmatched_burst = self.unmatched_burst.saturating_add(burst);
        }
        let capped = max.period.saturating_mul(throttled_periods);
        Some(Throttle { stalled: self.settle(max), capped, periods, throttled_periods })
    }

    /// `throttled_usec` is summed over CPUs. In a throttled period the tasks ran for the quota and
    /// any burst, and were stopped for the rest. That ratio holds however many of them there are.
    fn settle(&mut self, max: CpuMax) -> Duration {
        if self.unmatched_periods == 0 || self.unmatched_time.is_zero() {
            return Duration::ZERO;
        }
        let periods = f64::from(std::mem::take(&mut self.unmatched_periods));
        let time = std::mem::take(&mut self.unmatched_time);
        let stopped = time.as_secs_f64();
        let burst = std::mem::take(&mut self.unmatched_burst).as_secs_f64();
        let ran = periods * max.quota.unwrap_or_default().as_secs_f64() + burst;
        let wall = periods * max.period.as_secs_f64() * stopped / (stopped + ran);
        Duration::try_from_secs_f64(wall).map_or(time, |wall| wall.min(time))
    }
}

/// Takes the periods whose quota was used up out of PSI's waiting, which includes throttling.
#[derive(Debug, Default)]
pub(crate) struct WaitMeter {
    /// Samples and periods drift past each other, so what one sample leaves over serves the next.
    spare: Duration,
}

impl WaitMeter {
    pub(crate) fn advance(&mut self, pressure: Duration, throttle: Option<Throttle>) -> Duration {
        let capped = throttle.unwrap_or_default().capped;
        let explained = capped.saturating_add(self.spare);
        self.spare = explained.saturating_sub(pressure).min(capped);
        pressure.saturating_sub(explained)
    }
}

/// One container's CPU between two samples.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CpuInterval {
    pub elapsed: Duration,
    pub used: Duration,
    pub throttle: Option<Throttle>,
    /// Time spent waiting for a CPU, and not for a quota.
    pub waiting: Option<Duration>,
}

impl CpuInterval {
    pub(crate) fn rate(&self) -> Millicores {
        Millicores((self.used.div_duration_f64(self.elapsed) * 1000.0).round() as u64)
    }

    /// Adds the next interval's time, usage and periods, which the evidence is made of.
    fn extend(&mut self, next: &Self) {
        self.elapsed += next.elapsed;
        self.used = self.used.saturating_add(next.used);
        let (sum, next) =
            (self.throttle.get_or_insert_default(), next.throttle.unwrap_or_default());
        sum.periods = sum.periods.saturating_add(next.periods);
        sum.throttled_periods = sum.throttled_periods.saturating_add(next.throttled_periods);
    }
}

/// A gauge, and the usage during the run that it is judging.
#[derive(Debug, Default)]
struct EpisodeTracker {
    gauge: StallGauge,
    run: CpuInterval,
}

impl EpisodeTracker {
    fn observe(
        &mut self,
        interval: &CpuInterval,
        stalled: Duration,
        threshold: impl Into<Threshold>,
    ) -> Option<(Edge, CpuInterval)> {
        self.run.extend(interval);
        let run = self.run;
        // A run's first sample is partly from before it, and is kept only if it is all there is.
        let was_rising = self.gauge.is_rising();
        let edge = self.gauge.observe(stalled, interval.elapsed, threshold);
        if !(was_rising && self.gauge.is_rising()) {
            self.run = CpuInterval::default();
        }
        Some((edge?, run))
    }
}

#[derive(Debug, Default)]
pub(crate) struct CpuDetector {
    throttling: EpisodeTracker,
    waiting: EpisodeTracker,
}

impl CpuDetector {
    pub(crate) fn throttling(
        &mut self,
        interval: &CpuInterval,
        level: QuotaLevel,
        thresholds: Thresholds,
    ) -> Option<Transition> {
        let stalled = interval.throttle?.stalled;
        let threshold = Threshold { share: thresholds.throttled, loss: Thresholds::BRIEF_BURST };
        Some(match self.throttling.observe(interval, stalled, threshold)? {
            (Edge::Ended, _) => Transition::Ended(Harm::Throttled),
            (Edge::Began(stalled), run) => {
                let Throttle { periods, throttled_periods, .. } = run.throttle.unwrap_or_default();
                // With no period ended, the tasks were stopped throughout.
                let periods = Ratio::of(throttled_periods.into(), periods.into());
                let periods = periods.unwrap_or(Ratio::ONE);
                Transition::Began(Evidence::Throttled {
                    level,
                    periods,
                    stalled,
                    usage: run.rate(),
                })
            }
        })
    }

    pub(crate) fn pressure(
        &mut self,
        interval: &CpuInterval,
        thresholds: Thresholds,
    ) -> Option<Transition> {
        Some(match self.waiting.observe(interval, interval.waiting?, thresholds.cpu_pressure)? {
            (Edge::Ended, _) => Transition::Ended(Harm::CpuPressure),
            (Edge::Began(waiting), run) => {
                Transition::Began(Evidence::CpuPressure { waiting, usage: run.rate() })
            }
        })
    }

    pub(crate) fn is_alert(&self) -> bool {
        self.throttling.gauge.is_alert() || self.waiting.gauge.is_alert()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds stalled between readings of (throttled periods, throttled milliseconds).
    fn stalls(quota_ms: u64, readings: &[(u32, u64)]) -> Vec<u128> {
        let max = CpuMax { quota: Some(Duration::from_millis(quota_ms)), ..CpuMax::DEFAULT };
        let mut meter = QuotaMeter::default();
        let throttles = readings.iter().filter_map(|&(count, ms)| {
            let now = Throttling {
                nr_periods: count,
                nr_throttled: count,
                throttled_usec: ms * 1000,
                burst_usec: 0,
            };
            meter.advance(now, Some(max))
        });
        throttles.map(|throttle| (throttle.stalled.as_micros() + 500) / 1000).collect()
    }

    #[test]
    fn time_summed_over_cpus_becomes_wall_time() {
        assert_eq!(stalls(20, &[(0, 0), (1, 80)]), [80], "one thread");
        assert_eq!(stalls(900, &[(0, 0), (1, 100)]), [10], "ten threads on nine cores");
        assert_eq!(stalls(100, &[(0, 0), (1, 700)]), [88], "eight threads on one core");
    }

    #[test]
    fn a_burst_is_time_in_which_it_ran() {
        // Four threads use up a quota and a burst of 100 ms each in 50 ms, and wait for as long.
        let max = Some(CpuMax { quota: Some(Duration::from_millis(100)), ..CpuMax::DEFAULT });
        let unthrottled = Throttling { nr_periods: 1, burst_usec: 70_000, ..Throttling::default() };
        let throttled = Throttling {
            nr_periods: 3,
            nr_throttled: 1,
            throttled_usec: 200_000,
            burst_usec: 170_000,
        };
        let mut meter = QuotaMeter::default();
        let stalls = [Throttling::default(), unthrottled, throttled].map(|reading| {
            meter.advance(reading, max).map(|throttle| throttle.stalled.as_millis())
        });
        assert_eq!(stalls, [None, Some(0), Some(50)]);
    }

    #[test]
    fn time_credited_after_its_periods_is_not_lost() {
        assert_eq!(stalls(1, &[(0, 0), (1, 0), (3, 0), (4, 396)]), [0, 0, 396]);
    }

    #[test]
    fn counts_may_wrap_but_a_fall_is_a_new_baseline() {
        assert_eq!(stalls(20, &[(u32::MAX, 0), (0, 80)]), [80]);
        assert_eq!(stalls(20, &[(500, 40_000), (2, 160), (3, 240)]), [80]);
    }
}
