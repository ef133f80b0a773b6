//! Raises for which the node has no room.

use anyhow::{Result, ensure};
use headroom_model::Millicores;
use serde_json::{Value, json};

use super::cpu::{GUARANTEED, is_raised, overload};
use crate::{
    node,
    pod::Pod,
    policy::Policy,
    stage::Stage,
    wait,
    workload::{Workload, bare_pod, container},
};

const STATIC_FILLER: &str = "/lab/static-pods/filler.json";
/// More than a small pod's request and its limit.
const WANTED: Millicores = Millicores(300);

/// A Guaranteed pod's limit cannot rise without its request, which Headroom sees will not fit.
pub fn held_by_the_ledger(stage: &Stage) -> Result<()> {
    let [pod] = stage.deploy(GUARANTEED)?;
    stage.kubectl.apply(&filler(stage)?)?;
    stage.kubectl.run(&["wait", "pod/filler", "--for=condition=Ready", "--timeout=5m"])?;
    stage.govern(&Policy::new("Auto").growing_on("throttling"))?;

    overload(stage, &pod)?;
    stage.say(pod.event("ResizeHeld", "NodeFull")?);
    pod.ensure_untouched()?;
    stage.kubectl.run(&["delete", "pod/filler"])?;
    stage.say("the pod that filled the node is gone");
    is_raised(stage, &pod)
}

/// A static pod in a namespace that does not exist gets no mirror pod, so only the kubelet knows
/// that the node is full.
pub fn deferred_by_the_kubelet(stage: &Stage) -> Result<()> {
    let [pod] = stage.deploy(Workload::SMALL)?;
    let mut filler = filler(stage)?;
    let nowhere = format!("not-{}", stage.kubectl.namespace());
    filler["metadata"]["namespace"] = nowhere.as_str().into();

    node::shell(&format!("echo '{filler}' >{STATIC_FILLER}"))?;
    let started = || node::shell(&format!("ls /var/log/pods/{nowhere}_*/filler/0.log"));
    let outcome = wait::until("the static pod", started).and_then(|_| is_deferred(stage, &pod));
    node::shell(&format!("rm {STATIC_FILLER}"))?;
    wait::until("the static pod to go", || node::shell("! pgrep -f '^/headroom-workload$'"))?;
    outcome
}

fn is_deferred(stage: &Stage, pod: &Pod) -> Result<()> {
    stage.govern(&Policy::new("Auto").sizing_in_seconds().with_least_cpu(WANTED))?;
    let limit = pod.cpu_limit_reaches(WANTED)?.limit;
    stage.say(format_args!("cpu.max allows {limit}, though the node has no room for a request"));
    stage.say(pod.event("ResizeWithdrawn", "Deferred")?);

    wait::until("the kubelet to have nothing pending", || {
        let object = pod.object()?;
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        ensure!(conditions.all(|condition| condition["type"] != "PodResizePending"), "it has");
        Ok(())
    })?;
    let request = pod.cpu_request()?;
    ensure!(request == Workload::SMALL.cpu_request, "its request is still {request}");
    let journal = pod.journal()?;
    ensure!(journal.cpu_weights().count() == 1, "the request was in force for a time");
    let kept = journal.cpu_limits().last().is_some_and(|(_, limit)| limit >= WANTED);
    ensure!(kept, "the limit was withdrawn with the request");
    Ok(())
}

/// A pod that requests all the CPU that is left.
fn filler(stage: &Stage) -> Result<Value> {
    let resources = json!({"requests": {"cpu": node::spare_cpu(&stage.kubectl)?}});
    Ok(bare_pod("filler", &[container("filler", &stage.image, &[], &resources)]))
}
