//! From harm to the new limit in the cgroup, beside a bare `pods/resize` patch.

use std::{
    ops::Range,
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use headroom_testkit::{Report, Samples, wait};
use headroom_tests::{control::Request, env::TestEnv, policy::Policy, workload::APP};
use serde_json::{Value, json};

use super::{
    api::Pods,
    arrivals::Arrival,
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
        let noted = pods::controlled(env, "noted", PODS, &limits)?;
        thread::sleep(CALM);
        env.apply_policy(&Policy::new("Auto").growing_on("throttling"))?;
        let api = Pods::of(env)?;
        let raise = |pod: &BenchPod| api.resize(&pod.name, &cpu_limit(RAISED));

        let (mut ours, mut theirs, mut after_a_note) = (Vec::new(), Vec::new(), Vec::new());
        for number in 0..options.tries(15) {
            let [managed, bare, noted] = [&managed, &bare, &noted].map(|pods| &pods[number % PODS]);
            ours.push((managed, until_resized(managed, || Ok(()))?));
            theirs.push(millis(&until_resized(bare, || raise(bare))?));
            let note = json!({"metadata": {"annotations": {"try": number.to_string()}}});
            let note_and_raise = || api.patch(&noted.name, &note).and_then(|()| raise(noted));
            after_a_note.push(millis(&until_resized(noted, note_and_raise)?));
            for pod in [managed, bare, noted] {
                api.resize(&pod.name, &cpu_limit(TIGHT))?;
            }
            thread::sleep(PAUSE / 2);
        }
        let events = Arrival::all(env)?;
        let heard = ours
            .iter()
            .map(|(pod, span)| Arrival::throttled_after(&events, pod, span.clone()))
            .collect();
        let ours = ours.iter().map(|(_, span)| millis(span)).collect();
        Ok(report(&[ours, heard, theirs, after_a_note].map(|times| Samples::new("ms", times))))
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

fn report([ours, heard, theirs, after_a_note]: &[Samples; 4]) -> Report {
    let mut report = Report::default();
    report.row("from throttling, by Headroom", ours);
    report.row("of that, to the event at the controller", heard);
    report.row("from a bare patch", theirs);
    report.row("from an annotation and then that patch", after_a_note);
    let more = ours.median() - theirs.median();
    report.target("at most 1 s more", more <= 1e3, ours.show(more));
    report
}
