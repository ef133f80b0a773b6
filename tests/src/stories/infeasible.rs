//! Kubelets that refuse one resource's resizes. The guard must go on all the same.

use anyhow::{Result, bail};
use headroom_model::{Bytes, Millicores};
use headroom_testkit::wait;
use serde_json::{Value, json};

use crate::{env::TestEnv, node, pod::Pod, policy::Policy, workload::Workload};

const CONFIG: &str = "/lab/kubelet.json";

pub fn refused_for_swap(env: &TestEnv) -> Result<()> {
    with_kubelet(&json!({"memorySwap": {"swapBehavior": "LimitedSwap"}}), || {
        let [pod] = env.deploy(Workload { cpu_request: Millicores(400), ..Workload::ROOMY })?;
        let policy = Policy::new("Auto").in_minutes().growing_on("oomKill");
        env.apply_policy(&policy.with("memory.allowDecrease", true))?;
        env.log(pod.event("ResizeWithdrawn", "Infeasible")?);
        env.log(pod.event("ResizeConfirmed", "cpu")?);
        is_guarded(env, &pod)
    })
}

pub fn refused_for_exclusive_cores(env: &TestEnv) -> Result<()> {
    with_kubelet(&json!({"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "100m"}}), || {
        let (cpu, memory) = (Millicores(500), Bytes::mib(64));
        let exact = Workload {
            cpu_request: cpu,
            cpu_limit: cpu,
            memory_request: memory,
            ..Workload::SMALL
        };
        let [pod] = env.deploy(exact)?;
        let policy =
            Policy::new("Auto").sizing_in_seconds().with("cpu.maxAllowed", Millicores(300));
        env.apply_policy(&policy.growing_on("oomKill"))?;
        env.log(pod.event("ResizeWithdrawn", "Infeasible")?);
        is_guarded(env, &pod)
    })
}

/// Two kills, since the first raise must not be taken for a refused one.
fn is_guarded(env: &TestEnv, pod: &Pod) -> Result<()> {
    for (taken, limit) in [(80, 128), (150, 192)] {
        // A kill before the last raise has reached the pod's cgroup brings no other, so it asks again.
        wait::until(&format!("a memory limit of {limit}Mi"), || {
            if pod.journal()?.memory_limits().any(|(_, max)| max >= Bytes::mib(limit)) {
                return Ok(());
            }
            pod.post(&format!("grow/{taken}Mi/1/0"))?;
            bail!("it has asked for {taken}Mi")
        })?;
        env.log(pod.event("Raised", &format!("/{limit}Mi"))?);
    }
    wait::until_true("its status to show both kills", || Ok(pod.restarts()? >= 2))
}

fn with_kubelet(settings: &Value, story: impl FnOnce() -> Result<()>) -> Result<()> {
    let restart = |config: &Value| {
        node::shell(&format!(
            "systemctl stop kubelet && echo '{config}' >{CONFIG} && \
             rm -f /var/lib/kubelet/cpu_manager_state && systemctl start kubelet"
        ))
    };
    let usual: Value = serde_json::from_str(&node::shell(&format!("cat {CONFIG}"))?)?;
    let fields = [&usual, settings].into_iter().filter_map(Value::as_object).flatten();
    restart(&fields.map(|(name, value)| (name.clone(), value.clone())).collect())?;
    let outcome = story();
    restart(&usual).and(outcome)
}
