//! Holds a container under `memory.high` while the controller raises its limit.

mod lever;
pub(crate) mod watchdog;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use headroom_model::{
    Amount, Bytes, CROWDED, ContainerId, Enforced, Evidence, Harm, Limit, Thresholds,
    brake::{self, BrakePermit, Grant},
};
pub use lever::{Lever, LeverError};

use crate::{
    cgroup::high::High,
    detect::{CALM, MemoryDetector, MemorySample, TICK, Verdict},
};

/// How long it waits for one raise.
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

/// A pod's, shared by its containers.
#[derive(Clone, Debug)]
pub(crate) struct Permit {
    pub terms: Arc<BrakePermit>,
    pub until: Instant,
}

/// One container's. Dropping it lets go, so a sampler that stops or panics leaves nothing set.
#[derive(Debug)]
pub(crate) struct Brake {
    pub permit: Option<Permit>,
    container: ContainerId,
    dir: Arc<Path>,
    lever: Arc<Lever>,
    limit: Option<Bytes>,
    limit_changed: Option<Instant>,
    found: Option<High>,
    wanted: Option<Bytes>,
    ordered: Option<Instant>,
    holding: bool,
    /// When the container was first and last seen slowed, with no calm between.
    slowed: Option<(Instant, Instant)>,
    rests_until: Option<Instant>,
}

impl Brake {
    pub(crate) fn new(container: ContainerId, dir: &Path, lever: Arc<Lever>) -> Self {
        Self {
            permit: None,
            container,
            dir: dir.into(),
            lever,
            limit: None,
            limit_changed: None,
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
    pub(crate) fn steer(&mut self, limits: Enforced, now: Instant) -> Option<Verdict> {
        let limit = limits.tightest();
        if std::mem::replace(&mut self.limit, limit) != limit {
            (self.holding, self.limit_changed, self.rests_until) = (false, Some(now), None);
        }
        self.permit.take_if(|permit| permit.until <= now);
        let own_limit = limits.container.memory.and_then(Limit::amount);
        let grant = self.permit.as_ref().and_then(|it| it.terms.grant(&self.container, own_limit));
        let reach = grant.map(|grant| grant.reach);
        if let Some(cause) = self.overdue(grant, now) {
            self.rest(cause, now);
        }
        self.rests_until.take_if(|until| *until <= now);

        let wanted = reach.and_then(|reach| self.level_allowed(reach));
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

    /// Why a hold must end, if it must. A raise renews the deadline, but not a probe's patience.
    fn overdue(&self, grant: Option<&Grant>, now: Instant) -> Option<&'static str> {
        let (since, last) = self.slowed.filter(|&(_, last)| now.duration_since(last) < CALM)?;
        let under_this_limit = self.limit_changed.map_or(since, |at| at.max(since));
        if last.duration_since(under_this_limit) >= DEADLINE {
            return Some("no larger limit came in time");
        }
        (last.duration_since(since) >= grant?.longest_hold?)
            .then_some("a probe would soon have the container killed")
    }

    fn level_allowed(&self, reach: Bytes) -> Option<Bytes> {
        let limit = self.limit?;
        // The kernel rounds a limit down to a page, which is no room to rise in.
        let can_rise = limit + Bytes::mib(1) <= reach;
        Some(brake::level(limit))
            .filter(|&level| can_rise && self.rests_until.is_none() && level > Bytes(0))
    }

    /// Where it is armed, once the kernel shows that.
    pub(crate) fn level(&self) -> Option<Bytes> {
        self.wanted.filter(|&level| self.found == Some(High::Ours(level)))
    }

    pub(crate) fn is_foreign(&self) -> bool {
        self.found == Some(High::Foreign)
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
            None if self.is_foreign() => BrakeState::Foreign,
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
