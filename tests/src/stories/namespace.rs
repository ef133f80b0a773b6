//! Sizes that the API server, the container runtime or a disruption budget would not have.

use anyhow::{Context, Result, ensure};
use headroom_model::{Bytes, Millicores};
use headroom_testkit::wait;
use serde_json::{Value, json};

use crate::{
    env::TestEnv,
    install,
    journal::PORT,
    pod::Pod,
    policy::Policy,
    workload::{APP, Workload},
};

pub fn raised_to_a_fractional_maximum(env: &TestEnv) -> Result<()> {
    let expected = json!({"request": "32Mi", "limit": "81Mi"});
    outgrows(env, &json!({"type": "Container", "max": {"memory": "0.08Gi"}}), &expected)
}

pub fn raised_at_the_largest_ratio(env: &TestEnv) -> Result<()> {
    let expected = json!({"request": "64Mi", "limit": "128Mi"});
    outgrows(env, &json!({"type": "Container", "maxLimitRequestRatio": {"memory": "2"}}), &expected)
}

/// A container that is killed at each start comes up under the range, and so does its successor.
fn outgrows(env: &TestEnv, range: &Value, expected: &Value) -> Result<()> {
    install::be_patient_with_the_webhook(&env.kubectl)?;
    env.apply_limit_range(range)?;
    let hungry =
        Workload { memory_request: Bytes::mib(32), holds: Bytes::mib(66), ..Workload::ROOMY };
    let [pod] = env.deploy(hungry)?;
    env.apply_policy(&Policy::new("Auto").growing_on("oomKill"))?;
    env.log(pod.event("Raised", "memory")?);
    wait::until("it to stay up", || pod.journal())?;

    let successor = replace(env, &pod)?;
    let has = memory(&successor)?;
    env.log(format!("{successor} starts with {has}"));
    ensure!(has == *expected, "that is not {expected}");
    successor.ensure_never_restarted()
}

pub fn cut_no_further_than_a_pod_can_start(env: &TestEnv) -> Result<()> {
    install::be_patient_with_the_webhook(&env.kubectl)?;
    let [pod] = env.deploy(Workload { holds: Bytes(0), ..Workload::ROOMY })?;
    env.apply_policy(&Policy::new("Auto").in_minutes().cutting_memory())?;
    env.status_shows("that the last cut has passed", |status| {
        let advice = &status["recommendations"][0];
        let is_cut = |size: &str| advice[size]["limits"]["memory"] == "32Mi";
        is_cut("recommended") && is_cut("current") && status["change"].is_null()
    })?;
    let successor = replace(env, &pod)?;
    let has = memory(&successor)?;
    env.log(format!("{successor} starts with {has}"));
    ensure!(has["limit"] == "32Mi", "it does not have the cut");
    successor.ensure_never_restarted()
}

pub fn restarted_one_at_a_time(env: &TestEnv) -> Result<()> {
    let cut = Millicores(50);
    env.kubectl.apply(&json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": APP},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": APP}}},
    }))?;
    let pods: [Pod; 2] = env.deploy_with(Workload::ROOMY, |pod| {
        let app = &mut pod["containers"][0];
        app["resizePolicy"] = json!([{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]);
        app["readinessProbe"] = json!({
            "tcpSocket": {"port": PORT}, "initialDelaySeconds": 20, "periodSeconds": 2, "timeoutSeconds": 60,
        });
    })?;
    env.kubectl.run(&["wait", "pods", "--all", "--for=condition=Ready", "--timeout=5m"])?;
    env.apply_policy(&Policy::new("Auto").restarting_all_for(cut))?;

    let mut fewest = pods.len();
    wait::until_true("both to be back with the cut", || {
        let statuses = env.kubectl.list(&["pods"])?;
        let statuses = statuses.iter().map(|pod| &pod["status"]["containerStatuses"][0]);
        let ready: Vec<_> = statuses.filter(|status| status["ready"] == true).collect();
        fewest = fewest.min(ready.len());
        Ok(ready.iter().filter(|status| status["restartCount"] == 1).count() == 2)
    })?;
    env.log(format!("both were restarted, and at least {fewest} was Ready throughout"));
    ensure!(fewest == 1 && pods[0].cpu_request()? == cut, "that is not as the budget asks");
    Ok(())
}

/// Deletes the pod, and returns its successor once that serves.
fn replace(env: &TestEnv, pod: &Pod) -> Result<Pod> {
    env.kubectl.run(&["delete", "pod", &pod.name])?;
    wait::until("its successor to serve", || {
        let successor = env.running_pods()?.pop().context("there is none")?;
        successor.journal()?;
        Ok(successor)
    })
}

fn memory(pod: &Pod) -> Result<Value> {
    let resources = &pod.object()?["spec"]["containers"][0]["resources"];
    Ok(json!({"request": resources["requests"]["memory"], "limit": resources["limits"]["memory"]}))
}
