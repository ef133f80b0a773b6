//! From an OOM kill to the event at the controller, beside the pod's status.
//!
//! Pods take turns, and each is killed only a few times. Its back-off runs out before its next turn,
//! and never holds up the status that is being timed.

use std::{
    collections::HashMap,
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use headroom_model::Harm;
use headroom_testkit::{Report, Samples};
use headroom_tests::{control::Request, env::TestEnv, kubectl::text, node, workload::APP};
use serde_json::{Value, json};

use super::{
    api::Pods,
    arrivals::Arrival,
    pods::{self, BenchPod, NodeClock, millis_between},
};
use crate::Options;

const KILLS_EACH: usize = 5;
const PATIENCE: Duration = Duration::from_mins(3);
/// After a status has shown a kill, so that the kubelet has done with it before the next.
const PAUSE: Duration = Duration::from_millis(700);
/// Written to the kernel's log with the time of day, since that log has a clock of its own.
const MARK: &str = "headroom-bench:";

struct Kill<'a> {
    pod: &'a BenchPod,
    container_id: String,
    clock: NodeClock,
    /// The first line of the kernel's log that tells of a death.
    at: SystemTime,
    in_status: SystemTime,
}

/// The latest status of each pod's container.
struct Statuses {
    changes: Receiver<(Instant, Value)>,
    latest: HashMap<String, (Instant, Value)>,
}

impl Statuses {
    fn until<T>(
        &mut self,
        pod: &BenchPod,
        find: impl Fn(&Value) -> Option<T>,
    ) -> Result<(Instant, T)> {
        loop {
            let latest = self.latest.get(&pod.name);
            if let Some(found) = latest.and_then(|(at, status)| Some((*at, find(status)?))) {
                return Ok(found);
            }
            let (at, object) = self.changes.recv_timeout(PATIENCE).context("no pod changes")?;
            let status = object["status"]["containerStatuses"][0].clone();
            self.latest.insert(text(&object["metadata"]["name"]).into(), (at, status));
        }
    }
}

pub(crate) fn run(options: &Options) -> Result<Report> {
    TestEnv::in_lab(|env| {
        let tries = options.tries(100);
        let pods =
            pods::controlled(env, APP, tries.div_ceil(KILLS_EACH), &json!({"memory": "24Mi"}))?;
        let api = Pods::of(env)?;
        let mut statuses = Statuses { changes: api.watch(), latest: HashMap::new() };
        let turns = pods.iter().cycle().take(tries);
        let kills = turns.map(|pod| kill(pod, &mut statuses)).collect::<Result<Vec<_>>>()?;
        let mut events = Arrival::all(env)?;
        events.retain(|event| pods.iter().any(|pod| event.is(Harm::OomKill, pod)));
        Ok(report(&kills, &events))
    })
}

fn kill<'a>(pod: &'a BenchPod, statuses: &mut Statuses) -> Result<Kill<'a>> {
    let (_, container_id) = statuses.until(pod, |status| {
        status["state"]["running"].is_object().then(|| text(&status["containerID"]).to_owned())
    })?;
    let mut connection = pod.connect()?;
    let clock = connection.node_clock()?;
    let asked = connection.request(Request::ExhaustMemory)?.at;
    let (shown, ()) = statuses.until(pod, |status| {
        let ended = |state: &str| status[state]["terminated"]["containerID"] == *container_id;
        (ended("state") || ended("lastState")).then_some(())
    })?;
    let log = node::shell(&format!("echo {MARK} $EPOCHREALTIME >/dev/kmsg; dmesg --read-clear"))?;
    let at = deaths(&log).into_iter().flatten().find(|&at| at > asked);
    let at = at.with_context(|| format!("the kernel's log shows no kill:\n{log}"))?;
    thread::sleep(PAUSE);
    Ok(Kill { pod, container_id, clock, at, in_status: clock.at(shown) })
}

fn deaths(log: &str) -> Option<Vec<SystemTime>> {
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let lines = log.lines().filter_map(|line| {
        let (uptime, message) = line.strip_prefix('[')?.split_once("] ")?;
        Some((seconds(uptime)?, message))
    });
    let mut marks = lines
        .clone()
        .filter_map(|(uptime, message)| seconds(message.strip_prefix(MARK)?)?.checked_sub(uptime));
    let booted = UNIX_EPOCH + marks.next_back()?;
    let deaths = lines.filter(|(_, message)| message.contains("Killed process"));
    Some(deaths.map(|(uptime, _)| booted + uptime).collect())
}

fn report(kills: &[Kill], events: &[Arrival]) -> Report {
    let (mut ours, mut once, mut named) = (Vec::new(), 0, 0);
    for kill in kills {
        // The kernel counts a kill a moment before it logs it.
        let span = kill.at - Duration::from_secs(1)..kill.in_status + Duration::from_secs(5);
        let is_its =
            |event: &&Arrival| event.is(Harm::OomKill, kill.pod) && span.contains(&event.at());
        let its: Vec<_> = events.iter().filter(is_its).collect();
        ours.push(its.first().map_or(f64::INFINITY, |event| millis_between(kill.at, event.at())));
        once += usize::from(its.len() == 1);
        let id = its.first().and_then(|event| event.container_id.as_ref());
        named += usize::from(id.is_some_and(|id| kill.container_id.ends_with(id)));
    }
    let ours = Samples::new("ms", ours);
    let theirs =
        Samples::new("ms", kills.iter().map(|kill| millis_between(kill.at, kill.in_status)));

    let mut report = Report::default();
    report.row("to the event at the controller", &ours);
    report.row("to the pod's status, watched", &theirs);
    let times = theirs.median() / ours.median();
    report.target("10 times sooner", times >= 10.0, format_args!("{times:.1} times"));
    let (kills_made, all) = (kills.len(), events.len());
    report.target(
        "every kill seen, once",
        once == kills_made && all == kills_made,
        format_args!("{once} of {kills_made}, in {all} events; {named} name their container"),
    );
    let error = kills.iter().map(|kill| kill.clock.error).max().unwrap_or_default();
    report.note(format_args!("the status's time is within {error:.1?} of the node's clock"));
    report
}
