//! A container's last minute before harm, second by second.

use std::{fmt, iter, sync::Arc};

use crate::{Bytes, Millicores, Ratio};

const COLUMNS: usize = 6;

/// One second. What could not be measured is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub cpu: Option<Millicores>,
    /// The share of the second for which a quota stopped the container.
    pub throttled: Option<Ratio>,
    /// The share in which it waited for a CPU, apart from throttling.
    pub waiting: Option<Ratio>,
    /// The highest unreclaimable memory.
    pub unreclaimable: Option<Bytes>,
    /// The highest `memory.current`, page cache and all.
    pub current: Option<Bytes>,
    /// The share in which it stalled on memory.
    pub stalled: Option<Ratio>,
}

impl Sample {
    /// Each value plus one, so that zero is "not measured". Memory is in KiB.
    fn to_row(self) -> [u32; COLUMNS] {
        let share = |ratio: Option<Ratio>| ratio.map(|ratio| ratio.basis_points().into());
        let kib = |bytes: Option<Bytes>| bytes.map(|bytes| bytes.0.div_ceil(1024));
        let values = [
            self.cpu.map(|cpu| cpu.0),
            share(self.throttled),
            share(self.waiting),
            kib(self.unreclaimable),
            kib(self.current),
            share(self.stalled),
        ];
        values.map(|value| value.map_or(0, |value| value.min((u32::MAX - 1).into()) as u32 + 1))
    }

    fn from_row(row: [u32; COLUMNS]) -> Self {
        let [cpu, throttled, waiting, unreclaimable, current, stalled] =
            row.map(|value| value.checked_sub(1));
        let bytes = |kib: u32| Bytes(u64::from(kib) << 10);
        Self {
            cpu: cpu.map(|cpu| Millicores(cpu.into())),
            throttled: throttled.map(Ratio::from_basis_points),
            waiting: waiting.map(Ratio::from_basis_points),
            unreclaimable: unreclaimable.map(bytes),
            current: current.map(bytes),
            stalled: stalled.map(Ratio::from_basis_points),
        }
    }
}

/// Up to [`Self::MOST`] seconds in a row, oldest first.
///
/// They are kept as differences from the second before, in about 500 bytes and at most 1,800. Those
/// numbers are part of the feed and their bytes are stored, so neither ever changes.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Samples(Arc<[u8]>);

impl Samples {
    pub const MOST: usize = 60;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_vec(&self) -> Vec<Sample> {
        let (differences, mut row) = (self.differences(), [0_u32; COLUMNS]);
        let rows = differences.as_chunks::<COLUMNS>().0.iter().map(|differences| {
            for (value, &difference) in row.iter_mut().zip(differences) {
                *value = value.wrapping_add_signed(difference);
            }
            Sample::from_row(row)
        });
        rows.collect()
    }

    pub fn differences(&self) -> Vec<i32> {
        let mut rest = &*self.0;
        let next = || {
            let (difference, after) = postcard::take_from_bytes(rest).ok()?;
            rest = after;
            Some(difference)
        };
        iter::from_fn(next).collect()
    }

    /// Returns `None` unless they are whole seconds, and few enough.
    pub fn from_differences(differences: &[i32]) -> Option<Self> {
        let (rows, rest) = differences.as_chunks::<COLUMNS>();
        // Encoding fails only for a sequence of unknown length.
        let append = |bytes, row| postcard::to_extend(row, bytes).unwrap_or_default();
        (rest.is_empty() && rows.len() <= Self::MOST)
            .then(|| Self(rows.iter().fold(Vec::new(), append).into()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::from_differences(&Self(bytes.into()).differences()).filter(|read| *read.0 == *bytes)
    }
}

/// Keeps the last [`Samples::MOST`].
impl FromIterator<Sample> for Samples {
    fn from_iter<I: IntoIterator<Item = Sample>>(samples: I) -> Self {
        let rows: Vec<_> = samples.into_iter().map(Sample::to_row).collect();
        let rows = rows[rows.len().saturating_sub(Self::MOST)..].as_flattened();
        let before = [0; COLUMNS].iter().chain(rows);
        let difference = |(now, before): (&u32, &u32)| now.wrapping_sub(*before).cast_signed();
        let differences: Vec<_> = rows.iter().zip(before).map(difference).collect();
        Self::from_differences(&differences).unwrap_or_default()
    }
}

impl fmt::Debug for Samples {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Samples").field(&self.to_vec()).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_last_minute_reads_back_the_same_within_its_bound(
            rows in prop::collection::vec(any::<[u32; COLUMNS]>(), 0..90),
        ) {
            let given: Vec<_> = rows.into_iter().map(Sample::from_row).collect();
            let samples: Samples = given.iter().copied().collect();
            prop_assert_eq!(samples.to_vec(), &given[given.len().saturating_sub(60)..]);
            prop_assert!(samples.as_bytes().len() <= 1800);
            prop_assert_eq!(Samples::from_bytes(samples.as_bytes()), Some(samples));
        }
    }

    #[test]
    fn zero_is_not_missing_and_a_broken_second_is_refused() {
        let idle = Sample { cpu: Some(Millicores(0)), ..Sample::default() };
        let samples: Samples = [idle, Sample::default()].into_iter().collect();
        assert_eq!(samples.differences(), [1, 0, 0, 0, 0, 0, -1, 0, 0, 0, 0, 0]);
        assert_eq!(Samples::from_bytes(&samples.as_bytes()[1..]), None);
        assert_eq!(Samples::from_differences(&[0; 61 * COLUMNS]), None);
    }
}
