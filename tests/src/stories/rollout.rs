//! Planned reductions, and what becomes of them.

use anyhow::{Context, Result, ensure};

use super::cpu::govern_once_calm;
use crate::{
    kubectl::text,
    pod::Pod,
    policy::Policy,
    stage::{SIZING, Stage},
    wait,
    workload::Workload,
};

const OVERSIZED: Workload = Workload::OVERSIZED;
/// In percent. A pod that also waits for a busy node is throttled for less of the time.
const HARM: u8 = 25;

pub fn reverted(stage: &Stage) -> Result<()> {
    let pod = shrunk_pod(stage)?;
    load_returns(stage, &pod)
}

pub fn promoted(stage: &Stage) -> Result<()> {
    let pods: [Pod; 3] = stage.deploy(OVERSIZED)?;
    govern_once_calm(stage, &Policy::new("Recommend").sizing_in_seconds())?;
    let status = stage.state_becomes("Recommending")?;
    pods.iter().try_for_each(Pod::ensure_untouched)?;
    let advice = text(&status["summary"]["cpu"]);
    stage.say(format_args!("Headroom recommends cpu {advice}, and has touched no pod"));

    stage.govern(
        &Policy::new("Canary").sizing_in_seconds().with_canary("10s").tolerating_throttling(100),
    )?;
    let canary = canary_among(stage, &pods)?;
    let status = stage.state_becomes("AwaitingPromotion")?;
    others(&pods, canary).try_for_each(Pod::ensure_untouched)?;
    stage.say("the canary came to no harm, and the other two wait");

    let promotion = format!("headroom.dev/promote={}", text(&status["change"]));
    stage.kubectl.run(&["annotate", SIZING, &promotion])?;
    stage.say(format_args!("kubectl annotate {SIZING} {promotion}"));
    for pod in others(&pods, canary) {
        let limit = pod.cpu_limit_falls_below(OVERSIZED.cpu_limit)?;
        stage.say(format_args!("cpu.max of {pod} allows {limit}"));
    }
    pods.iter().try_for_each(Pod::ensure_never_restarted)?;
    stage.say("no pod was restarted");
    Ok(())
}

pub fn harmed_canary(stage: &Stage) -> Result<()> {
    let pods: [Pod; 3] = stage.deploy(OVERSIZED)?;
    govern_once_calm(
        stage,
        &Policy::new("Canary").sizing_in_seconds().with_canary("30m").tolerating_throttling(HARM),
    )?;
    let canary = canary_among(stage, &pods)?;
    load_returns(stage, canary)?;
    stage.status_shows("no change on trial", |status| status["change"].is_null())?;
    others(&pods, canary).try_for_each(Pod::ensure_untouched)
}

/// A pod that has just been reduced, and is under observation.
pub(super) fn shrunk_pod(stage: &Stage) -> Result<Pod> {
    let [pod] = stage.deploy(OVERSIZED)?;
    govern_once_calm(stage, &Policy::new("Auto").sizing_in_seconds().tolerating_throttling(HARM))?;
    is_shrunk(stage, &pod)?;
    Ok(pod)
}

fn is_shrunk(stage: &Stage, pod: &Pod) -> Result<()> {
    stage.say(pod.event("Resized", "cpu")?);
    let limit = pod.cpu_limit_falls_below(OVERSIZED.cpu_limit)?;
    stage.say(format_args!("cpu.max of {pod} allows {limit}"));
    pod.event("ResizeConfirmed", "cpu").map(drop)
}

pub(super) fn load_returns(stage: &Stage, pod: &Pod) -> Result<()> {
    pod.order("burn/800m")?;
    stage.say("its load rises to 800m");
    let rise = pod.cpu_limit_reaches(OVERSIZED.cpu_limit)?;
    ensure!(rise.limit == OVERSIZED.cpu_limit, "{rise}, which is not what it had");
    stage.say(rise);
    stage.say(pod.event("Reverted", "cpu")?);
    pod.sees("its first cpu.weight again", |journal| {
        (journal.cpu_weights().last() == journal.cpu_weights().next()).then_some(())
    })?;
    pod.ensure_never_restarted()
}

fn canary_among<'a>(stage: &Stage, pods: &'a [Pod]) -> Result<&'a Pod> {
    let canary = wait::until("a canary", || {
        let events = stage.kubectl.list(&["events", "--field-selector=reason=Resized"])?;
        let name = &events.first().context("no pod has been resized")?["involvedObject"]["name"];
        pods.iter().find(|pod| *name == pod.name).context("a stranger has been resized")
    })?;
    is_shrunk(stage, canary)?;
    Ok(canary)
}

fn others<'a>(pods: &'a [Pod], canary: &Pod) -> impl Iterator<Item = &'a Pod> {
    pods.iter().filter(|pod| pod.name != canary.name)
}
