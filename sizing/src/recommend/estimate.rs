//! Estimates a request from usage. docs/sizing.md gives the reason for each rule.

use std::time::Duration;

use headroom_model::{Amount, Ratio, Resource, Timestamp};

use super::{History, Lifetime, Part, Rule, Step, steps::Derivation, target::Inputs};
use crate::profile::Series;

const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
const RECENT_CPU: Duration = Duration::from_hours(6);
/// A jump is measured from the mean of this many slots before it, and an hour has that many.
const JUMP_FROM_SLOTS: usize = 3;
const SLOTS_AN_HOUR: f64 = 12.0;
/// CPU use that has held for this long is a new level, not a burst.
const SUSTAINED: Duration = Duration::from_mins(15);
/// The share of a busy hour's peak that a CPU request keeps. On a full node a container gets about
/// its request, and one raise for contention asks for at most four times what it got.
const QUIET_SHARE: f64 = 0.25;
/// The percentile of hourly peaks that is a busy hour. Neither a weekend nor one spike moves it.
pub(super) const BUSY_HOUR: Ratio = Ratio::percent(95);

impl History {
    /// The span that a request mostly rests on. Too little CPU slows a container for a while, so
    /// CPU follows the last hours. Too little memory can kill it, so memory forgets slowly.
    pub(super) fn recent<A: Amount>(self) -> Duration {
        match A::RESOURCE {
            Resource::Cpu => RECENT_CPU.min(self.window),
            Resource::Memory => self.window,
        }
    }
}

pub(super) fn request<'s, A: Amount>(
    inputs: &Inputs<'_, A>,
    steps: &'s mut Vec<Step>,
) -> Derivation<'s, A> {
    let Inputs { demand, tuning, history, now, .. } = *inputs;
    let (percentile, window) = (tuning.percentile, history.window);
    let runs: Vec<A> = demand.runs.since(now - window).collect();
    if let Some(peak) = quantile(runs.clone(), percentile) {
        let rule = Rule::Runs { percentile, count: runs.len() };
        let mut request = Derivation::start(steps, Part::Request, rule, peak);
        request.add_margin(Rule::Overhead, tuning.overhead);
        return request;
    }

    let highs = |span| inputs.highs(span);
    let span = if (A::RESOURCE, history.lifetime) == (Resource::Cpu, Lifetime::NextHour) {
        HOUR
    } else {
        window
    };
    let usual = quantile(highs(span), percentile).unwrap_or_default();
    let mut request = Derivation::start(steps, Part::Request, Rule::Recent { percentile }, usual);
    let latest = match A::RESOURCE {
        Resource::Cpu => highs(SUSTAINED).into_iter().min(),
        Resource::Memory => highs(HOUR).into_iter().max(),
    };
    request.at_least(Rule::Latest, latest);
    request.add_margin(Rule::Overhead, tuning.overhead);
    // Memory's swing counts in proportion to its typical hour, since its peak can be far above that.
    let whole = match A::RESOURCE {
        Resource::Cpu => request.value().get() as f64,
        Resource::Memory => mean(highs(DAY).iter().map(|high| high.get() as f64)),
    };
    let whole_percent = (inputs.bursts() / whole.max(1.0) * 100.0).min(100.0).floor();
    request.add_margin(Rule::Bursts, whole_percent / 100.0);
    request.at_least(Rule::EarlierDays, recurring(&demand.steady, window, now));
    if A::RESOURCE == Resource::Cpu {
        let floor = quantile(highs(window), BUSY_HOUR).map(|load| load.scale(QUIET_SHARE));
        request.at_least(Rule::QuietSpell, floor.min(inputs.current.request));
    }
    request
}

impl<A: Amount> Inputs<'_, A> {
    /// The highs of the latest `span`. If usage has stopped arriving, it ends at the last summary.
    fn highs(&self, span: Duration) -> Vec<A> {
        let (series, now) = (&self.demand.steady, self.now);
        let last = series.coverage.end().map_or(now, |end| end.min(now));
        series.recent(span.min(last.since(now - self.history.window)), last)
    }

    /// The policy's share of how far usage swings in an hour: the mean change between hourly peaks
    /// and, for CPU, an hour's worth of jumps above the minutes before them.
    pub(super) fn bursts(&self) -> f64 {
        let day = self.highs(DAY);
        let change = mean(day.windows(2).map(|pair| pair[0].get().abs_diff(pair[1].get()) as f64));
        let jump = |slots: &[A]| {
            let before = mean(slots[..JUMP_FROM_SLOTS].iter().map(|high| high.get() as f64));
            (slots[JUMP_FROM_SLOTS].get() as f64 - before).max(0.0)
        };
        let jumps = match A::RESOURCE {
            Resource::Cpu => mean(self.highs(RECENT_CPU).windows(JUMP_FROM_SLOTS + 1).map(jump)),
            Resource::Memory => 0.0,
        };
        self.tuning.burst_sensitivity * (change + jumps * SLOTS_AN_HOUR)
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1);
    values.sum::<f64>() / count as f64
}

/// The least value that `share` of the values do not pass.
pub(super) fn quantile<A: Amount>(mut values: Vec<A>, share: Ratio) -> Option<A> {
    let last = values.len().checked_sub(1)?;
    let rank = (values.len() * share.basis_points() as usize).div_ceil(10_000);
    Some(*values.select_nth_unstable(rank.saturating_sub(1).min(last)).1)
}

/// Returns the usage that this hour or the next reached on every earlier day of this kind, weekday
/// or weekend. A single spike is not a pattern, so the lowest of those days counts.
fn recurring<A: Amount>(series: &Series<A>, window: Duration, now: Timestamp) -> Option<A> {
    let days = (1..=7).map(|ago| DAY * ago).take_while(|&ago| ago <= window).map(|ago| now - ago);
    let high = |then: Timestamp| series.high_between(then, then + HOUR + Duration::from_millis(1));
    let alike = days.clone().filter(|&then| is_weekend(then) == is_weekend(now));
    alike.filter_map(high).min().or_else(|| days.filter_map(high).min())
}

/// Whether the day is a Saturday or Sunday in UTC. The epoch was a Thursday.
fn is_weekend(at: Timestamp) -> bool {
    (at.unix_seconds() / DAY.as_secs() + 3) % 7 >= 5
}
