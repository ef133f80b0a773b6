//! The `guard` block.

use headroom_sizing::settings;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Period;
use crate::schema::period_up_to;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Guard {
    #[serde(flatten)]
    pub reactions: Reactions,
    /// The levels at which harm begins. They hold for every container of a pod.
    #[serde(default)]
    pub thresholds: Thresholds,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reactions {
    /// When the CPU limit throttles the container: Grow raises the limit, Report only says so.
    pub throttling: Option<Reaction>,
    /// When the container waits for a busy CPU: Grow raises the request, Report only says so.
    pub cpu_contention: Option<Reaction>,
    /// When the container stalls on memory or nears its limit: Grow raises the limit, Report only
    /// says so.
    pub memory_pressure: Option<Reaction>,
    /// After an OOM kill: Grow raises the memory limit, Report only says so.
    pub oom_kill: Option<Reaction>,
    /// Slows the container just short of its memory limit while that is raised, so that it is not
    /// killed. The agents need the chart's agent.brake.enabled.
    pub brake: Option<bool>,
    /// How long a raise must go unneeded before it is taken back a step.
    #[schemars(transform = period_up_to("720h"))]
    pub step_back_after: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Reaction {
    Grow,
    Report,
}

impl From<Reaction> for settings::Reaction {
    fn from(reaction: Reaction) -> Self {
        match reaction {
            Reaction::Grow => Self::Grow,
            Reaction::Report => Self::Report,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Thresholds {
    /// The percentage of time for which the CPU limit stops the container.
    #[serde(rename = "throttlingPercent")]
    #[schemars(range(min = 1, max = 100))]
    pub throttling: Option<u8>,
    /// The percentage of time for which the container waits for a CPU.
    #[serde(rename = "cpuContentionPercent")]
    #[schemars(range(min = 1, max = 100))]
    pub cpu_contention: Option<u8>,
    /// The percentage of time for which the container stalls on memory.
    #[serde(rename = "memoryPressurePercent")]
    #[schemars(range(min = 1, max = 100))]
    pub memory_pressure: Option<u8>,
    /// Memory that cannot be reclaimed, as a percentage of the limit.
    #[serde(rename = "memoryNearLimitPercent")]
    #[schemars(range(min = 50, max = 100))]
    pub memory_near_limit: Option<u8>,
}
