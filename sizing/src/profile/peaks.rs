//! The highest value since any point in time, in a few dozen bytes.

use headroom_model::{Amount, Timestamp};
use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

use super::{LONGEST_WINDOW, level::Level};

const CAPACITY: usize = 8;

/// The peaks that no later value has reached, oldest and highest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Peaks<A>(ThinVec<(Timestamp, Level<A>)>);

impl<A: Amount> Peaks<A> {
    /// Returns the highest value after `from`. The result may be too high, but never too low.
    pub(crate) fn since(&self, from: Timestamp) -> Option<A> {
        self.0.iter().find(|&&(at, _)| at > from).map(|(_, level)| level.amount())
    }

    pub(super) fn record(&mut self, amount: A, at: Timestamp) {
        let level = Level::of(amount);
        if self.0.iter().any(|&(then, peak)| then >= at && peak >= level) {
            return;
        }
        self.0
            .retain(|&(then, peak)| then > at || (peak > level && at.since(then) < LONGEST_WINDOW));
        self.0.reserve_exact(1);
        self.0.insert(self.0.partition_point(|&(then, _)| then < at), (at, level));
        if self.0.len() > CAPACITY {
            self.join_closest();
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for &(at, level) in &other.0 {
            self.record(level.amount(), at);
        }
    }

    pub(super) fn forget_before(&mut self, from: Timestamp) {
        self.0.retain(|&(at, _)| at >= from);
    }

    /// Merges the two adjacent peaks for which the overstatement, times its duration, is least.
    fn join_closest(&mut self) {
        let error = |index: &usize| {
            let [(early, high), (late, low)] = [self.0[index - 1], self.0[*index]];
            u128::from((high.amount() - low.amount()).get()) * late.since(early).as_millis()
        };
        if let Some(index) = (1..self.0.len()).min_by_key(error) {
            self.0[index - 1].0 = self.0.remove(index).0;
        }
    }
}

#[cfg(test)]
mod tests {
    use headroom_model::Millicores;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_peak_is_never_understated(
            samples in prop::collection::vec((1..1000_u64, 0..50_u64), 1..200),
            from in 0..1000_u64,
        ) {
            // A falling trend keeps many peaks alive at once.
            let samples = samples.iter().map(|&(at, noise)| (at, Millicores(1000 - at + noise)));
            let mut peaks = Peaks::default();
            for (at, amount) in samples.clone() {
                peaks.record(amount, Timestamp::from_unix_seconds(at));
            }
            let highest = samples.filter(|&(at, _)| at > from).map(|(_, amount)| amount).max();
            prop_assert!(peaks.since(Timestamp::from_unix_seconds(from)) >= highest);
            prop_assert!(peaks.0.len() <= CAPACITY);
        }
    }
}
