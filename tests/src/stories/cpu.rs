//! Pods that run into their CPU limit.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use headroom_model::Millicores;

use crate::{pod::Pod, policy::Policy, stage::Stage, workload::Workload};

const TIGHT: Workload =
    Workload { cpu_request: Millicores(50), cpu_limit: Millicores(100), ..Workload::SMALL };
pub(super) const GUARANTEED: Workload = Workload {
    cpu_request: Millicores(100),
    cpu_limit: Millicores(100),
    memory_request: Workload::SMALL.memory_limit,
    ..Workload::SMALL
};

pub fn throttled(stage: &Stage) -> Result<()> {
    let [pod] = stage.deploy(TIGHT)?;
    govern_once_calm(stage, &Policy::new("Auto").growing_on("throttling"))?;
    overload(stage, &pod)?;
    is_raised(stage, &pod)
}

pub fn guaranteed(stage: &Stage) -> Result<()> {
    let [pod] = stage.deploy(GUARANTEED)?;
    govern_once_calm(stage, &Policy::new("Auto").growing_on("throttling"))?;
    overload(stage, &pod)?;
    is_raised(stage, &pod)?;

    pod.sees("a higher cpu.weight", |journal| {
        (journal.cpu_weights().last() > journal.cpu_weights().next()).then_some(())
    })?;
    let resources = &pod.object()?["spec"]["containers"][0]["resources"];
    ensure!(resources["requests"] == resources["limits"], "it is not Guaranteed: {resources}");
    Ok(())
}

pub fn only_recommended(stage: &Stage) -> Result<()> {
    let [pod] = stage.deploy(TIGHT)?;
    govern_once_calm(
        stage,
        &Policy::new("Recommend").growing_on("throttling").sizing_in_seconds(),
    )?;
    overload(stage, &pod)?;
    stage.say(pod.event("WouldRaise", "cpu")?);
    stage.state_becomes("Recommending")?;
    pod.ensure_untouched()
}

/// Starting a container is a real peak, which a recommended limit would cover, and under a small
/// quota it is real throttling. So the policy waits until that has been averaged away.
/// The pause after the policy keeps an answer to that from being timed as an answer to the load.
pub(super) fn govern_once_calm(stage: &Stage, policy: &Policy) -> Result<()> {
    thread::sleep(Duration::from_secs(20));
    stage.govern(policy)?;
    thread::sleep(Duration::from_secs(4));
    Ok(())
}

pub(super) fn overload(stage: &Stage, pod: &Pod) -> Result<()> {
    pod.sees("its limit", |journal| journal.cpu_limits().next())?;
    pod.order("burn/300m")?;
    stage.say("its load rises to 300m");
    Ok(())
}

pub(super) fn is_raised(stage: &Stage, pod: &Pod) -> Result<()> {
    stage.say(pod.cpu_limit_reaches(TIGHT.cpu_limit + Millicores(1))?);
    stage.say(pod.event("Raised", "cpu")?);
    stage.say(pod.event("ResizeConfirmed", "cpu")?);
    pod.ensure_never_restarted()?;
    stage.say("it was never restarted");
    Ok(())
}
