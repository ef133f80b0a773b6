//! Sizes that the API server, the container runtime or a disruption budget would not have.

use anyhow::{Context, Result, ensure};
use headroom_model::{Bytes, Millicores};
use serde_json::{Value, json};

use crate::{
    install,
    journal::PORT,
    pod::Pod,
    policy::Policy,
    stage::Stage,
    wait,
    workload::{APP, Workload},
};

pub fn raised_to_a_fractional_maximum(stage: &Stage) -> Result<()> {
    let expected = json!({"request": "32Mi", "limit": "81Mi"});
    outgrows(stage, json!({"type": "Container", "max": {"memory": "0.08Gi"}}), &expected)
}

pub fn raised_at_the_largest_ratio(stage: &Stage) -> Result<()> {
    let expected = json!({"request": "64Mi", "limit": "128Mi"});
    outgrows(
        stage,
        json!({"type": "Container", "maxLimitRequestRatio": {"memory": "2"}}),
        &expected,
    )
}

/// A container that is killed at each start comes up under the range, and so does its successor.
fn outgrows(stage: &Stage, range: Value, expected: &Value) -> Result<()> {
    install::be_patient_with_the_webhook(&stage.kubectl)?;
    let spec = Value::from_iter([("limits", vec![range])]);
    let metadata = json!({"name": "range"});
    stage.kubectl.apply(
        &json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": spec}),
    )?;
    let hungry =
        Workload { memory_request: Bytes::mib(32), holds: Bytes::mib(66), ..Workload::ROOMY };
    let [pod] = stage.deploy(hungry)?;
    stage.govern(&Policy::new("Auto").growing_on("oomKill"))?;
    stage.say(pod.event("Raised", "memory")?);
    wait::until("it to stay up", || pod.journal())?;

    let successor = replace(stage, &pod)?;
    let has = memory(&successor)?;
    stage.say(format_args!("{successor} starts with {has}"));
    ensure!(has == *expected, "that is not {expected}");
    successor.ensure_never_restarted()
}

pub fn cut_no_further_than_a_pod_can_start(stage: &Stage) -> Result<()> {
    install::be_patient_with_the_webhook(&stage.kubectl)?;
    let [pod] = stage.deploy(Workload { holds: Bytes(0), ..Workload::ROOMY })?;
    stage.govern(&Policy::new("Auto").in_minutes().cutting_memory())?;
    stage.status_shows("that the last cut has passed", |status| {
        let advice = &status["recommendations"][0];
        [&advice["recommended"], &advice["current"]]
            .iter()
            .all(|it| it["limits"]["memory"] == "32Mi")
            && status["change"].is_null()
    })?;
    let successor = replace(stage, &pod)?;
    let has = memory(&successor)?;
    stage.say(format_args!("{successor} starts with {has}"));
    ensure!(has["limit"] == "32Mi", "it does not have the cut");
    successor.ensure_never_restarted()
}

pub fn restarted_one_at_a_time(stage: &Stage) -> Result<()> {
    let cut = Millicores(50);
    stage.kubectl.apply(&json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": APP},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": APP}}},
    }))?;
    let pods: [Pod; 2] = stage.deploy_with(Workload::ROOMY, |pod| {
        let app = &mut pod["containers"][0];
        app["resizePolicy"] = json!([{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]);
        app["readinessProbe"] = json!({
            "tcpSocket": {"port": PORT}, "initialDelaySeconds": 20, "periodSeconds": 2, "timeoutSeconds": 60,
        });
    })?;
    stage.kubectl.run(&["wait", "pods", "--all", "--for=condition=Ready", "--timeout=5m"])?;
    stage.govern(&Policy::new("Auto").restarting_all_for(cut))?;

    let mut fewest = pods.len();
    wait::until("both to be back with the cut", || {
        let statuses = stage.kubectl.list(&["pods"])?;
        let statuses = statuses.iter().map(|pod| &pod["status"]["containerStatuses"][0]);
        let ready: Vec<_> = statuses.filter(|status| status["ready"] == true).collect();
        fewest = fewest.min(ready.len());
        ensure!(ready.iter().filter(|it| it["restartCount"] == 1).count() == 2, "not yet");
        Ok(())
    })?;
    stage.say(format_args!("both were restarted, and at least {fewest} was Ready throughout"));
    ensure!(fewest == 1 && pods[0].cpu_request()? == cut, "that is not as the budget asks");
    Ok(())
}

/// Deletes the pod, and returns its successor once that serves.
fn replace(stage: &Stage, pod: &Pod) -> Result<Pod> {
    stage.kubectl.run(&["delete", "pod", &pod.name])?;
    wait::until("its successor to serve", || {
        let successor = stage.running_pods()?.pop().context("there is none")?;
        successor.journal()?;
        Ok(successor)
    })
}

fn memory(pod: &Pod) -> Result<Value> {
    let resources = &pod.object()?["spec"]["containers"][0]["resources"];
    Ok(json!({"request": resources["requests"]["memory"], "limit": resources["limits"]["memory"]}))
}
