//! The wall time for which usage is known, however many replicas reported it.

use std::time::Duration;

use headroom_model::Timestamp;
use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

const CAPACITY: usize = 16;
/// How many of the newest intervals are never moved, since late summaries may still fall in them.
const UNSETTLED: usize = 8;

/// How far apart adjacent summaries can seem, since they are timed on arrival.
pub(super) const JITTER: Duration = Duration::from_millis(500);

/// The disjoint intervals of time for which usage is known, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coverage(ThinVec<Interval>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Interval {
    from: Timestamp,
    to: Timestamp,
}

impl Coverage {
    /// How much of the time after `from` is known.
    pub(crate) fn since(&self, from: Timestamp) -> Duration {
        self.0.iter().map(|interval| interval.to.since(interval.from.max(from))).sum()
    }

    pub(crate) fn end(&self) -> Option<Timestamp> {
        self.0.last().map(|interval| interval.to)
    }

    /// Returns the time from the first known usage to the last, gaps included.
    pub(super) fn span(&self) -> Duration {
        self.0.first().zip(self.end()).map_or(Duration::ZERO, |(first, end)| end.since(first.from))
    }

    pub(super) fn record(&mut self, from: Timestamp, to: Timestamp) {
        let first = self.0.partition_point(|interval| interval.to + JITTER < from);
        let end = self.0.partition_point(|interval| interval.from <= to + JITTER).max(first);
        let joined = self.0.drain(first..end).fold(Interval { from, to }, |joined, interval| {
            Interval { from: joined.from.min(interval.from), to: joined.to.max(interval.to) }
        });
        self.0.reserve_exact(1);
        self.0.insert(first, joined);
        if self.0.len() > CAPACITY {
            self.close_smallest_gap();
        }
    }

    pub(crate) fn fill_from(&mut self, other: &Self) {
        for interval in &other.0 {
            self.record(interval.from, interval.to);
        }
    }

    /// Moves an interval back to meet the one before it, so the total stays true and no usage seems
    /// fresher than it is.
    fn close_smallest_gap(&mut self) {
        let gap = |index: &usize| self.0[*index].from.since(self.0[index - 1].to);
        if let Some(index) = (1..self.0.len() - UNSETTLED).min_by_key(gap) {
            let moved = self.0.remove(index);
            self.0[index - 1].to = self.0[index - 1].to + moved.to.since(moved.from);
        }
    }
}
