//! From harm to the new limit in the cgroup, beside a bare `pods/resize` patch.

use std::{
    ops::Range,
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, ensure};
use headroom_testkit::{Report, Samples, wait};
use headroom_tests::{control::Request, env::TestEnv, policy::Policy, workload::APP};
use serde_json::{Value, json};

use super::{
    api::Pods,
    arrivals::{Arrival, Notice, logged},
    pods::{self, BenchPod, millis_between},
};
use crate::Options;

const PODS: usize = 2;
const TIGHT: &str = "200m";
const TIGHT_QUOTA: Duration = Duration::from_millis(20);
/// What the guard makes of that.
const RAISED: &str = "800m";
/// For the kubelet to finish one resize before the next is timed.
const PAUSE: Duration = Duration::from_secs(2);
/// For the throttling of a container's start to pass.
const CALM: Duration = Duration::from_secs(10);

pub(crate) fn run(options: &Options) -> Result<Report> {
    TestEnv::in_lab(|env| {
        let limits = json!({"cpu": TIGHT});
        let managed = pods::controlled(env, APP, PODS, &limits)?;
        let bare = pods::controlled(env, "bare", PODS, &limits)?;
        thread::sleep(CALM);
        env.apply_policy(&Policy::new("Auto").growing_on("throttling"))?;
        let api = Pods::of(env)?;
        let mut patches = Vec::new();
        let mut raise = |pod: &BenchPod| {
            let began = Instant::now();
            api.resize(&pod.name, &cpu_limit(RAISED)).map(|()| patches.push(began.elapsed()))
        };

        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for number in 0..options.tries(15) {
            let [managed, bare] = [&managed, &bare].map(|pods| &pods[number % PODS]);
            ours.push((managed, until_resized(managed, || Ok(()))?));
            theirs.push(millis(&until_resized(bare, || raise(bare))?));
            for pod in [managed, bare] {
                api.resize(&pod.name, &cpu_limit(TIGHT))?;
            }
            thread::sleep(PAUSE / 2);
        }
        let events = Arrival::all(env)?;
        let heard: Vec<_> = ours
            .iter()
            .map(|(pod, span)| Arrival::throttled_after(&events, pod, span.clone()))
            .collect();
        let (notices, each) = (logged(env)?, ours.iter().zip(&heard));
        let answered =
            each.map(|((pod, span), heard)| Notice::raised_after(&notices, pod, span) - heard);
        let answers = [Samples::new("ms", answered), Samples::millis(patches)];
        let ours: Vec<_> = ours.iter().map(|(_, span)| millis(span)).collect();
        let acted = ours.iter().zip(&heard).map(|(all, heard)| (all - heard).abs()).collect();
        Ok(report(&[ours, heard, acted, theirs].map(|times| Samples::new("ms", times)), &answers))
    })
}

/// Times one resize by the node's clock.
/// The container spins in every case, so the node is as busy in one as in another.
fn until_resized(pod: &BenchPod, ask: impl FnOnce() -> Result<()>) -> Result<Range<SystemTime>> {
    wait::until(&format!("{} to be back at {TIGHT}", pod.name), || {
        let quota = pod.connect()?.request(Request::Cgroup)?.cgroup.and_then(|seen| seen.quota);
        ensure!(quota == Some(TIGHT_QUOTA), "its quota is {quota:?}");
        Ok(())
    })?;
    // So that tries fall anywhere in the agent's round of samples, and in the kubelet's.
    thread::sleep(PAUSE + Duration::from_millis(fastrand::u64(..1000)));
    let mut connection = pod.connect()?;
    let began = connection.request(Request::SpinUntilResized)?.at;
    ask()?;
    Ok(began..connection.reply()?.at)
}

fn millis(span: &Range<SystemTime>) -> f64 {
    millis_between(span.start, span.end)
}

fn cpu_limit(limit: &str) -> Value {
    json!({"spec": {"containers": [{"name": APP, "resources": {"limits": {"cpu": limit}}}]}})
}

fn report(
    [ours, heard, acted, theirs]: &[Samples; 4],
    [our_patch, their_patch]: &[Samples; 2],
) -> Report {
    let mut report = Report::default();
    report.row("from throttling, by Headroom", ours);
    report.row("of that, to the event at the controller", heard);
    report.row("and from there to the new limit", acted);
    report.row("of which, to the API server's answer", our_patch);
    report.row("from a bare patch", theirs);
    report.row("of which, to the API server's answer", their_patch);
    let more = ours.median() - theirs.median();
    report.target("at most 0.7 s more than the patch", more <= 700.0, ours.show(more));
    let times = acted.median() / theirs.median();
    report.target(
        "from the event, 1.2 times the patch",
        times <= 1.2,
        format_args!("{times:.2} times"),
    );
    report
}
