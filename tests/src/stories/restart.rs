//! What a new controller knows of its predecessor's work.

use anyhow::{Result, ensure};
use headroom_model::Millicores;
use serde_json::Value;

use super::rollout::{load_returns, shrunk_pod};
use crate::{
    env::{SIZING, TestEnv},
    install,
    kubectl::cpu,
    policy::Policy,
    workload::Workload,
};

pub fn reverted_by_a_new_controller(env: &TestEnv) -> Result<()> {
    let pod = shrunk_pod(env)?;
    install::without_controller(&env.kubectl, || Ok(()))?;
    env.log("the controller has been replaced");
    load_returns(env, &pod)
}

/// The pod is busy for the first controller only, so the second can know of that only from storage.
pub fn history_kept(env: &TestEnv) -> Result<()> {
    const BUSY: Millicores = Millicores(300);
    let [pod] = env.deploy(Workload { burns: BUSY, ..Workload::OVERSIZED })?;
    env.apply_policy(&Policy::new("Recommend").sizing_in_seconds())?;
    let before = recommended_cpu(&env.state_becomes("Recommending")?)?;
    pod.post("burn/10m")?;

    install::without_controller(&env.kubectl, || {
        let forget = r#"--patch={"status": {"state": "", "recommendations": null}}"#;
        env.kubectl
            .run(&["patch", SIZING, "--subresource=status", "--type=merge", forget])
            .map(drop)
    })?;
    let after = recommended_cpu(&env.state_becomes("Recommending")?)?;
    env.log(format!("the old controller recommended {before}, and the new one {after}"));
    ensure!(after.0 * 3 >= BUSY.0 * 2, "the busy time has been forgotten");
    Ok(())
}

fn recommended_cpu(status: &Value) -> Result<Millicores> {
    cpu(&status["recommendations"][0]["recommended"]["requests"])
}
