//! The distribution of sub-second CPU demand, which is what a CPU quota acts on.

use std::time::Duration;

use headroom_model::{CpuHistogram, Millicores, Ratio, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Overlap, ring::Ring};

const BUCKETS_KEPT: usize = 16;

type Minutes = Ring<Tail, 120, 2>;
type Hours = Ring<Tail, 7200, 2>;
type Days = Ring<Tail, 172_800, 5>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rates {
    minutes: Minutes,
    hours: Hours,
    days: Days,
}

impl Rates {
    /// The rate that demand passed for at most `share` of the time, in every slot of the `span`
    /// before `now`. Slots are judged apart so that quiet days do not dilute a busy one.
    pub(crate) fn exceeded_for(
        &self,
        share: Ratio,
        span: Duration,
        now: Timestamp,
    ) -> Option<Millicores> {
        self.slots(span, now).iter().filter_map(|tail| tail.exceeded_for(share)).max()
    }

    /// The share of the `span` before `now` in which this limit would have been reached. Work that
    /// was done faster would have taken longer, and all that time at the limit.
    pub(crate) fn throttled_at(
        &self,
        limit: Millicores,
        span: Duration,
        now: Timestamp,
    ) -> Option<Ratio> {
        let (mut capped, mut all) = (0.0, 0.0);
        for &Bucket(bucket, millis) in self.slots(span, now).iter().flat_map(|tail| &tail.0) {
            let excess = CpuHistogram::upper_edge(bucket).cores() / limit.cores();
            capped += if excess > 1.0 { f64::from(millis) * excess } else { 0.0 };
            all += f64::from(millis);
        }
        Ratio::of(capped as u64, all as u64)
    }

    fn slots(&self, span: Duration, now: Timestamp) -> &[Tail] {
        if span <= Minutes::REACH {
            self.minutes.between(now - span, now)
        } else if span <= Hours::REACH {
            self.hours.between(now - span, now)
        } else {
            self.days.between(now - span, now)
        }
    }

    pub(super) fn record(&mut self, rates: &CpuHistogram, at: Timestamp) {
        if rates.is_empty() {
            return;
        }
        let slots = [self.minutes.slot(at), self.hours.slot(at), self.days.slot(at)];
        for tail in slots.into_iter().flatten() {
            for (bucket, millis) in rates.buckets() {
                tail.add(bucket, millis as f32);
            }
        }
    }

    pub(super) fn fill_from(&mut self, other: Self, overlap: Overlap) {
        let is_longer = |one: &Tail, other: &Tail| one.millis() > other.millis();
        self.minutes.fill_from(other.minutes, overlap, is_longer);
        self.hours.fill_from(other.hours, overlap, is_longer);
        self.days.fill_from(other.days, overlap, is_longer);
    }
}

/// A histogram of few buckets, finest at the top, and highest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tail(Vec<Bucket>);

/// A bucket's number and its milliseconds, in five bytes and not eight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[repr(C, packed)]
struct Bucket(u8, f32);

impl Tail {
    fn millis(&self) -> f64 {
        self.0.iter().map(|&Bucket(_, millis)| f64::from(millis)).sum()
    }

    fn exceeded_for(&self, share: Ratio) -> Option<Millicores> {
        let mut allowed = self.millis() * share.fraction();
        let reached = self.0.iter().find(|&&Bucket(_, millis)| {
            allowed -= f64::from(millis);
            allowed < 0.0
        });
        reached.or(self.0.last()).map(|&Bucket(bucket, _)| CpuHistogram::upper_edge(bucket))
    }

    fn add(&mut self, bucket: u8, millis: f32) {
        match self.0.binary_search_by(|Bucket(other, _)| bucket.cmp(other)) {
            Ok(index) => self.0[index].1 += millis,
            Err(index) => {
                self.0.reserve_exact(1);
                self.0.insert(index, Bucket(bucket, millis));
            }
        }
        if self.0.len() > BUCKETS_KEPT {
            self.fold_one_upwards();
        }
    }

    /// Merges a bucket into the one above it, which can only overstate demand. It picks the bucket
    /// with the least error: close to its neighbour, and with little time compared to those above.
    fn fold_one_upwards(&mut self) {
        let mut above = 0.0;
        let errors = self.0.windows(2).map(|pair| {
            above += pair[0].1;
            f32::from(pair[0].0.abs_diff(pair[1].0)) * pair[1].1 / (above + pair[1].1)
        });
        if let Some((upper, _)) = errors.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)) {
            self.0[upper].1 += self.0.remove(upper + 1).1;
        }
    }
}
