//! Events from fifty healthy containers, of which there should be none.
//!
//! They are bare cgroups and not pods, and the kubelet is stopped meanwhile. Together they
//! would saturate an emulated node, and the containers would then be harmed in earnest.

use std::{
    fs::{self, File},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use headroom_model::{Bytes, Millicores};
use headroom_testkit::{Report, Run, process::program, wait};
use headroom_tests::kubectl::text;
use serde_json::Value;

use super::cgroup::Cgroup;
use crate::Options;

const EACH: usize = 10;
/// Name, command, and CPU limit in millicores. `{}` stands for a file of its own.
const WORKLOADS: [(&str, &str, u64); 5] = [
    ("idle", "--cpu=0m --memory=1Mi", 200),
    ("steady", "--cpu=10m --memory=12Mi", 500),
    ("bursty", "burst", 300),
    ("reader", "scan {}", 500),
    ("writer", "log {}", 500),
];
const MEMORY: Bytes = Bytes::mib(24);
/// Fifty containers that start at once really do wait for the node's two CPUs.
const SETTLE: Duration = Duration::from_secs(20);

pub(crate) fn run(options: &Options) -> Result<Report> {
    let parent = Cgroup::new("headroom-silence")?;
    // On the node's disk, since files in a tmpfs are not page cache that can be reclaimed.
    let scratch = tempfile::tempdir_in("/var/tmp")?;
    let systemctl = |verb| Command::new("systemctl").args([verb, "kubelet", "kube-proxy"]).run();
    systemctl("stop")?;
    let report = measure(parent, scratch.path(), options.tries(EACH), options.tries(10));
    systemctl("start").and(report)
}

/// Starts the test workload in a cgroup that is named as a service, so that `watch` takes it up.
fn start(parent: &mut Cgroup, name: &str, arguments: &str, cpu: u64) -> Result<()> {
    let cgroup = parent.add_child(&format!("{name}.service"))?.limit_cpu(Millicores(cpu))?;
    let workload = program("headroom-workload");
    cgroup.limit_memory(MEMORY, None)?.run(&workload, arguments, Stdio::null()).map(drop)
}

fn measure(mut parent: Cgroup, scratch: &Path, each: usize, minutes: usize) -> Result<Report> {
    for (name, command, cpu) in WORKLOADS {
        for name in (0..each).map(|number| format!("healthy-{name}-{number}")) {
            let arguments = command.replace("{}", &scratch.join(&name).to_string_lossy());
            start(&mut parent, &name, &arguments, cpu)?;
        }
    }
    thread::sleep(SETTLE);

    let (containers, events) = (parent.children.len(), scratch.join("events"));
    let watch = parent.add_child("agent.service")?.limit_memory(MEMORY, None)?;
    watch.run(&program("headroom-agent"), "watch --output=json", File::create(&events)?.into())?;
    let before = limit_hits(&mut parent.children[..containers])?;
    thread::sleep(Duration::from_mins(minutes as u64));
    let after = limit_hits(&mut parent.children[..containers])?;
    let false_events = events_of(&events, "healthy-")?;

    // Silence proves nothing unless real harm would have been heard.
    start(&mut parent, "harmed", "--cpu=1 --memory=1Mi", 200)?;
    wait::until_true("real throttling to be reported", || {
        Ok(events_of(&events, "harmed")?.iter().any(|event| event["kind"] == "throttled"))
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

/// Returns the episodes that have begun in the cgroups whose names hold `name`.
fn events_of(file: &Path, name: &str) -> Result<Vec<Value>> {
    let lines = fs::read_to_string(file)?;
    let mut events = lines.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    events.retain(|event| {
        text(&event["cgroup"]).contains(name) && !text(&event["kind"]).ends_with("_ended")
    });
    Ok(events)
}

/// Returns the containers' throttled periods, and the times that they reached `memory.max`.
fn limit_hits(containers: &mut [Cgroup]) -> Result<[u64; 2]> {
    let mut text = String::new();
    for cgroup in containers {
        let dir = cgroup.dir();
        ensure!(
            cgroup.process.as_mut().is_some_and(|process| !process.has_exited()),
            "nothing runs in {}",
            dir.display()
        );
        text += &fs::read_to_string(dir.join("cpu.stat"))?;
        text += &fs::read_to_string(dir.join("memory.events"))?;
    }
    let counts =
        |key| text.lines().filter_map(move |line| line.strip_prefix(key)?.parse::<u64>().ok());
    Ok(["nr_throttled ", "max "].map(|key| counts(key).sum()))
}
