//! Times failovers on the fault tests' rig, for `cargo xtask bench failover`.
//!
//! It takes the number of tries, and prints the milliseconds of each case as JSON.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a rig that breaks ends the measurement")]

#[expect(dead_code, unused_imports, reason = "the other faults are the tests'")]
#[path = "../tests/faults/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rig::Rig;

/// The lease's. Tries are spread over it, since a crash just after a renewal costs the most.
const RENEWAL: Duration = Duration::from_secs(2);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let tries = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1);
    let mut cases = Vec::new();
    for signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGKILL)] {
        let (mut rig, mut times) = (Rig::start().await, Vec::new());
        for attempt in 0..tries {
            rig.settle().await;
            tokio::time::sleep(RENEWAL * attempt / tries).await;
            times.push(until_raised(&mut rig, signal).await.as_secs_f64() * 1e3);
        }
        rig.recovers().await;
        cases.push(times);
    }
    println!("{}", serde_json::json!(cases));
}

/// The pod is killed as soon as the leader has ended, so only its successor can answer.
async fn until_raised(rig: &mut Rig, signal: Option<Signal>) -> Duration {
    let (leader, times) = (rig.leader().await, rig.account().memory_limits().len());
    let began = Instant::now();
    if let Some(signal) = signal {
        rig.controllers[leader].end(signal).await;
    }
    rig.oom();
    rig.resized(times).await;
    let took = began.elapsed();
    if signal.is_some() {
        rig.restart_controller(leader).await;
    }
    took
}
