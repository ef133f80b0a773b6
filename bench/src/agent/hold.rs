//! How long the kernel holds a process that allocates flat out, by gap, limit and threads.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use headroom_model::{Bytes, brake};
use headroom_testkit::{Report, process::program, wait::in_parallel};

use super::cgroup::Cgroup;

/// Limits and gaps in MiB. With no gap, it is the time that the allocation itself takes.
const CASES: [(u64, &[u64]); 4] =
    [(128, &[0, 8, 16, 32]), (256, &[16, 32]), (512, &[32, 52]), (1024, &[0, 32, 103])];
const THREADS: [u8; 3] = [1, 4, 16];
/// What the node can spare for those that run side by side.
const ROOM: Bytes = Bytes::mib(2100);
/// The agent would have released the brake by then.
const LONGEST: Duration = Duration::from_secs(15);
/// How far below `memory.high` the timing starts.
const RUN_UP: Bytes = Bytes::mib(4);

pub(crate) fn run() -> Result<Report> {
    let mut report = Report::default();
    report.note(format_args!(
        "seconds to the kill, 15 at most, for {THREADS:?} threads with huge pages and then with small ones"
    ));
    for (limit, gap) in
        CASES.iter().flat_map(|(limit, gaps)| gaps.iter().map(move |gap| (limit, gap)))
    {
        let (limit, gap) = (Bytes::mib(*limit), Bytes::mib(*gap));
        let chosen = if brake::level(limit) == limit - gap { ", the agent's choice" } else { "" };
        report.note(format_args!("limit {limit}, gap {gap}{chosen}: {:.1?}", holds(limit, gap)?));
    }
    Ok(report)
}

fn holds(limit: Bytes, gap: Bytes) -> Result<Vec<f64>> {
    let trials = ["", "--small-pages"].map(|pages| THREADS.map(|threads| (threads, pages)));
    let mut seconds = Vec::new();
    for batch in trials.as_flattened().chunks((ROOM.0 / limit.0) as usize) {
        seconds.extend(in_parallel(batch, |&(threads, pages)| time(limit, gap, threads, pages))?);
    }
    Ok(seconds)
}

/// Returns the seconds from just below `memory.high` to the kill.
fn time(limit: Bytes, gap: Bytes, threads: u8, pages: &str) -> Result<f64> {
    let mut cgroup = Cgroup::new(&format!("headroom-hold-{threads}{pages}"))?;
    cgroup.limit_memory(limit, Some(limit - gap))?;
    let arguments = format!("overshoot {} {limit} {threads} {pages}", limit - gap - RUN_UP);
    let process = cgroup.run(&program("headroom-workload"), &arguments, Stdio::piped())?;
    let output = process.child.stdout.take().context("it has no output")?;
    BufReader::new(output).lines().next().context("it died on its way to the brake")??;
    let began = Instant::now();
    while !process.has_exited() && began.elapsed() < LONGEST {
        thread::sleep(Duration::from_millis(50));
    }
    Ok(began.elapsed().min(LONGEST).as_secs_f64())
}
