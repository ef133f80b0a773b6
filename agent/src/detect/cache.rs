//! Measures whether a container needs the page cache that the kernel reclaims from it.
//!
//! Even a dire shortage stalls little: PostgreSQL, rereading its whole cache every two seconds,
//! stalled for 8% of the time.

use std::time::{Duration, Instant};

use headroom_model::{Amount, Bytes, Millicores, Ratio, Thresholds};

/// The span over which refaults are counted. Raises are judged by comparing two such rates.
const WINDOW: Duration = Duration::from_secs(5);
/// The refaults in a window that are harmless: reclaim takes pages that were read ahead, too.
const READ_AHEAD: Bytes = Bytes(1280 << 10);
/// The time constant with which past reclaim stops counting as proof that the cache is cold.
const PROOF_FADES: Duration = Duration::from_mins(5);

/// The kernel's running totals.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CacheCounters {
    pub refaulted: Bytes,
    pub reclaimed: Bytes,
    pub cpu_usec: Option<u64>,
    pub memory_stall_usec: Option<u64>,
    /// Only pages that had been active count as a memory stall when they are read back.
    pub io_stall_usec: Option<u64>,
}

/// A window in which evicted pages were read back, and tasks waited for that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortage {
    pub stalled: Ratio,
    pub usage: Option<Millicores>,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Sufficient,
    /// One window showed a shortage. It may have begun before the shortage did, and so understate it.
    Suspect,
    Short(Shortage),
}

#[derive(Debug, Default)]
pub(crate) struct CacheMeter {
    opened: Option<(CacheCounters, Instant)>,
    state: State,
    /// Whether the cache was short before a raise. A slightly smaller stall does not end a shortage.
    was_short: bool,
    /// Per second, in the latest window.
    refaulted: Bytes,
    /// How much the kernel has reclaimed lately that the container did not read back.
    spared: Bytes,
}

impl CacheMeter {
    pub(crate) fn is_due(&self, now: Instant) -> bool {
        self.opened.is_none_or(|(_, at)| now.duration_since(at) >= WINDOW)
    }

    /// The share of time that refaults may cost. It is far under the threshold for other stalls,
    /// since on a fast disk a database can read back all its cache every few seconds within that.
    pub(super) fn bearable_stall(&self, thresholds: Thresholds) -> Ratio {
        let parts = if self.was_short { 20 } else { 5 };
        Ratio::from_basis_points(thresholds.memory_pressure.basis_points() / parts)
    }

    /// Closes a window and opens the next.
    pub(crate) fn advance(&mut self, new: CacheCounters, thresholds: Thresholds, now: Instant) {
        let Some((old, then)) = self.opened.replace((new, now)) else { return };
        let elapsed = now.duration_since(then);
        let share = |old: Option<u64>, new: Option<u64>| {
            Some(Duration::from_micros(new?.checked_sub(old?)?).div_duration_f64(elapsed))
        };
        let stalled = [
            share(old.memory_stall_usec, new.memory_stall_usec),
            share(old.io_stall_usec, new.io_stall_usec),
        ];
        let stalled = stalled.into_iter().flatten().reduce(f64::max);
        let refaulted = new.refaulted - old.refaulted;
        self.refaulted = refaulted.scale(elapsed.as_secs_f64().recip());

        let is_missed = refaulted > READ_AHEAD;
        let bearable = self.bearable_stall(thresholds).fraction();
        let shortage = stalled.filter(|&share| is_missed && share > 0.0 && share >= bearable);
        let shortage = shortage.map(|stalled| Shortage {
            stalled: Ratio::from_basis_points((stalled * 1e4).round() as u32),
            usage: share(old.cpu_usec, new.cpu_usec).map(|cores| Millicores(1000).scale(cores)),
        });
        self.state = match (self.state, shortage) {
            (_, None) => State::Sufficient,
            (State::Sufficient, Some(_)) => State::Suspect,
            (State::Suspect | State::Short(_), Some(shortage)) => State::Short(shortage),
        };
        self.was_short = match self.state {
            State::Sufficient => false,
            State::Suspect => self.was_short,
            State::Short(_) => true,
        };
        // Without pressure files nothing shows that refaults are harmless.
        self.spared = if shortage.is_some() || (is_missed && stalled.is_none()) {
            Bytes(0)
        } else {
            let kept = (-elapsed.div_duration_f64(PROOF_FADES)).exp();
            self.spared.scale(kept) + (new.reclaimed - old.reclaimed)
        };
    }

    /// Drops a shortage that was measured with another amount of room.
    pub(crate) fn restart(&mut self) {
        (self.opened, self.state) = (None, State::Sufficient);
    }

    pub(crate) fn shortage(&self) -> Option<Shortage> {
        if let State::Short(shortage) = self.state { Some(shortage) } else { None }
    }

    pub(crate) fn refaulted(&self) -> Bytes {
        self.refaulted
    }

    /// Whether the kernel has lately replaced all of this much cache, at no cost to the container.
    pub(crate) fn has_turned_over(&self, cache: Bytes) -> bool {
        self.spared > cache
    }
}
