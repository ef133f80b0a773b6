//! The `cpu` and `memory` blocks.

use headroom_model::{Amount, Bytes, Millicores};
use headroom_sizing::recommend::Controlled;
use schemars::{JsonSchema, transform::Transform};
use serde::Deserialize;

use super::{Bound, Decimal, Period};
use crate::schema::{Shape, decimal_within, period_up_to, rule, unsupported};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = bounds_in_order(),
    transform = unsupported("memoryFromCpuRatio", Shape::Scalar, "move it under memory"),
    transform = unsupported("decreaseUsageMarginPercent", Shape::Scalar, "move it under memory"),
)]
pub struct Cpu {
    #[serde(flatten)]
    pub sizing: Sizing<Millicores>,
    /// The percentage of time for which a recommended CPU limit may throttle the container.
    #[schemars(transform = decimal_within(0.0, 50.0))]
    pub throttling_target_percent: Option<Decimal>,
    /// More CPU from a container's start until its pod is Ready. It is inherited as a whole.
    pub startup_boost: Option<StartupBoost>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub struct StartupBoost {
    /// What the CPU request and limit are multiplied by, up to 10. 1 turns an inherited boost off.
    #[schemars(transform = decimal_within(1.0, 10.0))]
    pub multiplier: Decimal,
    /// The boost ends after this long, even if the pod is not Ready.
    #[schemars(transform = period_up_to("1h"))]
    pub duration: Period,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = bounds_in_order(),
    transform = unsupported("startupBoost", Shape::Block, "move it under cpu"),
)]
pub struct Memory {
    #[serde(flatten)]
    pub sizing: Sizing<Bytes>,
    /// A memory limit is lowered no closer than this percentage to the memory in use.
    #[schemars(range(min = 0, max = 100))]
    pub decrease_usage_margin_percent: Option<u8>,
    /// Sizes memory from the CPU recommendation instead of from usage: this many GiB per core.
    #[schemars(transform = decimal_within(0.001, 1000.0))]
    pub memory_from_cpu_ratio: Option<Decimal>,
}

/// The fields that both resources have.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", bound = "A: Amount")]
#[schemars(bound = "A: Amount", rename = "Sizing")]
pub struct Sizing<A> {
    /// The percentile of usage that the request is to cover, from 50 to 100. 0 counts as not set.
    #[schemars(transform = rule(
        "self == 0 || (self >= 50 && self <= 100)",
        "write a percentile from 50 to 100, such as 95",
    ))]
    pub percentile: Option<u8>,
    /// The percentage that is added on top of usage.
    #[schemars(transform = decimal_within(0.0, 900.0))]
    pub overhead: Option<Decimal>,
    /// How much of the swing in usage from hour to hour is added on top, from "0" to "1".
    #[schemars(transform = decimal_within(0.0, 1.0))]
    pub burst_sensitivity: Option<Decimal>,
    /// The least that is recommended.
    pub min_allowed: Option<Bound<A>>,
    /// The most that a request or a limit is given, by a planned change or by the guard. Without
    /// it, the guard stops at four times the size that you gave the container.
    pub max_allowed: Option<Bound<A>>,
    /// Whether planned changes touch limits as well as requests. The guard raises limits either way.
    pub controlled_values: Option<ControlledValues>,
    /// Whether a planned change may lower this resource under what you wrote. What Headroom has
    /// added is taken back either way.
    pub allow_decrease: Option<bool>,
    /// Sets maxIncreasePercent and maxDecreasePercent at once.
    #[schemars(range(min = 1, max = 100))]
    pub max_change_percent: Option<u8>,
    /// The largest rise in one planned change.
    #[schemars(range(min = 1, max = 1000))]
    pub max_increase_percent: Option<u16>,
    /// The largest fall in one planned change.
    #[schemars(range(min = 1, max = 100))]
    pub max_decrease_percent: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum ControlledValues {
    RequestsOnly,
    RequestsAndLimits,
}

impl From<ControlledValues> for Controlled {
    fn from(values: ControlledValues) -> Self {
        match values {
            ControlledValues::RequestsOnly => Self::RequestsOnly,
            ControlledValues::RequestsAndLimits => Self::RequestsAndLimits,
        }
    }
}

fn bounds_in_order() -> impl Transform {
    // `string(int)` has no size estimate, which would put the rule over the cost budget.
    let [min, max] = ["self.minAllowed", "self.maxAllowed"]
        .map(|it| format!("(type({it}) == int ? quantity('0').add(int({it})) : quantity({it}))"));
    rule(
        format!("!has(self.minAllowed) || !has(self.maxAllowed) || !{min}.isGreaterThan({max})"),
        "minAllowed must not be above maxAllowed; lower the one or raise the other",
    )
}
