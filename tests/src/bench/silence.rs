//! Events from fifty healthy containers, of which there should be none.

use std::{thread, time::Duration};

use anyhow::{Context, Result, ensure};
use headroom_model::Harm;
use serde_json::json;

use super::{Bench, Report, cast::Actor};
use crate::{cue::Cue, node, wait, workload::APP};

const PODS: usize = 10;
/// Each pod's containers: name, role and CPU limit.
const CONTAINERS: [(&str, &str, &str); 5] = [
    ("idle", "puppet", "200m"),
    ("steady", "--cpu=10m --memory=12Mi", "500m"),
    ("bursty", "burst", "300m"),
    ("reader", "scan /scratch/data", "500m"),
    ("writer", "log /scratch/log", "500m"),
];
const MEMORY_LIMIT: &str = "24Mi";
/// Fifty containers that start at once really do wait for the node's two CPUs.
const SETTLE: Duration = Duration::from_secs(20);

pub(super) fn run(bench: &Bench) -> Result<Report> {
    bench.on_stage(|stage| {
        let containers = CONTAINERS.map(|(name, role, cpu)| {
            stage.role(name, role, &json!({"cpu": cpu, "memory": MEMORY_LIMIT}))
        });
        let pods = stage.cast(APP, bench.tries(PODS), &containers)?;
        let witness = pods.first().context("there are no pods")?;
        let minutes = bench.tries(10);
        thread::sleep(SETTLE);

        let before = provocations(&pods)?;
        let began = witness.call()?.cue(Cue::TellTime)?.at;
        thread::sleep(Duration::from_mins(minutes as u64));
        let after = provocations(&pods)?;
        // Silence proves nothing unless real harm would have been heard.
        let mut line = witness.call()?;
        let ended = line.cue(Cue::Spin(Duration::from_secs(2)))?.at;
        line.hear()?;
        let mut events = wait::until("real throttling to be reported", || {
            let events = bench.arrivals()?;
            let mut late = events.iter().filter(|event| event.at() > ended);
            ensure!(late.any(|it| it.is_about(witness) && it.is(Harm::Throttled)), "it is not");
            Ok(events)
        })?;
        events.retain(|event| {
            (began..ended).contains(&event.at()) && pods.iter().any(|pod| event.is_about(pod))
        });

        let mut report = Report::default();
        let (count, containers) = (events.len(), pods.len() * CONTAINERS.len());
        let measured = format_args!("{count} from {containers} containers in {minutes} min");
        report.target("no events", count == 0, measured);
        let [throttled, full] = [0, 1].map(|at| after[at].saturating_sub(before[at]));
        report.note(format_args!(
            "meanwhile the kernel throttled them in {throttled} periods, \
             and found their memory at its limit {full} times"
        ));
        for event in events {
            let after = event.at().duration_since(began)?;
            report.note(format_args!("after {after:.1?}: {}", event.message));
        }
        Ok(report)
    })
}

/// The containers' throttled periods, and the times that they reached `memory.max`.
fn provocations(pods: &[Actor]) -> Result<[u64; 2]> {
    let files = pods.iter().map(|pod| {
        let pattern = pod.uid.replace('-', "?");
        format!("/sys/fs/cgroup/kubepods*/*/*{pattern}*/*/{{cpu.stat,memory.events}}")
    });
    let text = node::shell(&format!("cat {}", files.collect::<Vec<_>>().join(" ")))?;
    Ok(["nr_throttled ", "max "].map(|key| {
        text.lines().filter_map(|line| line.strip_prefix(key)?.parse::<u64>().ok()).sum()
    }))
}
