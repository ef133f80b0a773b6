//! The benchmarks of size, each at a tenth and in full. docs/performance.md gives their methods.

use std::process::Command;

use anyhow::Result;
use headroom_tests::{bench::Report, process::Run};

use super::agent::program;
use crate::lab::{Lab, Options, Parts};

const SCALE: &str = "headroom-scale";
const CONTROLLER: &str = "headroom-controller";

pub(super) fn streams<const NODES: usize>() -> Result<Report> {
    let mut scale = Command::new(program(SCALE)?);
    let scale = scale.arg("streams").arg(program(CONTROLLER)?).arg(NODES.to_string());
    Ok(serde_json::from_str(&scale.read()?)?)
}

/// In a lab of its own, in which nothing but Headroom acts on the pods.
pub(super) fn api_writes<const NODES: usize>(options: &Options) -> Result<Report> {
    let (scale, controller) = (program(SCALE)?, program(CONTROLLER)?);
    let lab = Lab::named("bench-api")?;
    let _lease = lab.up(Parts::ApiServer, options)?;
    let mut scale = lab.command(scale);
    let scale = scale.arg("api-writes").arg(controller).arg(NODES.to_string());
    Ok(serde_json::from_str(&scale.read()?)?)
}
