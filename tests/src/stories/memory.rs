//! Pods that run into their memory limit.

use std::time::Duration;

use anyhow::{Result, ensure};
use headroom_model::{Amount, Bytes};
use headroom_testkit::wait;
use serde_json::json;

use crate::{env::TestEnv, journal::Fact, node, pod::Pod, policy::Policy, workload::Workload};

const LIMIT: Bytes = Workload::SMALL.memory_limit;
/// Over the limit, yet within one raise of it.
const TOO_MUCH: Bytes = Bytes::mib(66);
const STAYS_UP: Duration = Duration::from_secs(10);

pub fn oom_loop(env: &TestEnv) -> Result<()> {
    let [pod] = env.deploy(Workload { holds: TOO_MUCH, ..Workload::SMALL })?;
    wait::until_true("a restart", || Ok(pod.restarts()? > 0))?;
    env.log("it is killed each time it starts");
    env.apply_policy(&Policy::new("Auto").growing_on("oomKill"))?;
    env.log(pod.event("Raised", "memory")?);
    env.log(pod.event("ResizeConfirmed", "memory")?);
    stays_up(env, &pod)
}

/// A kubelet can leave the pod's cgroup at its old limit when it raises a container that is down.
/// That takes a race, so the story lowers the cgroup itself.
pub fn left_behind(env: &TestEnv) -> Result<()> {
    let raised = Workload { holds: TOO_MUCH, memory_limit: LIMIT + LIMIT, ..Workload::SMALL };
    let [pod] = env.deploy(raised)?;
    node::shell(&format!("echo {} >$(dirname {})/memory.max", LIMIT.get(), pod.cgroup()?))?;
    wait::until_true("a second kill", || Ok(pod.restarts()? > 1))?;
    env.apply_policy(&Policy::new("Auto").growing_on("oomKill"))?;
    env.log(pod.event("Raised", "cgroup")?);
    stays_up(env, &pod)
}

/// The limit may rise no further, so the nudge has to move the request.
pub fn left_behind_at_the_maximum(env: &TestEnv) -> Result<()> {
    env.apply_limit_range(&json!({"type": "Container", "max": {"memory": LIMIT + LIMIT}}))?;
    left_behind(env)
}

fn stays_up(env: &TestEnv, pod: &Pod) -> Result<()> {
    let limit = memory_limit_rises(pod)?;
    env.log(format!("memory.max is {limit}, and it holds its {TOO_MUCH}"));
    let container = || Ok::<_, anyhow::Error>(pod.container_status()?["containerID"].take());
    let survivor = wait::until("its status to say that it runs", || {
        ensure!(pod.container_status()?["ready"] == true, "it does not");
        container()
    })?;
    std::thread::sleep(STAYS_UP);
    ensure!(container()? == survivor && pod.journal().is_ok(), "it was killed again");
    env.log(format!("{STAYS_UP:?} later it is still up"));
    Ok(())
}

/// Kubernetes shows nothing of this kill: no restart, and no `OOMKilled`.
pub fn worker_killed(env: &TestEnv) -> Result<()> {
    let [pod] = env.deploy(Workload { holds: Bytes(0), ..Workload::SMALL })?;
    env.apply_policy(&Policy::new("Auto").growing_on("oomKill"))?;

    // What the kubelet's singleProcessOOMKill does, for this container alone.
    node::shell(&format!("echo 0 >{}/memory.oom.group", pod.cgroup()?))?;

    pod.post(&format!("worker/{TOO_MUCH}"))?;
    pod.sees("its worker killed", |journal| journal.latest(|fact| fact == Fact::WorkerKilled))?;
    env.log(format!("memory.max is {}", memory_limit_rises(&pod)?));
    env.log(pod.event("Raised", "memory")?);

    pod.post(&format!("worker/{TOO_MUCH}"))?;
    pod.sees("a worker get its memory", |journal| {
        journal.latest(|fact| fact == Fact::WorkerHolding(TOO_MUCH))
    })?;
    pod.ensure_never_restarted()
}

fn memory_limit_rises(pod: &Pod) -> Result<Bytes> {
    pod.sees(&format!("a memory limit above {LIMIT}"), |journal| {
        journal.memory_limits().last().map(|(_, limit)| limit).filter(|&limit| limit > LIMIT)
    })
}
