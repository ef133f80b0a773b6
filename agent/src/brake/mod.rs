//! Holds a container under `memory.high` while the controller raises its limit.

mod lever;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use headroom_model::{Amount, Bytes, CROWDED, Evidence, Harm, Thresholds, brake};
pub use lever::{Lever, LeverError};

use crate::{
    cgroup::high::High,
    detect::{CALM, MemoryDetector, MemorySample, TICK, Verdict},
};

/// A liveness probe with Kubernetes' defaults kills 20 s after its first failure.
const DEADLINE: Duration = Duration::from_secs(15);
/// How long it stays off after letting go, unless the limit changes.
const REST: Duration = Duration::from_mins(10);
/// Shares of the level. A hold begins at the first and ends below the second; the kernel starts
/// to impose sleeps at the third.
const REACHED: f64 = 0.98;
const LEFT: f64 = 0.93;
const OVERSHOT: f64 = 1.0125;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrakeState {
    Off,
    Armed,
    Holding,
    /// It let go, and stays off for a while.
    Resting,
    /// Someone else has set `memory.high`.
    Foreign,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Permit {
    pub reach: Bytes,
    pub until: Instant,
}

/// One container's. Dropping it lets go, so a sampler that stops or panics leaves nothing set.
#[derive(Debug)]
pub(crate) struct Brake {
    pub permit: Option<Permit>,
    dir: Arc<Path>,
    lever: Arc<Lever>,
    limit: Option<Bytes>,
    found: Option<High>,
    wanted: Option<Bytes>,
    ordered: Option<Instant>,
    holding: bool,
    /// When the container was first and last seen slowed, with no calm between.
    slowed: Option<(Instant, Instant)>,
    rests_until: Option<Instant>,
}

impl Brake {
    pub(crate) fn new(dir: &Path, lever: Arc<Lever>) -> Self {
        Self {
            permit: None,
            dir: dir.into(),
            lever,
            limit: None,
            found: None,
            wanted: None,
            ordered: None,
            holding: false,
            slowed: None,
            rests_until: None,
        }
    }

    pub(crate) fn observe(&mut self, found: Option<High>) {
        if std::mem::replace(&mut self.found, found) != found {
            self.ordered = None;
        }
    }

    /// Brings `memory.high` to what it should be under this limit. That is also how it is armed
    /// again after systemd resets it, and how a predecessor's value is swept away.
    pub(crate) fn steer(&mut self, limit: Option<Bytes>, now: Instant) -> Option<Verdict> {
        if std::mem::replace(&mut self.limit, limit) != limit {
            (self.holding, self.slowed, self.rests_until) = (false, None, None);
        }
        if self.slowed.is_some_and(|(since, last)| last.duration_since(since) >= DEADLINE) {
            self.rest("no larger limit came in time", now);
        }
        self.rests_until.take_if(|until| *until <= now);
        self.permit.take_if(|permit| permit.until <= now);

        let wanted = self.level_allowed();
        if std::mem::replace(&mut self.wanted, wanted) != wanted {
            self.ordered = None;
        }
        let is_wrong =
            self.found.is_some_and(|found| ![High::Foreign, High::at(wanted)].contains(&found));
        if is_wrong && self.ordered.is_none_or(|at| now.duration_since(at) >= TICK) {
            self.ordered = Some(now);
            self.lever.set(&self.dir, wanted);
        }
        if self.level().is_some() { None } else { self.end_hold() }
    }

    fn level_allowed(&self) -> Option<Bytes> {
        let (limit, reach) = (self.limit?, self.permit?.reach);
        // The kernel rounds a limit down to a page, which is no room to rise in.
        let can_rise = limit + Bytes::mib(1) <= reach;
        Some(brake::level(limit))
            .filter(|&level| can_rise && self.rests_until.is_none() && level > Bytes(0))
    }

    /// Where it is armed, once the kernel shows that.
    pub(crate) fn level(&self) -> Option<Bytes> {
        self.wanted.filter(|&level| self.found == Some(High::Ours(level)))
    }

    /// Whether only `memory.stat` can tell what is going on.
    pub(crate) fn is_touched(&self, current: Bytes) -> bool {
        self.holding || self.level().is_some_and(|level| current >= level.scale(REACHED))
    }

    /// Page cache fills up to the level all the time. Only what cannot be reclaimed is held.
    pub(crate) fn judge(
        &mut self,
        memory: &MemoryDetector,
        stall: Option<(Duration, Duration)>,
        now: Instant,
    ) -> Option<Verdict> {
        let (MemorySample { current, stat }, growth) = (memory.latest()?, memory.growth());
        let is_mostly_stalled = stall.is_some_and(|(stalled, elapsed)| stalled > elapsed / 2);
        let (level, unreclaimable) = (self.level()?, stat.unreclaimable);
        let held = unreclaimable >= level.scale(if self.holding { LEFT } else { REACHED });
        // Dirty or locked pages are slowed too, and the deadline is theirs as well.
        if held || current >= level.scale(if is_mostly_stalled { REACHED } else { OVERSHOT }) {
            let goes_on = self.slowed.filter(|&(_, last)| now.duration_since(last) < CALM);
            self.slowed = Some((goes_on.map_or(now, |(since, _)| since), now));
        }
        if !held {
            return self.end_hold();
        }
        let began = !std::mem::replace(&mut self.holding, true);
        began.then_some(Verdict::Began(Evidence::MemoryHeld { unreclaimable, growth }))
    }

    /// Judges memory pressure while armed, leaving out what is the brake's own doing. If it is
    /// squeezing page cache that the limit has room for, it lets go instead.
    pub(crate) fn pressure(
        &mut self,
        memory: &mut MemoryDetector,
        (stalled, elapsed): (Duration, Duration),
        thresholds: Thresholds,
        now: Instant,
    ) -> Option<Verdict> {
        let (level, MemorySample { current, stat }) = (self.level()?, memory.latest()?);
        let stalled = if self.holding { Duration::ZERO } else { stalled };
        let verdict = memory.pressure((stalled, elapsed), Some(level), thresholds)?;
        let squeezes = current >= level.scale(LEFT) && stat.unreclaimable < level.scale(CROWDED);
        if squeezes && matches!(verdict, Verdict::Began(_)) {
            self.rest("it was squeezing page cache that is in use", now);
            memory.forget_stalls();
            return None;
        }
        Some(verdict)
    }

    fn rest(&mut self, cause: &str, now: Instant) {
        tracing::warn!(cgroup = %self.dir.display(), cause, "the brake lets go, for {REST:?} or until the limit changes");
        (self.slowed, self.rests_until) = (None, Some(now + REST));
    }

    fn end_hold(&mut self) -> Option<Verdict> {
        std::mem::take(&mut self.holding).then_some(Verdict::Ended(Harm::MemoryHeld))
    }

    pub(crate) fn state(&self) -> BrakeState {
        match self.level() {
            Some(_) if self.holding => BrakeState::Holding,
            Some(_) => BrakeState::Armed,
            None if self.found == Some(High::Foreign) => BrakeState::Foreign,
            None if self.rests_until.is_some() => BrakeState::Resting,
            None => BrakeState::Off,
        }
    }
}

impl BrakeState {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Armed => "armed",
            Self::Holding => "holding",
            Self::Resting => "resting",
            Self::Foreign => "foreign",
        }
    }
}

impl Drop for Brake {
    fn drop(&mut self) {
        self.lever.set(&self.dir, None);
    }
}
