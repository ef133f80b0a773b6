//! Raises for page cache, each of which must show that it helped before the next is made.
//!
//! A program whose hot data does not fit and one that streams through files look alike: both stall
//! on reading back what was evicted. Only more room tells them apart.

use std::time::Duration;

use headroom_model::{Amount, Bytes, CROWDED, Event, Evidence, MemorySplit, Millicores, Timestamp};

use super::is_answered;
use crate::{
    cluster::Scene,
    node::{Dated, Node},
    pod::Container,
    record::Slot,
    settings::Reaction,
    workload::Workload,
};

/// A raise that leaves no more than this of the refaults is worth another.
const LESSENED: f64 = 0.85;
/// A change of load can pass for that much, so it takes more to raise a request for a whole window.
const PROVEN: f64 = 0.5;
/// The agent takes a while to call it a shortage again after a raise, and the cache to fill.
const OVER_AFTER: Duration = Duration::from_secs(30);

/// Refaults under a limit that is full of cache.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shortage {
    limit: Bytes,
    /// Per second.
    refaulted: Bytes,
    usage: Option<Millicores>,
}

impl Shortage {
    pub(super) fn of(evidence: Evidence, limit: Option<Bytes>) -> Option<Self> {
        let Evidence::MemoryPressure { refaulted, unreclaimable, cache, usage, .. } = evidence
        else {
            return None;
        };
        let crowded = limit?.scale(CROWDED);
        // Under the limit, it is the node that evicts.
        let is_full = cache.is_none_or(|cache| unreclaimable + cache >= crowded);
        (refaulted > Bytes(0) && unreclaimable < crowded && is_full).then_some(Self {
            limit: limit?,
            refaulted,
            usage,
        })
    }

    /// A program that waits for its disk reads back as much as ever, but gets more work done.
    fn is_at_most(self, share: f64, earlier: Self) -> bool {
        let work = self.usage.zip(earlier.usage).filter(|(_, then)| then.0 > 0);
        let work = work.map_or(1.0, |(now, then)| now.cores() / then.cores());
        self.refaulted <= earlier.refaulted.scale(share * work.max(1.0))
    }
}

/// One container's raises for cache.
#[derive(Debug, Default)]
pub(crate) struct CacheTrial {
    /// What the latest raise was to relieve.
    raised_for: Option<Shortage>,
    /// The most that it held while it was short, until it is known whether more room helps.
    unproven: Option<Bytes>,
    calm: Duration,
}

impl CacheTrial {
    pub(super) fn note_raise(&mut self, shortage: Shortage) {
        (self.raised_for, self.calm) = (Some(shortage), Duration::ZERO);
        self.unproven = self.unproven.max(Some(shortage.limit));
    }

    /// Gives the memory that was needed, once a shortage is over.
    fn observe(&mut self, split: MemorySplit, span: Duration) -> Option<Bytes> {
        if split.needed_cache > Bytes(0) {
            (self.unproven, self.calm) = (self.unproven.max(Some(split.needed())), Duration::ZERO);
            return None;
        }
        self.calm = self.calm.saturating_add(span);
        self.unproven.take_if(|_| self.calm >= OVER_AFTER)
    }
}

impl Scene<'_> {
    /// Holds the first shortage under a raised limit against the one that the raise was for.
    pub(crate) fn judge_cache_raise(&mut self, index: usize, event: &Dated<Event>) -> Option<()> {
        let container = &mut self.pod.containers[index];
        let shortage = Shortage::of(event.report.evidence, container.facts.spec.memory.limit)
            .filter(|_| !is_answered::<Bytes>(container, event))?;
        let trial = container.cache.as_mut()?;
        let earlier = trial.raised_for.take_if(|earlier| earlier.limit < shortage.limit)?;
        let slot = self.workload.slot(&container.facts.name, self.node);
        let profile = self.workload.profiles.edit(slot)?;
        if shortage.is_at_most(PROVEN, earlier) {
            profile.record_needed_cache(shortage.limit, self.now);
        } else if !shortage.is_at_most(LESSENED, earlier) {
            container.cache = None;
            profile.memory.futile_raise_at = Some(self.now);
        }
        Some(())
    }

    /// Whether this is a shortage of cache that more room has been shown not to ease.
    pub(crate) fn is_futile(&self, index: usize, evidence: Evidence) -> bool {
        self.workload.is_futile(&self.pod.containers[index], self.node, evidence, self.now)
    }

    /// Decides whether the cache that a summary says was missed is needed, and amends it if not.
    pub(crate) fn weigh_cache(&mut self, index: usize, split: &mut MemorySplit, span: Duration) {
        let container = &mut self.pod.containers[index];
        let is_short = split.needed_cache > Bytes(0);
        // Without a limit there is no raise to try, and the node's free memory is all that bounds it.
        if !(is_short || container.cache.is_some()) || container.facts.spec.memory.limit.is_none() {
            return;
        }
        let slot = self.workload.slot(&container.facts.name, self.node);
        let streams = self.workload.streams(&slot, self.now);
        let guard = self.workload.settings.container(&slot.container).guard;
        let is_tried =
            self.workload.settings.mode.sizes_pods() && guard.memory_pressure == Reaction::Grow;
        let Some(profile) = self.workload.profiles.edit(slot) else { return };
        let needed = if streams {
            container.cache = None;
            if is_short {
                split.other_cache += std::mem::take(&mut split.needed_cache);
                split.cache_is_cold = true;
            }
            // So that no raise is ever put on top of one that failed.
            if is_short && container.record.raise.memory.limit.is_some() {
                profile.memory.futile_raise_at = Some(self.now);
            }
            None
        } else if is_tried {
            let needed = container.cache.get_or_insert_default().observe(*split, span);
            // A later shortage is a new one, and says nothing about the last raise.
            container.cache.take_if(|trial| trial.calm >= guard.step_back_after.max(OVER_AFTER));
            needed
        } else {
            is_short.then(|| split.needed())
        };
        if let Some(needed) = needed {
            profile.record_needed_cache(needed, self.now);
        }
    }
}

impl Workload {
    pub(crate) fn is_futile(
        &self,
        container: &Container,
        node: &Node,
        evidence: Evidence,
        now: Timestamp,
    ) -> bool {
        Shortage::of(evidence, container.facts.spec.memory.limit).is_some()
            && self.streams(&self.slot(&container.facts.name, node), now)
    }

    fn streams(&self, slot: &Slot, now: Timestamp) -> bool {
        let window = self.settings.container(&slot.container).tuning.history.window;
        let futile_at = self.profiles.get(slot).and_then(|profile| profile.memory.futile_raise_at);
        futile_at.is_some_and(|at| now.since(at) < window)
    }
}
