//! Waits for outcomes.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use tokio::time::{sleep, timeout};

/// Enough for any single step of a test that has no node.
pub const PATIENCE: Duration = Duration::from_mins(3);
/// Enough for any single step on an emulated node that shares its cores with a compiler.
const PATIENCE_WITH_A_NODE: Duration = Duration::from_mins(5);

/// What a check returns: a `bool`, or an `Option` of what it looks for.
pub trait Outcome {
    type Found;
    fn found(self) -> Option<Self::Found>;
}

impl Outcome for bool {
    type Found = ();
    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Found = T;
    fn found(self) -> Self {
        self
    }
}

/// Awaits a future, and panics if it takes too long.
pub async fn soon<T>(outcome: impl Future<Output = T>) -> T {
    within(PATIENCE, "an outcome", outcome).await
}

pub async fn within<T>(patience: Duration, what: &str, outcome: impl Future<Output = T>) -> T {
    timeout(patience, outcome).await.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

/// Repeats `check` until it passes. It slows down, since dozens of tests share one API server.
pub async fn eventually<O: Outcome>(what: &str, mut check: impl AsyncFnMut() -> O) -> O::Found {
    let mut pause = Duration::from_millis(10);
    let found = async {
        loop {
            if let Some(found) = check().await.found() {
                return found;
            }
            sleep(pause).await;
            pause = pause.mul_f64(1.5).min(Duration::from_millis(500));
        }
    };
    within(PATIENCE, what, found).await
}

/// Blocks until `attempt` succeeds. If it never does, its last error says what was seen instead.
pub fn until<T>(outcome: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE_WITH_A_NODE;
    loop {
        let result = attempt();
        if result.is_ok() || Instant::now() >= deadline {
            return result.with_context(|| format!("gave up waiting for {outcome}"));
        }
        thread::sleep(Duration::from_secs(1));
    }
}

/// Blocks until `check` returns true.
pub fn until_true(outcome: &str, mut check: impl FnMut() -> Result<bool>) -> Result<()> {
    until(outcome, || check()?.found().context("it has not happened"))
}

/// Runs `work` on a thread for each item, and waits for all of them.
pub fn in_parallel<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| anyhow!("it panicked"))?)
            .collect()
    })
}
