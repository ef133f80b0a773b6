//! The peak of each of a Job's latest runs.

use headroom_model::{Amount, Timestamp};
use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

use super::{High, Overlap, coverage::JITTER, level::Level};

const CAPACITY: usize = 32;

/// A Job's latest runs, oldest first. Pods that run at the same time are one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Runs<A>(ThinVec<Run<A>>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
struct Run<A> {
    from: Timestamp,
    to: Timestamp,
    peak: Level<A>,
}

impl<A: Amount> Runs<A> {
    pub(crate) fn since(&self, from: Timestamp) -> impl Iterator<Item = A> {
        self.0.iter().filter(move |run| run.to > from).map(|run| run.peak.amount())
    }

    pub(super) fn timeline(&self) -> impl Iterator<Item = High<A>> {
        self.0.iter().map(|run| High { from: run.from, to: run.to, amount: run.peak.amount() })
    }

    pub(super) fn record(&mut self, amount: A, from: Timestamp, to: Timestamp) {
        let mut joined = Run { from, to, peak: Level::of(amount) };
        for run in self.0.extract_if(.., |run| run.touches(from, to)) {
            joined.from = joined.from.min(run.from);
            joined.to = joined.to.max(run.to);
            joined.peak = joined.peak.max(run.peak);
        }
        self.insert(joined);
    }

    pub(super) fn fill_from(&mut self, other: Self, overlap: Overlap) {
        for theirs in other.0 {
            let is_known = self.0.iter().any(|ours| ours.touches(theirs.from, theirs.to));
            if !is_known || overlap == Overlap::KeepGreater {
                self.record(theirs.peak.amount(), theirs.from, theirs.to);
            }
        }
    }

    fn insert(&mut self, run: Run<A>) {
        self.0.reserve_exact(1);
        self.0.insert(self.0.partition_point(|other| other.to < run.to), run);
        self.0.drain(..self.0.len().saturating_sub(CAPACITY));
    }
}

impl<A> Run<A> {
    fn touches(&self, from: Timestamp, to: Timestamp) -> bool {
        from <= self.to + JITTER && self.from <= to + JITTER
    }
}
