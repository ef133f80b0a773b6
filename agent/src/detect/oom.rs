//! Turns `memory.events` into one event for each OOM kill, however many processes it takes.

use std::time::{Duration, Instant};

use crate::cgroup::MemoryEvents;

/// How long after a kill further deaths may still be part of it.
const ECHO: Duration = Duration::from_secs(2);
/// `oom` rises before `oom_kill`, with the kernel's report to the console in between.
const CAUSE: Duration = Duration::from_secs(5);

/// Deaths with one cause.
#[derive(Clone, Copy, Debug)]
struct Burst {
    began: Instant,
    processes: u64,
    is_group: bool,
    is_reported: bool,
}

/// Splits `oom`, which counts the limits of a whole subtree.
#[derive(Clone, Copy, Debug, Default)]
struct Hits {
    total: u64,
    own: u64,
    below: u64,
    latest_was_below: bool,
}

/// One cgroup's OOM counters.
#[derive(Debug)]
pub(crate) struct Kills {
    last: Option<MemoryEvents>,
    limit_hit: Option<Instant>,
    hits: Hits,
    burst: Option<Burst>,
    /// Deaths that a cgroup below has reported, and that have yet to show in this one.
    claimed: Option<(u64, Instant)>,
}

impl Kills {
    /// Starts at zero, or for a cgroup that predates the agent, at whatever it has counted so far.
    pub(crate) fn new(predates_agent: bool) -> Self {
        let last = (!predates_agent).then(MemoryEvents::default);
        Self { last, limit_hit: None, hits: Hits::default(), burst: None, claimed: None }
    }

    /// Every death since the cgroup was made.
    pub(crate) fn total(&self) -> u64 {
        self.last.map_or(0, |events| events.oom_kill)
    }

    /// Gives the number of new deaths. `hit_above` is when the limit above this one was last hit.
    pub(crate) fn observe(
        &mut self,
        events: MemoryEvents,
        hit_above: Option<Instant>,
        now: Instant,
    ) -> u64 {
        let Some(last) = self.last.replace(events) else { return 0 };
        if events.oom > last.oom {
            self.limit_hit = Some(now);
        }
        let deaths = events.oom_kill.saturating_sub(last.oom_kill);
        let is_group = events.oom_group_kill > last.oom_group_kill;
        let hit = self.limit_hit.max(hit_above);
        let same = self.burst.filter(|burst| {
            let has_new_cause =
                if burst.is_group { is_group } else { !is_group && hit > Some(burst.began) };
            !burst.is_reported || (now.duration_since(burst.began) < ECHO && !has_new_cause)
        });
        self.burst = match same {
            Some(burst) => Some(Burst {
                processes: burst.processes.saturating_add(deaths),
                is_group: burst.is_group || is_group,
                ..burst
            }),
            None if deaths == 0 => self.burst,
            None => Some(Burst { began: now, processes: deaths, is_group, is_reported: false }),
        };
        self.redeem(deaths, now);
        deaths
    }

    /// Finds out whose limit was hit last, and calls `own` for this cgroup's count only if needed.
    /// Without that count, a hit is taken for its own.
    pub(crate) fn place_hits(&mut self, own: impl FnOnce() -> Option<u64>) {
        let (total, old) = (self.last.map_or(0, |events| events.oom), self.hits);
        if total == old.total && self.pending().is_none() {
            return;
        }
        self.hits = match own() {
            Some(own) => {
                let below = total.saturating_sub(own);
                let latest_was_below =
                    own <= old.own && (below > old.below || old.latest_was_below);
                Hits { total, own, below, latest_was_below }
            }
            None if total == old.total => old,
            None => Hits { total, latest_was_below: false, ..old },
        };
    }

    /// Records that a cgroup below has seen `deaths`, and will report them itself. This one's counter
    /// showed `own` new ones at the same reading.
    pub(crate) fn claim(&mut self, deaths: u64, own: u64, now: Instant) {
        if deaths == 0 {
            return;
        }
        let pending = self.burst.as_mut().filter(|burst| !burst.is_reported);
        let shown = pending.map_or(own, |burst| {
            burst.is_reported = true;
            burst.processes
        });
        self.claimed =
            Some((self.open_claims(now).saturating_add(deaths.saturating_sub(shown)), now));
    }

    fn redeem(&mut self, deaths: u64, now: Instant) {
        let claims = self.open_claims(now);
        if let Some(burst) = self.burst.as_mut().filter(|_| deaths > 0 && claims > 0) {
            burst.is_reported = true;
            self.claimed = Some((claims.saturating_sub(deaths), now));
        }
    }

    fn open_claims(&self, now: Instant) -> u64 {
        self.claimed.filter(|&(_, at)| now.duration_since(at) < ECHO).map_or(0, |(count, _)| count)
    }

    /// When the kill that has yet to be reported was first seen.
    pub(crate) fn pending(&self) -> Option<Instant> {
        self.burst.filter(|burst| !burst.is_reported).map(|burst| burst.began)
    }

    /// Marks the pending kill as reported, and gives its number of processes.
    pub(crate) fn take(&mut self) -> u32 {
        self.burst.as_mut().map_or(0, |burst| {
            burst.is_reported = true;
            u32::try_from(burst.processes).unwrap_or(u32::MAX)
        })
    }

    /// When a limit at or below this cgroup was hit, if that was recent enough to explain a kill.
    pub(crate) fn limit_hit(&self, now: Instant) -> Option<Instant> {
        self.limit_hit.filter(|&at| now.duration_since(at) < CAUSE)
    }

    /// Returns whether that limit was this cgroup's own.
    pub(crate) fn hit_own_limit(&self, now: Instant) -> bool {
        self.limit_hit(now).is_some() && !self.hits.latest_was_below
    }
}
