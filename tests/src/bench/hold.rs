//! How long the kernel holds a process that allocates flat out, by gap, limit and threads.

use anyhow::{Context, Result};
use headroom_model::{Bytes, brake};

use super::{Bench, Report, WORKLOAD};
use crate::node;

/// Limits and gaps in MiB. With no gap, it is the time that the allocation itself takes.
const CASES: [(u64, &[u64]); 4] =
    [(128, &[0, 8, 16, 32]), (256, &[16, 32]), (512, &[32, 52]), (1024, &[0, 32, 103])];
const THREADS: [u8; 3] = [1, 4, 16];
/// What the node can spare for those that run side by side.
const ROOM: Bytes = Bytes::mib(2100);

pub(super) fn run(bench: &Bench) -> Result<Report> {
    bench.put_workload_on_the_node()?;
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
    let trials = ["", "--small-pages"].map(|pages| {
        THREADS.map(|threads| format!("{WORKLOAD} lunge {limit} {gap} {threads} {pages}"))
    });
    let mut seconds = Vec::new();
    for batch in trials.as_flattened().chunks((ROOM.0 / limit.0) as usize) {
        let numbered: Vec<_> =
            (0..).zip(batch).map(|(number, trial)| format!("echo {number} $({trial}) &")).collect();
        let output = node::shell(&format!("({} wait) | sort", numbered.join(" ")))?;
        for line in output.lines() {
            let time = line.split_once(' ').and_then(|(_, time)| time.parse().ok());
            seconds.push(time.with_context(|| format!("the node says: {output}"))?);
        }
    }
    Ok(seconds)
}
