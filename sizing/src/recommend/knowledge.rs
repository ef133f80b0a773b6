//! How far the history of one resource can be trusted.

use std::time::Duration;

use headroom_model::{Amount, Ratio, Timestamp};

use super::{Collecting, History};
use crate::profile::{Coverage, Demand};

/// The usage needed for full confidence. By then each hour of the day has been seen twice.
const FULL_CONFIDENCE: Duration = Duration::from_hours(48);
const RUNS_FOR_FULL_CONFIDENCE: u32 = 10;
const RUNS_NEEDED: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Knowledge {
    pub(super) has_usage: bool,
    pub(super) progress: Collecting,
    pub(super) confidence: Ratio,
    /// Whether there is enough recent usage to lower a value.
    pub(super) may_lower: bool,
}

impl Knowledge {
    /// Returns full confidence, for a size that another recommender has worked out.
    pub(super) fn given(history: History) -> Self {
        let need = history.needed();
        let progress = Collecting { have: need, need };
        Self { has_usage: true, progress, confidence: Ratio::ONE, may_lower: true }
    }

    /// Assesses the history in `demands`. A time counts as known if any of them covers it.
    pub(super) fn of<A: Amount>(demands: &[&Demand<A>], history: History, now: Timestamp) -> Self {
        let from = now - history.window;
        let trusted_from =
            demands.iter().map(|demand| demand.trusted_from).fold(from, Timestamp::max);
        let runs =
            |from| demands.iter().map(|demand| demand.runs.since(from).count()).max().unwrap_or(0);
        if runs(from) > 0 {
            return Self::of_runs(runs(trusted_from) as u32, history);
        }
        let mut coverage = Coverage::default();
        for demand in demands {
            coverage.fill_from(&demand.steady.coverage);
        }
        let (have, need) = (coverage.since(trusted_from), history.needed());
        let is_live = coverage.end().is_some_and(|end| now.since(end) <= history.stale_after());
        // After a gap, the first few summaries say little about recent usage.
        let recent = history.recent::<A>();
        let is_representative = coverage.since(now - recent) >= need.min(recent) / 2;
        let full = history.for_full_confidence();
        Self {
            has_usage: !coverage.since(from).is_zero(),
            progress: Collecting { have, need },
            confidence: Ratio::of(have.as_millis() as u64, full.as_millis() as u64)
                .unwrap_or_default(),
            may_lower: have >= need && is_live && is_representative,
        }
    }

    /// Assesses a Job. Each run is one data point, and is never stale, since Jobs are mostly idle.
    fn of_runs(runs: u32, history: History) -> Self {
        let needed = history.minimum_points.clamp(1, RUNS_NEEDED);
        let [have, need] = [runs, needed].map(|points| history.step.saturating_mul(points));
        Self {
            has_usage: true,
            progress: Collecting { have, need },
            confidence: Ratio::of(runs.into(), RUNS_FOR_FULL_CONFIDENCE.into()).unwrap_or_default(),
            may_lower: runs >= needed,
        }
    }

    pub(super) fn collecting(self) -> Option<Collecting> {
        (self.progress.have < self.progress.need).then_some(self.progress)
    }
}

impl History {
    /// The coverage that counts as a full window, since the latest summary is always still to come.
    fn attainable(self) -> Duration {
        self.window / 10 * 9
    }

    pub(crate) fn for_full_confidence(self) -> Duration {
        FULL_CONFIDENCE.min(self.attainable()).max(self.needed())
    }

    pub(super) fn needed(self) -> Duration {
        self.step.saturating_mul(self.minimum_points).min(self.attainable())
    }

    pub(super) fn stale_after(self) -> Duration {
        self.step.saturating_mul(3).max(Duration::from_mins(5)).min(self.window / 2)
    }
}
