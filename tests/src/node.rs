//! The lab's node, for the stories that reach behind the API.

use std::{env, process::Command};

use anyhow::{Context, Result};
use headroom_model::{Bytes, Millicores};
use serde_json::Value;

use crate::{kubectl::Kubectl, process::Run};

/// Set by `cargo xtask lab-test`, to its own program.
pub const XTASK_VARIABLE: &str = "HEADROOM_XTASK";

pub(crate) fn shell(line: &str) -> Result<String> {
    let xtask = env::var_os(XTASK_VARIABLE).context("run this with `cargo xtask lab-test`")?;
    let output = Command::new(xtask).args(["lab", "node", line]).read()?;
    Ok(output.trim().to_owned())
}

/// The directory of the cgroup whose name holds `id`, a pod's UID or a container's ID.
pub(crate) fn cgroup(id: &str) -> Result<String> {
    // The systemd driver spells a UID's dashes as underscores.
    let pattern = id.replace('-', "?");
    shell(&format!("find /sys/fs/cgroup/kubepods* -name '*{pattern}*' -print -quit | grep ."))
}

/// What no pod that the API server knows of has requested.
pub(crate) fn room(kubectl: &Kubectl) -> Result<(Millicores, Bytes)> {
    let node = kubectl.get(&["node/node-1"])?;
    let (mut cpu, mut memory) = amounts(&node["status"]["allocatable"])?;
    let running = "--field-selector=status.phase!=Succeeded,status.phase!=Failed";
    for pod in kubectl.list(&["pods", "--all-namespaces", running])? {
        for container in pod["spec"]["containers"].as_array().into_iter().flatten() {
            let requests = amounts(&container["resources"]["requests"])?;
            cpu -= requests.0;
            memory -= requests.1;
        }
    }
    Ok((cpu, memory))
}

pub(crate) fn amounts(resources: &Value) -> Result<(Millicores, Bytes)> {
    let amount = |name| resources[name].as_str().unwrap_or("0");
    Ok((amount("cpu").parse()?, amount("memory").parse()?))
}
