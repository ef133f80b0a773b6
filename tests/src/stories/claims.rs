//! What Recommend claims and `preview` shows is what Auto then does, by the node's own count.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use headroom_model::{Bytes, Millicores};
use headroom_testkit::{Run, process::program, wait};
use serde_json::{Value, json};

use crate::{
    env::TestEnv,
    kubectl::text,
    pod::Pod,
    policy::Policy,
    workload::{Workload, container},
};

const GENEROUS: Workload = Workload { cpu_request: Millicores(400), ..Workload::ROOMY };
/// Far above its usage, so that the claim does not drift with the node's noise.
const LEAST: Millicores = Millicores(100);

pub fn claimed_and_freed(env: &TestEnv) -> Result<()> {
    let [pod] = env.deploy(GENEROUS)?;
    is_true(env, &pod, Millicores(300), "DecreaseNotAllowed")
}

pub fn claimed_of_a_guaranteed_pod(env: &TestEnv) -> Result<()> {
    let exact = Workload { cpu_limit: Millicores(400), memory_request: Bytes::mib(64), ..GENEROUS };
    let [pod] = env.deploy(exact)?;
    is_true(env, &pod, Millicores(0), "QosClass")
}

pub fn claimed_beside_an_init_container(env: &TestEnv) -> Result<()> {
    let resources = json!({"requests": {"cpu": "250m"}});
    let init = container("migrate", &env.image, &["--help".into()], &resources);
    let [pod] = env.deploy_with(GENEROUS, |pod| pod["initContainers"] = json!([init]))?;
    is_true(env, &pod, Millicores(150), "InitContainer")
}

fn is_true(env: &TestEnv, pod: &Pod, saving: Millicores, reason: &str) -> Result<()> {
    let cpu = json!({"minAllowed": LEAST, "controlledValues": "RequestsOnly"});
    let policy = |mode| Policy::new(mode).in_minutes().with("cpu", &cpu);
    let claims = |status: &Value| {
        let savings = &status["savings"];
        savings["cpuRequestReduction"] == json!(saving) && savings["memoryRequestReduction"] == "0"
    };
    let before = counted(env, pod)?;
    env.apply_policy(&policy("Recommend"))?;
    let status = env.status_shows(&format!("a claim of {saving}, and {reason}"), |status| {
        let advice = &status["recommendations"][0];
        let is_final = advice["recommended"]["requests"]["cpu"] == json!(LEAST);
        is_final && claims(status) && advice["outOfReach"].to_string().contains(reason)
    })?;
    for rest in status["recommendations"][0]["outOfReach"].as_array().into_iter().flatten() {
        env.log(format!("out of reach: {}", text(&rest["message"])));
    }

    let mut preview = Command::new(program("kubectl-headroom"));
    preview.args(["preview", "--output=json", "--namespace", env.kubectl.namespace()]);
    let preview: Value = serde_json::from_str(&preview.read()?)?;
    let previewed: Millicores = text(&preview["items"][0]["next"]["requests"]["cpu"]).parse()?;

    env.apply_policy(&policy("Auto"))?;
    let status = env.status_shows("that it has settled on its claim", |status| {
        let advice = &status["recommendations"][0];
        let is_auto = status["state"] != "Recommending";
        is_auto
            && claims(status)
            && advice["reachable"] == advice["inForce"]
            && status["change"].is_null()
    })?;
    if saving > Millicores(0) {
        let first = text(&status["record"]["history"][0]["to"]);
        ensure!(first.starts_with(&format!("cpu {previewed}/")), "{previewed} became {first}");
        env.log(format!("preview showed {previewed}, and the first resize gave {first}"));
    }
    wait::until("the node to count what was claimed", || {
        let (cpu, memory) = counted(env, pod)?;
        ensure!((cpu + saving, memory) == before, "it went from {before:?} to {cpu} and {memory}");
        env.log(format!("{saving} was claimed, and the node went from {} to {cpu}", before.0));
        Ok(())
    })
}

/// The pod's row in `kubectl describe node`.
fn counted(env: &TestEnv, pod: &Pod) -> Result<(Millicores, Bytes)> {
    let description = env.kubectl.run(&["describe", "node/node-1"])?;
    let mut rows = description.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let row = rows.find(|row| row.len() > 6 && row[1] == pod.name).context("the node lacks it")?;
    Ok((row[2].parse()?, row[6].parse()?))
}
