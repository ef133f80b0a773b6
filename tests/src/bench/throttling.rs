//! From the start of throttling to the event at the controller, beside the kubelet's cAdvisor.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, anyhow};
use headroom_model::{Harm, Thresholds};
use serde_json::json;

use super::{
    Bench, Report, Samples,
    arrivals::Arrival,
    cast::{Actor, millis_between},
};
use crate::{
    cue::{Answer, Cue},
    stage::Stage,
    workload::APP,
};

const PODS: usize = 10;
const SPIN: Duration = Duration::from_millis(1500);
/// Long enough for the episode of a container's start, or of its last try, to end.
const REST: Duration = Duration::from_secs(10);
/// cAdvisor reads a cgroup every 10 to 20 seconds, so no reading falls between two polls.
const POLL_EVERY: Duration = Duration::from_secs(8);
const LAST_READING: Duration = Duration::from_secs(25);

/// cAdvisor's count of one container's throttled periods.
#[derive(Debug, PartialEq)]
struct Reading {
    pod: String,
    periods: u64,
    /// When cAdvisor read the cgroup, which is as soon as any poller could know.
    at: SystemTime,
}

pub(super) fn run(bench: &Bench) -> Result<Report> {
    bench.on_stage(|stage| {
        let tries = bench.tries(30);
        let pods = stage.puppets(APP, PODS.min(tries), &json!({"cpu": "200m"}))?;
        thread::sleep(REST);
        let (starts, readings) = thread::scope(|scope| {
            let (stop, stopped) = mpsc::channel();
            let poller = scope.spawn(move || poll(stage, &stopped));
            let starts = throttle(&pods, tries)?;
            thread::sleep(LAST_READING);
            drop(stop);
            anyhow::Ok((starts, poller.join().map_err(|_| anyhow!("the poller panicked"))??))
        })?;

        let arrivals = bench.arrivals()?;
        let (mut ours, mut theirs, mut floor) = (Vec::new(), Vec::new(), Vec::new());
        for (pod, start, counted) in starts {
            floor.push(millis_between(start.at, counted.at));
            let events = arrivals.iter().filter(|it| it.is_about(pod) && it.is(Harm::Throttled));
            let event = events.map(Arrival::at).find(|at| (start.at..start.at + REST).contains(at));
            ours.push(event.map_or(f64::INFINITY, |at| millis_between(start.at, at)));
            let before = start.cgroup.context("the puppet gave no count")?.throttled_periods;
            let shows = |it: &&Reading| it.pod == pod.name && it.periods > before;
            let reading = readings.iter().find(shows).context("cAdvisor never showed a try")?;
            theirs.push(millis_between(start.at, reading.at));
        }
        Ok(report(&[floor, ours, theirs].map(|times| Samples::new("ms", times))))
    })
}

/// When each try began, and when the kernel had counted more than a brief burst.
fn throttle(pods: &[Actor], tries: usize) -> Result<Vec<(&Actor, Answer, Answer)>> {
    let turns = pods.iter().cycle().take(tries);
    turns
        .map(|pod| {
            let mut line = pod.call()?;
            let start = line.cue(Cue::Spin(SPIN))?;
            // So that the starts fall anywhere in the agent's round of samples.
            thread::sleep(SPIN + Duration::from_millis(fastrand::u64(..600)));
            Ok((pod, start, line.hear()?))
        })
        .collect()
}

fn poll(stage: &Stage, stopped: &Receiver<()>) -> Result<Vec<Reading>> {
    let mut readings = Vec::new();
    loop {
        let is_last = stopped.recv_timeout(POLL_EVERY) != Err(RecvTimeoutError::Timeout);
        let page = ["get", "--raw", "/api/v1/nodes/node-1/proxy/metrics/cadvisor"];
        readings.extend(stage.kubectl.run(&page)?.lines().filter_map(reading));
        if is_last {
            return Ok(readings);
        }
    }
}

fn reading(line: &str) -> Option<Reading> {
    let rest = line.strip_prefix("container_cpu_cfs_throttled_periods_total{container=\"app\",")?;
    let (pod, numbers) = rest.split_once(",pod=\"")?.1.split_once("\"} ")?;
    let (periods, millis) = numbers.split_once(' ')?;
    let at = UNIX_EPOCH + Duration::from_millis(millis.parse().ok()?);
    Some(Reading { pod: pod.into(), periods: periods.parse().ok()?, at })
}

fn report([floor, ours, theirs]: &[Samples; 3]) -> Report {
    let mut report = Report::default();
    report.row(format_args!("until cpu.stat shows {:?} lost", Thresholds::BRIEF_BURST), floor);
    report.row("to the event at the controller", ours);
    report.row("to cAdvisor's reading", theirs);
    report.target("all under 1 s", ours.worst() < 1e3, ours.show(ours.worst()));
    let times = theirs.median() / ours.median();
    report.target("median 15 times sooner", times >= 15.0, format_args!("{times:.1} times"));
    report
}
