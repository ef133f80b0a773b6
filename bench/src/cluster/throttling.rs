//! From the start of throttling to the event at the controller, beside the kubelet's cAdvisor.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, anyhow};
use headroom_model::Thresholds;
use headroom_testkit::{Report, Samples};
use headroom_tests::{
    control::{Reply, Request},
    env::TestEnv,
    workload::APP,
};
use serde_json::json;

use super::{
    arrivals::Arrival,
    pods::{self, BenchPod, millis_between},
};
use crate::Options;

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

pub(crate) fn run(options: &Options) -> Result<Report> {
    TestEnv::in_lab(|env| {
        let tries = options.tries(30);
        let pods = pods::controlled(env, APP, PODS.min(tries), &json!({"cpu": "200m"}))?;
        thread::sleep(REST);
        let (starts, readings) = thread::scope(|scope| {
            let (stop, stopped) = mpsc::channel();
            let poller = scope.spawn(move || poll(env, &stopped));
            let starts = throttle(&pods, tries)?;
            thread::sleep(LAST_READING);
            drop(stop);
            anyhow::Ok((starts, poller.join().map_err(|_| anyhow!("the poller panicked"))??))
        })?;

        let arrivals = Arrival::all(env)?;
        let (mut ours, mut theirs, mut floor) = (Vec::new(), Vec::new(), Vec::new());
        for (pod, start, counted) in starts {
            floor.push(millis_between(start.at, counted.at));
            ours.push(Arrival::throttled_after(&arrivals, pod, start.at..start.at + REST));
            let before = start.cgroup.context("the pod gave no count")?.throttled_periods;
            let shows = |seen: &&Reading| seen.pod == pod.name && seen.periods > before;
            let reading = readings.iter().find(shows).context("cAdvisor never showed a try")?;
            theirs.push(millis_between(start.at, reading.at));
        }
        Ok(report(&[floor, ours, theirs].map(|times| Samples::new("ms", times))))
    })
}

/// When each try began, and when the kernel had counted more than a brief burst.
fn throttle(pods: &[BenchPod], tries: usize) -> Result<Vec<(&BenchPod, Reply, Reply)>> {
    let turns = pods.iter().cycle().take(tries);
    turns
        .map(|pod| {
            let mut connection = pod.connect()?;
            let start = connection.request(Request::Spin(SPIN))?;
            // So that the starts fall anywhere in the agent's round of samples.
            thread::sleep(SPIN + Duration::from_millis(fastrand::u64(..600)));
            Ok((pod, start, connection.reply()?))
        })
        .collect()
}

fn poll(env: &TestEnv, stopped: &Receiver<()>) -> Result<Vec<Reading>> {
    let mut readings = Vec::new();
    loop {
        let is_last = stopped.recv_timeout(POLL_EVERY) != Err(RecvTimeoutError::Timeout);
        let page = ["get", "--raw", "/api/v1/nodes/node-1/proxy/metrics/cadvisor"];
        readings.extend(env.kubectl.run(&page)?.lines().filter_map(reading));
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
