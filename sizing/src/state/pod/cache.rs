//! A container's shortage of page cache, and the raises that were made for it.

use std::time::Duration;

use headroom_model::{Amount, Bytes, CROWDED, Evidence, MemorySplit, Millicores};

/// How long refaults must stop for a shortage to be over. After a raise, the cache takes a while to
/// fill, and the agent to report a shortage again.
pub(crate) const OVER_AFTER: Duration = Duration::from_secs(30);

/// Refaults under a limit that is full of cache.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortage {
    pub(crate) limit: Bytes,
    /// The bytes read back per second.
    refaulted: Bytes,
    usage: Option<Millicores>,
}

impl Shortage {
    pub(crate) fn of(evidence: Evidence, limit: Option<Bytes>) -> Option<Self> {
        let Evidence::MemoryPressure { refaulted, unreclaimable, cache, usage, .. } = evidence
        else {
            return None;
        };
        let crowded = limit?.scale(CROWDED);
        // If the container is well under its limit, node pressure causes the evictions.
        let is_full = cache.is_none_or(|cache| unreclaimable + cache >= crowded);
        (refaulted > Bytes(0) && unreclaimable < crowded && is_full).then_some(Self {
            limit: limit?,
            refaulted,
            usage,
        })
    }

    /// Whether refaults are at most `share` of the `earlier` ones, allowing for more CPU usage. A
    /// disk-bound program reads back as much as ever, but gets more work done.
    pub(crate) fn is_at_most(self, share: f64, earlier: Self) -> bool {
        let work = self.usage.zip(earlier.usage).filter(|(_, then)| then.0 > 0);
        let work = work.map_or(1.0, |(now, then)| now.cores() / then.cores());
        self.refaulted <= earlier.refaulted.scale(share * work.max(1.0))
    }
}

/// One container's raises for cache.
#[derive(Debug, Default)]
pub(crate) struct CacheTrial {
    /// The shortage that the latest raise was meant to relieve.
    pub(crate) raised_for: Option<Shortage>,
    /// The most memory held during the shortage, until it is known whether more room helps.
    unproven: Option<Bytes>,
    pub(crate) calm: Duration,
}

impl CacheTrial {
    pub(crate) fn note_raise(&mut self, shortage: Shortage) {
        (self.raised_for, self.calm) = (Some(shortage), Duration::ZERO);
        self.unproven = self.unproven.max(Some(shortage.limit));
    }

    /// Takes in a summary. Once a shortage is over, it returns the memory that was needed.
    pub(crate) fn observe(&mut self, split: MemorySplit, span: Duration) -> Option<Bytes> {
        if split.needed_cache > Bytes(0) {
            (self.unproven, self.calm) = (self.unproven.max(Some(split.needed())), Duration::ZERO);
            return None;
        }
        self.calm = self.calm.saturating_add(span);
        self.unproven.take_if(|_| self.calm >= OVER_AFTER)
    }
}
