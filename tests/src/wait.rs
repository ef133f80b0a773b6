//! Waiting for outcomes.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

/// Enough for any single step on an emulated node that shares its cores with a compiler.
const PATIENCE: Duration = Duration::from_mins(5);
const PAUSE: Duration = Duration::from_secs(1);

/// Tries until `attempt` succeeds. If it never does, its last error says what was seen instead.
pub fn until<T>(outcome: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let result = attempt();
        if result.is_ok() || Instant::now() >= deadline {
            return result.with_context(|| format!("gave up waiting for {outcome}"));
        }
        thread::sleep(PAUSE);
    }
}
