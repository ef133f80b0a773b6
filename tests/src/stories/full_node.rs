//! Raises for which the node has no room.

use anyhow::{Result, ensure};
use headroom_model::Bytes;
use serde_json::{Value, json};

use super::{
    cpu::{GUARANTEED, is_raised, overload},
    memory::{TOO_MUCH, memory_limit_rises},
};
use crate::{
    node,
    pod::Pod,
    policy::Policy,
    stage::Stage,
    wait,
    workload::{Workload, bare_pod, container},
};

const STATIC_FILLER: &str = "/lab/static-pods/filler.json";

/// A Guaranteed pod's limit cannot rise without its request, which Headroom sees will not fit.
pub fn held_by_the_ledger(stage: &Stage) -> Result<()> {
    let [pod] = stage.deploy(GUARANTEED)?;
    let (cpu, _) = node::room(&stage.kubectl)?;
    stage.kubectl.apply(&filler(stage, &json!({"cpu": cpu})))?;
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
    stage.govern(&Policy::new("Auto").growing_on("oomKill"))?;
    let (_, memory) = node::room(&stage.kubectl)?;
    let mut filler = filler(stage, &json!({"memory": memory - Bytes::mib(1)}));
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
    pod.order(&format!("hold/{TOO_MUCH}"))?;
    let limit = memory_limit_rises(pod)?;
    stage.say(format_args!("memory.max is {limit}, though the node has no room for a request"));
    stage.say(pod.event("ResizeWithdrawn", "Deferred")?);

    wait::until("the kubelet to have nothing pending", || {
        let object = pod.object()?;
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        ensure!(conditions.all(|condition| condition["type"] != "PodResizePending"), "it has");
        Ok(())
    })?;
    let (_, request) = pod.requests()?;
    ensure!(request == Workload::SMALL.memory_request, "its request is still {request}");
    ensure!(memory_limit_rises(pod)? >= limit, "the limit was withdrawn with the request");
    Ok(())
}

fn filler(stage: &Stage, requests: &Value) -> Value {
    bare_pod("filler", &[container("filler", &stage.image, &[], &json!({"requests": requests}))])
}
