//! How long a failover leaves pods unguarded, in the fault tests' environment.

use std::time::{Duration, Instant};

use anyhow::Result;
use headroom_testkit::{Report, Samples, faults::TestEnv};
use nix::sys::signal::Signal::{self, SIGKILL, SIGTERM};

use crate::Options;

/// How often the Lease is renewed. Tries are spread over it, since a crash just after costs the most.
const RENEWAL: Duration = Duration::from_secs(2);

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(options: &Options) -> Result<Report> {
    let (mut report, tries) = (Report::default(), options.tries(10) as u32);
    for (signal, what, target) in [
        (None, "no failover: from an OOM kill to the raised limit", None),
        (Some(SIGTERM), "from SIGTERM to the successor's first raise", Some((3.0, "a handover"))),
        (Some(SIGKILL), "from SIGKILL to the successor's first raise", Some((18.0, "a crash"))),
    ] {
        let (mut env, mut times) = (TestEnv::start().await, Vec::new());
        for attempt in 0..tries {
            env.settle().await;
            env.until_the_standby_is_fed().await;
            tokio::time::sleep(RENEWAL * attempt / tries).await;
            times.push(until_raised(&mut env, signal).await);
        }
        env.recovers().await;
        let times = Samples::millis(times);
        report.row(what, &times);
        if let Some((seconds, event)) = target {
            let target = format!("guarding within {seconds} s after {event}");
            report.target(target, times.worst() <= seconds * 1e3, times.show(times.worst()));
        }
    }
    report.note("one pod, and a stand-in for the kubelet");
    Ok(report)
}

/// Times one raise. The pod is killed as soon as the leader has ended, so only its successor can answer.
async fn until_raised(env: &mut TestEnv, signal: Option<Signal>) -> Duration {
    let (leader, times) = (env.leader().await, env.history().memory_limits().len());
    let began = Instant::now();
    if let Some(signal) = signal {
        env.controllers[leader].end(signal).await;
    }
    env.oom();
    env.resized(times).await;
    let took = began.elapsed();
    if signal.is_some() {
        env.restart_controller(leader).await;
    }
    took
}
