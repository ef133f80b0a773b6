//! Burns CPU by the process's own CPU clock, so that a rate means the same on any machine, and
//! includes whatever else the process does.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use headroom_model::Millicores;
use nix::time::{ClockId, clock_gettime};

/// Half a CFS period, so that a rate well under the quota is not throttled for coming in lumps.
const TICK: Duration = Duration::from_millis(50);
/// Work that is later than this is dropped, so that a raised limit is not met by a backlog.
const BACKLOG: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Burner {
    millicores: AtomicU64,
}

impl Burner {
    pub(crate) fn set(&self, rate: Millicores) {
        self.millicores.store(rate.0, Ordering::Relaxed);
    }

    pub(crate) fn run(&self) -> Result<()> {
        let (mut due, mut last_tick) = (cpu_time()?, Instant::now());
        loop {
            let cores = Millicores(self.millicores.load(Ordering::Relaxed)).cores();
            let (tick, used) = (Instant::now(), cpu_time()?);
            due = next_due(due, used, tick - last_tick, cores);
            last_tick = tick;
            while cpu_time()? < due && tick.elapsed() < TICK {}
            thread::sleep(TICK.saturating_sub(tick.elapsed()));
        }
    }
}

/// The CPU time that should have been used by the end of this tick.
fn next_due(due: Duration, used: Duration, elapsed: Duration, cores: f64) -> Duration {
    let slack = BACKLOG.mul_f64(cores);
    (due + elapsed.mul_f64(cores)).clamp(used.saturating_sub(slack), used + slack)
}

fn cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn time_used_beyond_the_rate_is_saved_in_the_next_tick() {
        let used = SECOND + Duration::from_millis(10);
        let due = next_due(SECOND, used, TICK, 0.5);
        assert_eq!(due.checked_sub(used), Some(Duration::from_millis(15)));
    }

    #[test]
    fn a_long_stall_leaves_only_a_short_backlog() {
        assert_eq!(next_due(SECOND, SECOND, 60 * SECOND, 0.5), SECOND + BACKLOG / 2);
    }
}
