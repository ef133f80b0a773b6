//! Holds a container under `memory.high` while the controller raises its limit.
//!
//! Each container has a [`Brake`], which works out a level from its limit and the controller's
//! [`Permit`]. The [`BrakeWriter`] writes that level, and [`watchdog`] clears it if the agent stops.

pub(crate) mod watchdog;
mod writer;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use headroom_model::{
    Amount, Bytes, CROWDED, ContainerId, Enforced, Evidence, Harm, Limit, Thresholds,
    brake::{self, BrakePermit, Grant},
};
pub use writer::{BrakeError, BrakeWriter};

use crate::{
    cgroup::high::High,
    detect::{CALM, MemoryDetector, MemorySample, TICK, Transition},
};

/// How long a hold waits for one raise.
const DEADLINE: Duration = Duration::from_secs(15);
/// How long the brake stays off after it gave up a hold, unless the limit changes.
const REST: Duration = Duration::from_mins(10);
/// Shares of the level. A hold begins at the first and ends below the second; the kernel starts
/// to impose sleeps at the third.
const REACHED: f64 = 0.98;
const LEFT: f64 = 0.93;
const OVERSHOT: f64 = 1.0125;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum BrakeState {
    Off,
    Armed,
    Holding,
    /// It gave up a hold, and stays off for a while.
    Resting,
    /// Someone else has set `memory.high`.
    Foreign,
}

/// The controller's permission to brake a pod's containers, and when it expires.
#[derive(Clone, Debug)]
pub(crate) struct Permit {
    pub terms: Arc<BrakePermit>,
    pub until: Instant,
}

/// One container's brake. Dropping it releases it, so a sampler that stops or panics leaves nothing
/// set.
#[derive(Debug)]
pub(crate) struct Brake {
    pub permit: Option<Permit>,
    container: ContainerId,
    dir: Arc<Path>,
    writer: Arc<BrakeWriter>,
    limit: Option<Bytes>,
    limit_changed: Option<Instant>,
    found: Option<High>,
    wanted: Option<Bytes>,
    requested: Option<Instant>,
    holding: bool,
    /// When the container was first and last seen slowed, with no calm between.
    slowed: Option<(Instant, Instant)>,
    rests_until: Option<Instant>,
}

impl Brake {
    pub(crate) fn new(container: ContainerId, dir: &Path, writer: Arc<BrakeWriter>) -> Self {
        Self {
            permit: None,
            container,
            dir: dir.into(),
            writer,
            limit: None,
            limit_changed: None,
            found: None,
            wanted: None,
            requested: None,
            holding: false,
            slowed: None,
            rests_until: None,
        }
    }

    pub(crate) fn observe(&mut self, found: Option<High>) {
        if std::mem::replace(&mut self.found, found) != found {
            self.requested = None;
        }
    }

    /// Brings `memory.high` to what it should be under this limit. That also sets it again after
    /// systemd resets it, and clears a value that an earlier agent left.
    pub(crate) fn reconcile(&mut self, limits: Enforced, now: Instant) -> Option<Transition> {
        let limit = limits.tightest();
        if std::mem::replace(&mut self.limit, limit) != limit {
            (self.holding, self.limit_changed, self.rests_until) = (false, Some(now), None);
        }
        self.permit.take_if(|permit| permit.until <= now);
        let own_limit = limits.container.memory.and_then(Limit::amount);
        let grant =
            self.permit.as_ref().and_then(|permit| permit.terms.grant(&self.container, own_limit));
        let reach = grant.map(|grant| grant.reach);
        if let Some(cause) = self.overdue(grant, now) {
            self.rest(cause, now);
        }
        self.rests_until.take_if(|until| *until <= now);

        let wanted = reach.and_then(|reach| self.level_allowed(reach));
        if std::mem::replace(&mut self.wanted, wanted) != wanted {
            self.requested = None;
        }
        let is_wrong =
            self.found.is_some_and(|found| ![High::Foreign, High::at(wanted)].contains(&found));
        if is_wrong && self.requested.is_none_or(|at| now.duration_since(at) >= TICK) {
            self.requested = Some(now);
            self.writer.set(&self.dir, wanted);
        }
        if self.level().is_some() { None } else { self.end_hold() }
    }

    /// Returns why a hold must end, if it must. A raise renews the deadline, but not a probe's
    /// timeout.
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

    /// Returns the level at which the brake is set, once the kernel shows it.
    pub(crate) fn level(&self) -> Option<Bytes> {
        self.wanted.filter(|&level| self.found == Some(High::Ours(level)))
    }

    pub(crate) fn permits_a_probe(&self) -> bool {
        self.permit.as_ref().is_some_and(|permit| permit.terms.probes.contains(&self.container))
    }

    pub(crate) fn is_foreign(&self) -> bool {
        self.found == Some(High::Foreign)
    }

    /// Returns whether usage is so near the level that `memory.stat` must be read.
    pub(crate) fn is_touched(&self, current: Bytes) -> bool {
        self.holding || self.level().is_some_and(|level| current >= level.scale(REACHED))
    }

    /// Detects the start or end of a hold. Page cache fills up to the level all the time, so only
    /// unreclaimable memory counts.
    pub(crate) fn detect_hold(
        &mut self,
        memory: &MemoryDetector,
        stall: Option<(Duration, Duration)>,
        now: Instant,
    ) -> Option<Transition> {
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
        began.then_some(Transition::Began(Evidence::MemoryHeld { unreclaimable, growth }))
    }

    /// Detects memory pressure while the brake is set, leaving out the stalls that a hold causes. If
    /// the brake squeezes page cache that the limit has room for, it is released instead.
    pub(crate) fn pressure(
        &mut self,
        memory: &mut MemoryDetector,
        (stalled, elapsed): (Duration, Duration),
        thresholds: Thresholds,
        now: Instant,
    ) -> Option<Transition> {
        let (level, MemorySample { current, stat }) = (self.level()?, memory.latest()?);
        let stalled = if self.holding { Duration::ZERO } else { stalled };
        let transition = memory.pressure((stalled, elapsed), Some(level), thresholds)?;
        let squeezes = current >= level.scale(LEFT) && stat.unreclaimable < level.scale(CROWDED);
        if squeezes && matches!(transition, Transition::Began(_)) {
            self.rest("it was squeezing page cache that is in use", now);
            memory.forget_stalls();
            return None;
        }
        Some(transition)
    }

    fn rest(&mut self, cause: &str, now: Instant) {
        tracing::warn!(cgroup = %self.dir.display(), cause, "the brake lets go, for {REST:?} or until the limit changes");
        (self.slowed, self.rests_until) = (None, Some(now + REST));
    }

    fn end_hold(&mut self) -> Option<Transition> {
        std::mem::take(&mut self.holding).then_some(Transition::Ended(Harm::MemoryHeld))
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

impl Drop for Brake {
    fn drop(&mut self) {
        self.writer.set(&self.dir, None);
    }
}
