//! A ring buffer of equal time slots, aligned to the epoch.

use std::time::Duration;

use headroom_model::Timestamp;
use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

use super::Overlap;

/// Up to `LENGTH` adjoining slots of `SECONDS` each. `T::default()` is a slot with no data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ring<T, const SECONDS: u64, const LENGTH: usize> {
    /// The number of `slots[0]`, counted from the epoch.
    first: u32,
    slots: ThinVec<T>,
}

impl<T: Default + PartialEq, const SECONDS: u64, const LENGTH: usize> Ring<T, SECONDS, LENGTH> {
    /// The longest span that always fits, however it is aligned with the slots.
    pub(super) const REACH: Duration = Duration::from_secs(SECONDS * (LENGTH as u64 - 1));

    /// The slot that `at` falls in, unless it is too old to keep.
    pub(super) fn slot(&mut self, at: Timestamp) -> Option<&mut T> {
        self.numbered(Self::number(at))
    }

    /// Changes every slot that is mostly inside `from..to`, and at least the one at its middle. If
    /// any overlap were enough, one spike would count twice.
    pub(super) fn update(&mut self, from: Timestamp, to: Timestamp, change: impl Fn(&mut T)) {
        let inset = Duration::from_secs(SECONDS).min(to.since(from)) / 2;
        let last = Self::number_before(to - inset);
        let first = Self::number(from + inset).max((last + 1).saturating_sub(LENGTH));
        for number in (first.min(last)..=last).rev() {
            self.numbered(number).map(&change);
        }
    }

    /// The slots that hold a part of `from..to`, oldest first.
    pub(super) fn between(&self, from: Timestamp, to: Timestamp) -> &[T] {
        let index =
            |number: usize| number.saturating_sub(self.first as usize).min(self.slots.len());
        let slots = index(Self::number(from))..index(Self::number_before(to) + 1);
        self.slots.get(slots).unwrap_or_default()
    }

    /// Each slot with its start and end, oldest first.
    pub(super) fn timed(&self) -> impl Iterator<Item = (Timestamp, Timestamp, &T)> {
        let start = |number: u64| Timestamp::from_unix_seconds(number * SECONDS);
        let numbered = (u64::from(self.first)..).zip(&self.slots);
        numbered.map(move |(number, slot)| (start(number), start(number + 1), slot))
    }

    /// Takes `other`'s slots where this ring has no data, or where the `overlap` goes to a slot
    /// that `is_greater`.
    pub(super) fn fill_from(
        &mut self,
        other: Self,
        overlap: Overlap,
        is_greater: fn(&T, &T) -> bool,
    ) {
        for (number, theirs) in (other.first as usize..).zip(other.slots) {
            if let Some(ours) = self.numbered(number)
                && (*ours == T::default()
                    || (overlap == Overlap::KeepGreater && is_greater(&theirs, ours)))
            {
                *ours = theirs;
            }
        }
    }

    fn number(at: Timestamp) -> usize {
        // Half the range, so that no sum of a number and a length overflows.
        (at.unix_seconds() / SECONDS).min(u64::from(u32::MAX / 2)) as usize
    }

    fn number_before(end: Timestamp) -> usize {
        Self::number(end - Duration::from_millis(1))
    }

    fn numbered(&mut self, number: usize) -> Option<&mut T> {
        let (first, end) = (self.first as usize, self.first as usize + self.slots.len());
        if self.slots.is_empty() || number + 1 >= end + LENGTH {
            self.slots.clear();
            self.first = number as u32;
        } else if number + LENGTH < end {
            return None;
        } else if number < first {
            self.slots.reserve_exact(first - number);
            self.slots.splice(..0, (number..first).map(|_| T::default()));
            self.first = number as u32;
        } else {
            let expired = (number + 1).saturating_sub(first + LENGTH);
            self.slots.drain(..expired);
            self.first += expired as u32;
        }
        let index = number - self.first as usize;
        if index >= self.slots.len() {
            self.slots.reserve_exact(index + 1 - self.slots.len());
            self.slots.extend((self.slots.len()..=index).map(|_| T::default()));
        }
        self.slots.get_mut(index)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_ring_holds_its_newest_slots_in_any_order_of_arrival(
            seconds in prop::collection::vec(0..300_u64, 1..60),
        ) {
            let mut ring = Ring::<u32, 10, 8>::default();
            let mut counts = BTreeMap::new();
            for &second in &seconds {
                if let Some(count) = ring.slot(Timestamp::from_unix_seconds(second)) {
                    *count += 1;
                }
                *counts.entry(second / 10).or_insert(0) += 1;
            }
            let newest = *counts.keys().max().unwrap();
            for slot in 0..30 {
                let [from, to] = [slot * 10, slot * 10 + 10].map(Timestamp::from_unix_seconds);
                let kept = counts.get(&slot).filter(|_| slot + 8 > newest);
                prop_assert_eq!(ring.between(from, to).iter().sum::<u32>(), *kept.unwrap_or(&0));
            }
            prop_assert!(ring.slots.capacity() <= 8);
        }
    }
}
