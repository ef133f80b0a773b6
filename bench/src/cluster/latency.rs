//! A bursty HTTP service under a tight CPU limit: with Headroom, left alone, and with no limit.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use headroom_testkit::{Report, Samples, wait::in_parallel};
use headroom_tests::{env::TestEnv, kubectl::text, policy::Policy, workload::APP};
use serde_json::{Value, json};

use super::pods::{self, BenchPod};
use crate::Options;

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

pub(crate) fn run(options: &Options) -> Result<Report> {
    TestEnv::in_lab(|env| {
        let start = |name, limits: Value| {
            anyhow::Ok(pods::deploy(env, name, 1, pods::in_mode(env, SERVICE, &limits))?.remove(0))
        };
        let managed = start(APP, json!({"cpu": TIGHT}))?;
        let alone = start("alone", json!({"cpu": TIGHT}))?;
        let free = start("free", json!({}))?;
        thread::sleep(CALM);
        env.apply_policy(&Policy::with_defaults("Auto"))?;

        // These two take turns, so that both meet the same noise on the node. The third would
        // still be working off its burst during theirs.
        let (schedule, now) = (arrivals(options.tries(30).max(3)), Instant::now());
        let turns = [(&managed, now), (&free, now + BURST_EVERY / 2)];
        let both = in_parallel(turns, |(pod, start)| load(pod, &schedule, start))?;
        let (ours, best) = (&both[0], &both[1]);
        let left = load(&alone, &arrivals(options.tries(8).max(3)), Instant::now())?;

        let mut report = Report::default();
        for (what, pod, latency) in [
            ("with Headroom", &managed, ours),
            ("left alone", &alone, &left),
            ("with no limit", &free, best),
        ] {
            report.row(what, latency);
            let p99 = latency.show(latency.percentile(99));
            report.note(format_args!("{what}: p99 {p99}; at the end, {}", cpu(env, pod)?));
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
fn load(service: &BenchPod, schedule: &[Duration], start: Instant) -> Result<Samples> {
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

fn cpu(env: &TestEnv, pod: &BenchPod) -> Result<String> {
    let resources = &env.pod(&pod.name).container_status()?["resources"];
    let limit = resources["limits"]["cpu"].as_str().unwrap_or("none");
    Ok(format!("request {}, limit {limit}", text(&resources["requests"]["cpu"])))
}
