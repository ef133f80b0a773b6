//! `updateStrategy.sloGuardrails`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Period, Query, Signed};
use crate::schema::{period_up_to, rule};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Guardrail {
    /// What status and logs call it.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// PromQL. Inside quotes, {{ .Namespace }} and {{ .WorkloadName }} stand for the workload's.
    #[schemars(with = "String", length(min = 1, max = 4096), transform = rule(
        "!self.contains('.PodName')",
        "not supported: remove .PodName; a guardrail judges the whole workload",
    ))]
    pub query: Query,
    /// The value that no series of the result may cross.
    #[schemars(transform = rule(
        "double(self) >= -1e300 && double(self) <= 1e300",
        "write a number with no unit, and in quotes unless whole",
    ))]
    pub threshold: Signed,
    /// On which side of the threshold a value is a breach.
    #[serde(default)]
    pub comparison: Comparison,
    /// How long after a change begins the query starts to count.
    #[serde(default = "default_window")]
    #[schemars(transform = period_up_to("720h"))]
    pub evaluation_window: Period,
}

const fn default_window() -> Period {
    Period(Duration::from_mins(5))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Comparison {
    #[default]
    Above,
    Below,
}

impl Guardrail {
    /// How long after a change begins the query starts to count.
    pub const fn window(&self) -> Duration {
        self.evaluation_window.0
    }

    pub fn is_breached_by(&self, value: f64) -> bool {
        match self.comparison {
            Comparison::Above => value > self.threshold.0,
            Comparison::Below => value < self.threshold.0,
        }
    }
}
