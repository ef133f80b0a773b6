//! One resource's steady use over time: in detail for the recent past, by the hour for a week.

use std::time::Duration;

use headroom_model::{Amount, Timestamp};
use serde::{Deserialize, Serialize};

use super::{High, Overlap, coverage::Coverage, level::Level, ring::Ring};

type Highs<A, const SECONDS: u64, const LENGTH: usize> = Ring<Option<Level<A>>, SECONDS, LENGTH>;
type Seconds<A> = Highs<A, 5, 61>;
type Minutes<A> = Highs<A, 300, 73>;
type Hours<A> = Highs<A, 3600, 193>;

/// Usage at three resolutions. Each time slot holds the most that any replica used in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Series<A> {
    pub(crate) coverage: Coverage,
    seconds: Seconds<A>,
    minutes: Minutes<A>,
    hours: Hours<A>,
}

impl<A: Amount> Series<A> {
    /// The highs of the `span` before `now`, oldest first, in the finest slots that reach so far.
    pub(crate) fn recent(&self, span: Duration, now: Timestamp) -> Vec<A> {
        let from = now - span;
        let slots = if span <= Seconds::<A>::REACH {
            self.seconds.between(from, now)
        } else if span <= Minutes::<A>::REACH {
            self.minutes.between(from, now)
        } else {
            self.hours.between(from, now)
        };
        let mut highs = Vec::with_capacity(slots.len());
        highs.extend(slots.iter().flatten().map(|level| level.amount()));
        highs
    }

    /// Returns the highest usage in the hours that overlap `from..to`.
    pub(crate) fn high_between(&self, from: Timestamp, to: Timestamp) -> Option<A> {
        self.hours.between(from, to).iter().flatten().max().map(|level| level.amount())
    }

    /// Returns all the known usage, at the finest resolution that covers it.
    pub(super) fn timeline(&self) -> Vec<High<A>> {
        let high = |(from, to, level): (_, _, &Option<Level<A>>)| {
            Some(High { from, to, amount: level.as_ref()?.amount() })
        };
        let span = self.coverage.span();
        if span <= Seconds::<A>::REACH {
            self.seconds.timed().filter_map(high).collect()
        } else if span <= Minutes::<A>::REACH {
            self.minutes.timed().filter_map(high).collect()
        } else {
            self.hours.timed().filter_map(high).collect()
        }
    }

    pub(super) fn record(&mut self, amount: A, from: Timestamp, to: Timestamp) {
        let level = Some(Level::of(amount));
        let raise = |high: &mut Option<Level<A>>| *high = level.max(*high);
        self.seconds.update(from, to, raise);
        self.minutes.update(from, to, raise);
        self.hours.update(from, to, raise);
        self.coverage.record(from, to);
    }

    pub(super) fn fill_from(&mut self, other: Self, overlap: Overlap) {
        self.seconds.fill_from(other.seconds, overlap, Option::gt);
        self.minutes.fill_from(other.minutes, overlap, Option::gt);
        self.hours.fill_from(other.hours, overlap, Option::gt);
        self.coverage.fill_from(&other.coverage);
    }
}
