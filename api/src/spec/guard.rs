//! The `guard` block.

use std::time::Duration;

use headroom_model::Ratio;
use headroom_sizing::settings::{self, GuardSettings};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::Period;
use crate::schema::period_up_to;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Guard {
    #[serde(flatten)]
    pub reactions: Reactions,
    /// The levels at which harm begins. They hold for every container of a pod.
    pub thresholds: Thresholds,
}

#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Reactions {
    /// When the CPU limit throttles the container: Grow raises the limit, Report only says so.
    #[default(Reaction::Grow)]
    pub throttling: Reaction,
    /// When the container waits for a busy CPU: Grow raises the request, Report only says so.
    #[default(Reaction::Grow)]
    pub cpu_contention: Reaction,
    /// When the container stalls on memory or nears its limit: Grow raises the limit, Report only
    /// says so.
    #[default(Reaction::Grow)]
    pub memory_pressure: Reaction,
    /// After an OOM kill: Grow raises the memory limit, Report only says so.
    #[default(Reaction::Grow)]
    pub oom_kill: Reaction,
    /// Slows the container just short of its memory limit while that is raised, so that it is not
    /// killed. The agents need the chart's agent.brake.enabled.
    pub brake: bool,
    /// How long a raise must go unneeded before it is taken back a step.
    #[schemars(transform = period_up_to("720h"))]
    #[default(Period(Duration::from_hours(1)))]
    pub step_back_after: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reaction {
    Grow,
    Report,
}

impl From<&Reactions> for GuardSettings {
    fn from(guard: &Reactions) -> Self {
        Self {
            throttling: guard.throttling.into(),
            cpu_contention: guard.cpu_contention.into(),
            memory_pressure: guard.memory_pressure.into(),
            oom_kill: guard.oom_kill.into(),
            step_back_after: guard.step_back_after.0,
        }
    }
}

impl From<Reaction> for settings::Reaction {
    fn from(reaction: Reaction) -> Self {
        match reaction {
            Reaction::Grow => Self::Grow,
            Reaction::Report => Self::Report,
        }
    }
}

#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Thresholds {
    /// The percentage of time for which the CPU limit stops the container.
    #[schemars(range(min = 1, max = 100))]
    #[default(agent_default(|agent| agent.throttled))]
    pub throttling_percent: u8,
    /// The percentage of time for which the container waits for a CPU.
    #[schemars(range(min = 1, max = 100))]
    #[default(agent_default(|agent| agent.cpu_pressure))]
    pub cpu_contention_percent: u8,
    /// The percentage of time for which the container stalls on memory.
    #[schemars(range(min = 1, max = 100))]
    #[default(agent_default(|agent| agent.memory_pressure))]
    pub memory_pressure_percent: u8,
    /// Memory that cannot be reclaimed, as a percentage of the limit.
    #[schemars(range(min = 50, max = 100))]
    #[default(agent_default(|agent| agent.memory_near_limit))]
    pub memory_near_limit_percent: u8,
}

/// The percentage that agents use for a pod with no policy, which is also the built-in value.
fn agent_default(threshold: fn(headroom_model::Thresholds) -> Ratio) -> u8 {
    (threshold(headroom_model::Thresholds::default()).basis_points() / 100) as u8
}

impl From<&Thresholds> for headroom_model::Thresholds {
    fn from(thresholds: &Thresholds) -> Self {
        Self {
            throttled: Ratio::percent(thresholds.throttling_percent),
            cpu_pressure: Ratio::percent(thresholds.cpu_contention_percent),
            memory_pressure: Ratio::percent(thresholds.memory_pressure_percent),
            memory_near_limit: Ratio::percent(thresholds.memory_near_limit_percent),
        }
    }
}
