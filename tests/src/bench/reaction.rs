//! From harm to the new limit in the cgroup, beside a bare `pods/resize` patch.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Bench, Report, Samples, api::Pods, cast::Actor};
use crate::{cue::Cue, policy::Policy, workload::APP};

const PODS: usize = 2;
const TIGHT: &str = "200m";
/// What the guard makes of that.
const RAISED: &str = "800m";
/// For the kubelet to finish one resize before the next is timed.
const PAUSE: Duration = Duration::from_secs(2);
/// For the throttling of a container's start to pass.
const CALM: Duration = Duration::from_secs(10);

pub(super) fn run(bench: &Bench) -> Result<Report> {
    bench.on_stage(|stage| {
        let limits = json!({"cpu": TIGHT});
        let governed = stage.puppets(APP, PODS, &limits)?;
        let bare = stage.puppets("bare", PODS, &limits)?;
        thread::sleep(CALM);
        stage.govern(&Policy::new("Auto").growing_on("throttling"))?;
        let api = Pods::of(&stage.kubectl)?;

        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for (governed, bare) in governed.iter().zip(&bare).cycle().take(bench.tries(15)) {
            thread::sleep(PAUSE + Duration::from_millis(fastrand::u64(..300)));
            ours.push(until_resized(governed, || Ok(()))?);
            thread::sleep(PAUSE);
            theirs.push(until_resized(bare, || api.resize(&bare.name, &cpu_limit(RAISED)))?);
            for pod in [governed, bare] {
                api.resize(&pod.name, &cpu_limit(TIGHT))?;
            }
            thread::sleep(PAUSE / 2);
        }
        Ok(report(&Samples::millis(ours), &Samples::millis(theirs)))
    })
}

/// The container spins in both cases, so the node is as busy in one as in the other.
fn until_resized(pod: &Actor, ask: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let mut line = pod.call()?;
    line.cue(Cue::SpinUntilResized)?;
    let began = Instant::now();
    ask()?;
    line.hear()?;
    Ok(began.elapsed())
}

fn cpu_limit(limit: &str) -> Value {
    json!({"spec": {"containers": [{"name": APP, "resources": {"limits": {"cpu": limit}}}]}})
}

fn report(ours: &Samples, theirs: &Samples) -> Report {
    let mut report = Report::default();
    report.row("from throttling, by Headroom", ours);
    report.row("from a bare patch", theirs);
    let more = ours.median() - theirs.median();
    report.target("at most 1 s more", more <= 1e3, ours.show(more));
    report
}
