//! Events from fifty healthy containers, of which there should be none.
//!
//! They are systemd's cgroups and not pods, and the kubelet is stopped meanwhile. Together they
//! would saturate an emulated node, and the containers would then be harmed in earnest.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{Bench, Report, WORKLOAD};
use crate::{kubectl::text, node, wait};

const EACH: usize = 10;
/// Name, command, and CPU limit in percent. `{}` stands for a file of its own.
const HABITS: [(&str, &str, u8); 5] = [
    ("idle", "--cpu=0m --memory=1Mi", 20),
    ("steady", "--cpu=10m --memory=12Mi", 50),
    ("bursty", "burst", 30),
    ("reader", "scan {}", 50),
    ("writer", "log {}", 50),
];
const START: &str = "systemd-run --quiet --collect --slice=silence -p MemoryMax=24M";
const SCRATCH: &str = "/root/silence";
/// Fifty containers that start at once really do wait for the node's two CPUs.
const SETTLE: Duration = Duration::from_secs(20);

pub(super) fn run(bench: &Bench) -> Result<Report> {
    bench.put_workload_on_the_node()?;
    node::shell("systemctl stop kubelet kube-proxy")?;
    let report = measure(bench.tries(EACH), bench.tries(10));
    let cleared = node::shell(&format!(
        "systemctl stop silence.slice; rm -rf {SCRATCH}; systemctl start kubelet kube-proxy"
    ));
    report.and_then(|report| cleared.map(|_| report))
}

fn measure(each: usize, minutes: usize) -> Result<Report> {
    node::shell(&format!(
        "mkdir -p {SCRATCH} && cp /proc/$(pgrep --oldest --exact headroom-agent)/exe {SCRATCH}/agent"
    ))?;
    for (name, command, percent) in HABITS {
        let command = command.replace("{}", &format!("{SCRATCH}/{name}-$n"));
        node::shell(&format!(
            "for n in $(seq {each}); do \
             {START} --unit=healthy-{name}-$n -p CPUQuota={percent}% {WORKLOAD} {command}; done"
        ))?;
    }
    thread::sleep(SETTLE);

    let output = format!("StandardOutput=file:{SCRATCH}/events -p StandardError=null");
    node::shell(&format!("{START} -p {output} {SCRATCH}/agent watch --output=json"))?;
    let containers = each * HABITS.len();
    let before = provocations(containers)?;
    thread::sleep(Duration::from_mins(minutes as u64));
    let after = provocations(containers)?;
    let false_events = events_of("healthy-")?;

    // Silence proves nothing unless real harm would have been heard.
    node::shell(&format!("{START} --unit=harmed -p CPUQuota=20% {WORKLOAD} --cpu=1 --memory=1Mi"))?;
    wait::until("real throttling to be reported", || {
        ensure!(events_of("harmed")?.iter().any(|event| event["kind"] == "throttled"), "it is not");
        Ok(())
    })?;

    let mut report = Report::default();
    let count = false_events.len();
    let measured = format_args!("{count} from {containers} containers in {minutes} min");
    report.target("no events", count == 0, measured);
    let [throttled, full] = [0, 1].map(|at| after[at].saturating_sub(before[at]));
    report.note(format_args!(
        "meanwhile the kernel throttled them in {throttled} periods, \
         and found their memory at its limit {full} times"
    ));
    for event in false_events {
        report.note(event);
    }
    Ok(report)
}

/// The episodes that have begun in the cgroups whose names hold this.
fn events_of(name: &str) -> Result<Vec<Value>> {
    let lines = node::shell(&format!("cat {SCRATCH}/events"))?;
    let events = lines.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let is_wanted =
        |it: &Value| text(&it["cgroup"]).contains(name) && !text(&it["kind"]).ends_with("_ended");
    Ok(events.into_iter().filter(is_wanted).collect())
}

/// The containers' throttled periods, and the times that they reached `memory.max`.
fn provocations(containers: usize) -> Result<[u64; 2]> {
    let text = node::shell("cat /sys/fs/cgroup/silence.slice/healthy-*/{cpu.stat,memory.events}")?;
    let counts = |key| text.lines().filter_map(move |it| it.strip_prefix(key)?.parse::<u64>().ok());
    let running = counts("max ").count();
    ensure!(running == containers, "only {running} of the {containers} containers run");
    Ok(["nr_throttled ", "max "].map(|key| counts(key).sum()))
}
