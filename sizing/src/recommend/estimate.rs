//! Estimates a request from usage. docs/sizing.md gives the reason for each rule.

use std::time::Duration;

use headroom_model::{Amount, Ratio, Resource, Timestamp};

use super::{History, Part, Rule, Step, steps::Derivation, target::Inputs};
use crate::profile::Series;

const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
const RECENT_CPU: Duration = Duration::from_hours(6);
/// CPU use that has held for this long is a new level, not a burst.
const SUSTAINED: Duration = Duration::from_mins(15);
/// The share of a busy hour's peak that a CPU request keeps. On a full node a container gets about
/// its request, and one raise for contention asks for at most four times what it got.
const QUIET_SHARE: f64 = 0.25;
/// The percentile of hourly peaks that is a busy hour. Neither a weekend nor one spike moves it.
const BUSY_HOUR: Ratio = Ratio::percent(95);

impl History {
    /// The span that the percentile is taken over. Too little CPU slows a container for a while,
    /// so CPU follows the last hours. Too little memory can kill it, so memory forgets slowly.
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

    let series = &demand.steady;
    // If usage has stopped arriving, the windows end at the last summary instead of now.
    let last = series.coverage.end().map_or(now, |end| end.min(now));
    let highs = |span: Duration| series.recent(span.min(last.since(now - window)), last);
    let usual = quantile(highs(history.recent::<A>()), percentile).unwrap_or_default();
    let mut request = Derivation::start(steps, Part::Request, Rule::Recent { percentile }, usual);
    let day = highs(DAY);
    let swing = swing(&day);
    match A::RESOURCE {
        Resource::Cpu => {
            request.at_least(Rule::TypicalHour, quantile(day, Ratio::percent(50)));
            request.at_least(Rule::Latest, highs(SUSTAINED).into_iter().min());
        }
        Resource::Memory => request.at_least(Rule::Latest, highs(HOUR).into_iter().max()),
    }
    request.add_margin(Rule::Overhead, tuning.overhead);
    let whole_percent = (tuning.burst_sensitivity * swing * 100.0).min(100.0).floor();
    request.add_margin(Rule::Bursts, whole_percent / 100.0);
    request.at_least(Rule::EarlierDays, recurring(series, window, now));
    if A::RESOURCE == Resource::Cpu {
        let floor = quantile(highs(window), BUSY_HOUR).map(|load| load.scale(QUIET_SHARE));
        request.at_least(Rule::QuietSpell, floor.min(inputs.current.request));
    }
    request
}

/// The least value that `share` of the values do not pass.
pub(super) fn quantile<A: Amount>(mut values: Vec<A>, share: Ratio) -> Option<A> {
    let last = values.len().checked_sub(1)?;
    let rank = (values.len() * share.basis_points() as usize).div_ceil(10_000);
    Some(*values.select_nth_unstable(rank.saturating_sub(1).min(last)).1)
}

/// The mean change from one high to the next, as a share of the mean high.
fn swing<A: Amount>(highs: &[A]) -> f64 {
    let change: f64 =
        highs.windows(2).map(|pair| pair[0].get().abs_diff(pair[1].get()) as f64).sum();
    let total: f64 = highs.iter().map(|high| high.get() as f64).sum();
    change / total.max(1.0)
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
