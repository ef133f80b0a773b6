//! A bursty HTTP service under a tight CPU limit: with Headroom, left alone, and with no limit.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{Bench, Report, Samples, cast::Actor};
use crate::{kubectl::text, policy::Policy, stage::Stage, workload::APP};

/// Each request costs this many milliseconds of CPU.
const SERVICE: &str = "service 10";
/// About one and a half times what it uses on average.
const TIGHT: &str = "300m";
const BURST: Duration = Duration::from_secs(1);
const BURST_EVERY: Duration = Duration::from_secs(4);
/// Within a burst.
const REQUESTS_PER_SECOND: f64 = 60.0;
/// Counted from the first request, which is before any harm.
const GRACE: Duration = Duration::from_secs(5);
/// For the throttling of a container's start to pass.
const CALM: Duration = Duration::from_secs(10);

pub(super) fn run(bench: &Bench) -> Result<Report> {
    bench.on_stage(|stage| {
        let start = |name, limits: Value| {
            anyhow::Ok(stage.cast(name, 1, &[stage.role(APP, SERVICE, &limits)])?.remove(0))
        };
        let governed = start(APP, json!({"cpu": TIGHT}))?;
        let alone = start("alone", json!({"cpu": TIGHT}))?;
        let free = start("free", json!({}))?;
        thread::sleep(CALM);
        stage.govern(&Policy::with_defaults("Auto"))?;

        // These two take turns, so that both meet the same moods of the node. The third would
        // still be working off its burst during theirs.
        let (schedule, now) = (arrivals(bench.tries(30).max(3)), Instant::now());
        let (ours, best) = thread::scope(|scope| {
            let best = scope.spawn(|| load(&free, &schedule, now + BURST_EVERY / 2));
            let ours = load(&governed, &schedule, now)?;
            anyhow::Ok((ours, best.join().map_err(|_| anyhow!("a load panicked"))??))
        })?;
        let left = load(&alone, &arrivals(bench.tries(8).max(3)), Instant::now())?;

        let mut report = Report::default();
        for (what, pod, latency) in [
            ("with Headroom", &governed, &ours),
            ("left alone", &alone, &left),
            ("with no limit", &free, &best),
        ] {
            report.row(what, latency);
            let p99 = latency.show(latency.percentile(99));
            report.note(format_args!("{what}: p99 {p99}; at the end, {}", cpu(stage, pod)?));
        }
        let times = ours.percentile(99) / best.percentile(99);
        let target = "p99 within 1.2 times that with no limit";
        report.target(target, times <= 1.2, format_args!("{times:.2} times"));
        Ok(report)
    })
}

/// When each request is due: at random within the bursts, and the same on every call.
fn arrivals(bursts: usize) -> Vec<Duration> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut due = Vec::new();
    for burst in (0..).take(bursts) {
        let mut offset = Duration::ZERO;
        while offset < BURST {
            due.push(BURST_EVERY * burst + offset);
            offset += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / REQUESTS_PER_SECOND);
        }
    }
    due
}

/// An open loop: no request waits for another's answer, and each is timed from when it was due.
fn load(service: &Actor, schedule: &[Duration], start: Instant) -> Result<Samples> {
    let address = service.address;
    let send = |&offset: &Duration| {
        let due = start + offset;
        thread::sleep(due.saturating_duration_since(Instant::now()));
        (offset, thread::spawn(move || get(address).map(|()| due.elapsed())))
    };
    let requests: Vec<_> = schedule.iter().map(send).collect();
    let mut latencies = Vec::new();
    for (offset, request) in requests {
        let latency = request.join().map_err(|_| anyhow!("a request panicked"))??;
        latencies.extend((offset >= GRACE).then_some(latency));
    }
    Ok(Samples::millis(latencies))
}

fn get(address: SocketAddr) -> Result<()> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_mins(1)))?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    ensure!(answer.starts_with("HTTP/1.0 200"), "the service answered {answer:?}");
    Ok(())
}

fn cpu(stage: &Stage, pod: &Actor) -> Result<String> {
    let resources = &stage.pod(&pod.name).container_status()?["resources"];
    let limit = resources["limits"]["cpu"].as_str().unwrap_or("none");
    Ok(format!("request {}, limit {limit}", text(&resources["requests"]["cpu"])))
}
