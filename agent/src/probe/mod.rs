//! Finds how much of a container's page cache is in use, by reclaiming it until some is read back.
//!
//! A [`Probe`] takes one small step in each summary interval, through the [`Reclaimer`]. It keeps
//! count of what it took, so that the detectors do not take its doing for a shortage.

mod reclaimer;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use headroom_model::{Amount, Bytes};
pub use reclaimer::Reclaimer;
use reclaimer::{Outcome, Pending};

use crate::detect::{CacheCounters, MemorySample};

/// A step is this share of the cache, within the bounds below.
const STEP: f64 = 1.0 / 16.0;
const LEAST_STEP: Bytes = Bytes::mib(1);
const MOST_STEP: Bytes = Bytes::mib(256);
/// Less cache than this is not worth a probe.
const LEAST_CACHE: Bytes = Bytes::mib(4);
/// The share of a step that may be read back for nothing, since the kernel reads ahead.
const FREE_REFAULTS: f64 = 1.0 / 8.0;
/// The intervals from the end of one probe to the next.
const REST: u32 = 60;
/// How long after a refault the kernel may still count the stall for it.
const STALL_LAG: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Probe {
    dir: Arc<Path>,
    reclaimer: Reclaimer,
    step: Option<Step>,
    rests_until: Option<Instant>,
    /// The kernel's total of refaults, as last read.
    refaulted: Option<Bytes>,
    highest: Bytes,
    /// The totals of what it has reclaimed, and of the refaults that it has caused.
    taken: Bytes,
    caused: Bytes,
    /// What it has reclaimed and the container may yet read back.
    outstanding: Bytes,
    read_back_at: Option<Instant>,
}

#[derive(Debug)]
struct Step {
    at: Instant,
    size: Bytes,
    /// The cache and the total of refaults before it.
    cache: Bytes,
    refaulted: Bytes,
    pending: Pending,
    outcome: Option<Outcome>,
}

impl Probe {
    pub(crate) fn new(dir: &Path, reclaimer: Reclaimer) -> Self {
        Self {
            dir: dir.into(),
            reclaimer,
            step: None,
            rests_until: None,
            refaulted: None,
            highest: Bytes(0),
            taken: Bytes(0),
            caused: Bytes(0),
            outstanding: Bytes(0),
            read_back_at: None,
        }
    }

    /// Takes in a reading, and counts its refaults against what the probe has taken.
    pub(crate) fn observe(&mut self, sample: &MemorySample, now: Instant) {
        if let Some(step) = self.step.as_mut().filter(|step| step.outcome.is_none()) {
            step.outcome = step.pending.get().copied();
            if let Some(Outcome::Took(took)) = step.outcome {
                self.taken += took - step.size;
                self.outstanding += took - step.size;
            }
        }
        let total = sample.refaulted();
        let ours = (total - self.refaulted.replace(total).unwrap_or(total)).min(self.outstanding);
        if ours > Bytes(0) {
            (self.caused, self.read_back_at) = (self.caused + ours, Some(now));
        }
        self.outstanding -= ours;
        self.highest = self.highest.max(sample.current);
        // Once other pages have filled the room that it made, the kernel would have evicted these.
        if self.step.as_ref().is_none_or(|step| step.outcome.is_some()) {
            self.outstanding =
                self.outstanding.min(self.highest - sample.current + self.last_step());
        }
    }

    fn last_step(&self) -> Bytes {
        self.step.as_ref().map_or(Bytes(0), |step| step.size)
    }

    /// Whether the container is reading back what the probe took, which explains its stalls.
    pub(crate) fn is_read_back(&self, now: Instant) -> bool {
        self.read_back_at.is_some_and(|at| now.duration_since(at) <= STALL_LAG)
    }

    /// Returns the kernel's totals as they would be without the probe.
    pub(crate) fn discount(&self, counters: CacheCounters) -> CacheCounters {
        let (refaulted, reclaimed) = (counters.refaulted, counters.reclaimed);
        CacheCounters {
            refaulted: refaulted - self.caused,
            reclaimed: reclaimed - self.taken,
            ..counters
        }
    }

    /// Gives up the probe under way, with no result.
    pub(crate) fn stop(&mut self) {
        self.step = None;
    }

    /// Takes the next step, if one is due. When the probe ends, it returns the cache that is in use.
    pub(crate) fn advance(
        &mut self,
        sample: &MemorySample,
        interval: Duration,
        now: Instant,
    ) -> Option<Bytes> {
        let (cache, refaulted) = (sample.cache(), sample.refaulted());
        let warm = match &self.step {
            _ if self.rests_until.is_some_and(|until| now < until) => return None,
            Some(step) if refaulted - step.refaulted > step.size.scale(FREE_REFAULTS) => {
                Some(step.cache)
            }
            Some(step) => match step.outcome.filter(|_| now.duration_since(step.at) >= interval)? {
                Outcome::Took(_) if cache >= LEAST_CACHE => return self.take_step(sample, now),
                Outcome::Took(_) | Outcome::FellShort => Some(cache),
                Outcome::Failed => None,
            },
            None if cache >= LEAST_CACHE => return self.take_step(sample, now),
            None => Some(cache),
        };
        (self.step, self.rests_until) = (None, Some(now + interval * REST));
        warm
    }

    fn take_step(&mut self, sample: &MemorySample, now: Instant) -> Option<Bytes> {
        let (cache, refaulted) = (sample.cache(), sample.refaulted());
        let size = cache.scale(STEP).clamp(LEAST_STEP, MOST_STEP).round_down_to(LEAST_STEP);
        (self.taken, self.outstanding) = (self.taken + size, self.outstanding + size);
        let pending = self.reclaimer.reclaim(&self.dir, size);
        self.step = Some(Step { at: now, size, cache, refaulted, pending, outcome: None });
        None
    }
}
