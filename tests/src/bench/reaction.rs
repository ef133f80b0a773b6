//! From harm to the new limit in the cgroup, beside a bare `pods/resize` patch.

use std::{
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use headroom_model::Harm;
use serde_json::{Value, json};

use super::{
    Bench, Report, Samples,
    api::Pods,
    arrivals::Arrival,
    cast::{Actor, millis_between},
};
use crate::{cue::Cue, policy::Policy, wait, workload::APP};

const PODS: usize = 2;
const TIGHT: &str = "200m";
const TIGHT_QUOTA: Duration = Duration::from_millis(20);
/// What the guard makes of that.
const RAISED: &str = "800m";
/// For the kubelet to finish one resize before the next is timed.
const PAUSE: Duration = Duration::from_secs(2);
/// For the throttling of a container's start to pass.
const CALM: Duration = Duration::from_secs(10);

/// By the node's clock.
struct Try {
    began: SystemTime,
    resized: SystemTime,
}

pub(super) fn run(bench: &Bench) -> Result<Report> {
    bench.on_stage(|stage| {
        let limits = json!({"cpu": TIGHT});
        let governed = stage.puppets(APP, PODS, &limits)?;
        let bare = stage.puppets("bare", PODS, &limits)?;
        let noted = stage.puppets("noted", PODS, &limits)?;
        thread::sleep(CALM);
        stage.govern(&Policy::new("Auto").growing_on("throttling"))?;
        let api = Pods::of(&stage.kubectl)?;
        let raise = |pod: &Actor| api.resize(&pod.name, &cpu_limit(RAISED));

        let (mut ours, mut theirs, mut after_a_note) = (Vec::new(), Vec::new(), Vec::new());
        for number in 0..bench.tries(15) {
            let [governed, bare, noted] = [&governed, &bare, &noted].map(|it| &it[number % PODS]);
            ours.push((governed, until_resized(governed, || Ok(()))?));
            theirs.push(until_resized(bare, || raise(bare))?.millis());
            let note = json!({"metadata": {"annotations": {"try": number.to_string()}}});
            let note_and_raise = || api.patch(&noted.name, &note).and_then(|()| raise(noted));
            after_a_note.push(until_resized(noted, note_and_raise)?.millis());
            for pod in [governed, bare, noted] {
                api.resize(&pod.name, &cpu_limit(TIGHT))?;
            }
            thread::sleep(PAUSE / 2);
        }
        let events = bench.arrivals()?;
        let heard = ours.iter().map(|(pod, it)| it.millis_until_heard(pod, &events)).collect();
        let ours = ours.iter().map(|(_, it)| it.millis()).collect();
        Ok(report(&[ours, heard, theirs, after_a_note].map(|it| Samples::new("ms", it))))
    })
}

/// The container spins in every case, so the node is as busy in one as in another.
fn until_resized(pod: &Actor, ask: impl FnOnce() -> Result<()>) -> Result<Try> {
    wait::until(&format!("{} to be back at {TIGHT}", pod.name), || {
        let quota = pod.call()?.cue(Cue::TellCgroup)?.cgroup.and_then(|it| it.quota);
        ensure!(quota == Some(TIGHT_QUOTA), "its quota is {quota:?}");
        Ok(())
    })?;
    // So that tries fall anywhere in the agent's round of samples, and in the kubelet's.
    thread::sleep(PAUSE + Duration::from_millis(fastrand::u64(..1000)));
    let mut line = pod.call()?;
    let began = line.cue(Cue::SpinUntilResized)?.at;
    ask()?;
    Ok(Try { began, resized: line.hear()?.at })
}

impl Try {
    fn millis(&self) -> f64 {
        millis_between(self.began, self.resized)
    }

    fn millis_until_heard(&self, pod: &Actor, events: &[Arrival]) -> f64 {
        let its = events.iter().filter(|it| it.is_about(pod) && it.is(Harm::Throttled));
        let at = its.map(Arrival::at).find(|at| (self.began..self.resized).contains(at));
        at.map_or(f64::INFINITY, |at| millis_between(self.began, at))
    }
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
