//! What a new controller knows of its predecessor's work.

use anyhow::{Result, ensure};
use headroom_model::Millicores;
use serde_json::Value;

use super::rollout::{load_returns, shrunk_pod};
use crate::{
    install,
    kubectl::cpu,
    policy::Policy,
    stage::{SIZING, Stage},
    workload::Workload,
};

pub fn reverted_by_a_new_controller(stage: &Stage) -> Result<()> {
    let pod = shrunk_pod(stage)?;
    install::without_controller(&stage.kubectl, || Ok(()))?;
    stage.say("the controller has been replaced");
    load_returns(stage, &pod)
}

/// The pod is busy for the first controller only, so the second can know of that only from storage.
pub fn history_kept(stage: &Stage) -> Result<()> {
    const BUSY: Millicores = Millicores(300);
    let [pod] = stage.deploy(Workload { burns: BUSY, ..Workload::OVERSIZED })?;
    stage.govern(&Policy::new("Recommend").sizing_in_seconds())?;
    let before = recommended_cpu(&stage.state_becomes("Recommending")?)?;
    pod.order("burn/10m")?;

    install::without_controller(&stage.kubectl, || {
        let forget = r#"--patch={"status": {"state": "", "recommendations": null}}"#;
        stage
            .kubectl
            .run(&["patch", SIZING, "--subresource=status", "--type=merge", forget])
            .map(drop)
    })?;
    let after = recommended_cpu(&stage.state_becomes("Recommending")?)?;
    stage.say(format_args!("the old controller recommended {before}, and the new one {after}"));
    ensure!(after.0 * 3 >= BUSY.0 * 2, "the busy time has been forgotten");
    Ok(())
}

fn recommended_cpu(status: &Value) -> Result<Millicores> {
    cpu(&status["recommendations"][0]["recommended"]["requests"])
}
