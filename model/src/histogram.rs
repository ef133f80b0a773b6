//! How long a container spent at each rate of CPU use.

use std::time::Duration;

use crate::{Millicores, Ratio};

/// Time spent per bucket of CPU rate. Each doubling has eight buckets, so a rate is overstated by
/// at most an eighth, and rates below `16m` are exact.
///
/// The bucket numbers are part of the feed and of checkpoints, and never change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuHistogram {
    /// Bucket and milliseconds, sorted by bucket. A container uses few of them.
    buckets: Vec<(u8, u32)>,
}

impl CpuHistogram {
    /// The number of buckets. They reach 524 cores, and the last one takes any higher rate.
    pub const BUCKETS: u8 = 136;

    pub fn bucket_of(rate: Millicores) -> u8 {
        let shift = (rate.0 | 8).ilog2() - 3;
        (u64::from(shift) * 8 + (rate.0 >> shift)).min(u64::from(Self::BUCKETS - 1)) as u8
    }

    /// The highest rate that falls in `bucket`.
    pub fn upper_edge(bucket: u8) -> Millicores {
        let bucket = u64::from(bucket.min(Self::BUCKETS - 1));
        let shift = (bucket / 8).saturating_sub(1);
        Millicores(((bucket - shift * 8 + 1) << shift) - 1)
    }

    pub fn record(&mut self, rate: Millicores, time: Duration) {
        self.add(Self::bucket_of(rate), u32::try_from(time.as_millis()).unwrap_or(u32::MAX));
    }

    pub fn add(&mut self, bucket: u8, millis: u32) {
        let bucket = bucket.min(Self::BUCKETS - 1);
        match self.buckets.binary_search_by_key(&bucket, |&(bucket, _)| bucket) {
            Ok(at) => self.buckets[at].1 = self.buckets[at].1.saturating_add(millis),
            Err(at) if millis > 0 => self.buckets.insert(at, (bucket, millis)),
            Err(_) => {}
        }
    }

    /// Each bucket in use with its milliseconds, lowest first.
    pub fn buckets(&self) -> impl ExactSizeIterator<Item = (u8, u32)> + '_ {
        self.buckets.iter().copied()
    }

    /// Returns the rate that usage stayed at or under for `share` of the time.
    pub fn quantile(&self, share: Ratio) -> Option<Millicores> {
        let total: u64 = self.buckets().map(|(_, millis)| u64::from(millis)).sum();
        let mut below = 0;
        let (bucket, _) = self.buckets().find(|&(_, millis)| {
            below += u64::from(millis);
            Ratio::of(below, total) >= Some(share)
        })?;
        Some(Self::upper_edge(bucket))
    }

    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }
}

impl FromIterator<(u8, u32)> for CpuHistogram {
    fn from_iter<I: IntoIterator<Item = (u8, u32)>>(buckets: I) -> Self {
        let mut histogram = Self::default();
        for (bucket, millis) in buckets {
            histogram.add(bucket, millis);
        }
        histogram
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_overstates_a_rate_by_at_most_an_eighth() {
        for rate in 0..524_288 {
            let edge = CpuHistogram::upper_edge(CpuHistogram::bucket_of(Millicores(rate))).0;
            assert!((rate..=rate + rate / 8).contains(&edge), "{rate} became {edge}");
        }
    }

    #[test]
    fn bucket_numbers_are_fixed() {
        let buckets = [0, 15, 16, 1000, u64::MAX].map(Millicores).map(CpuHistogram::bucket_of);
        assert_eq!(buckets, [0, 15, 16, 63, 135]);
    }

    #[test]
    fn time_adds_up_per_bucket_in_order() {
        let histogram: CpuHistogram = [(9, 100), (3, 50), (9, 20), (4, 0)].into_iter().collect();
        assert_eq!(histogram.buckets().collect::<Vec<_>>(), [(3, 50), (9, 120)]);
        assert_eq!(histogram.quantile(Ratio::percent(25)), Some(Millicores(3)));
        assert_eq!(histogram.quantile(Ratio::percent(50)), Some(Millicores(9)));
    }
}
