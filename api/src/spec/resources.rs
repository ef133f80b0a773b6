//! The `cpu` and `memory` blocks.

use headroom_model::{Amount, Bytes, Millicores, Ratio, Resource, RuntimeKind};
use headroom_sizing::{
    recommend::{Controlled, History, ResourceTuning, Tuning},
    settings::{Boost, ContainerSettings},
};
use schemars::{JsonSchema, transform::Transform};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Bound, Decimal, Period, Reactions, inherited_whole};
use crate::schema::{Shape, decimal_within, period_up_to, rule, unsupported};

#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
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
    #[default(Decimal(1.0))]
    pub throttling_target_percent: Decimal,
    /// More CPU from a container's start until its pod is Ready. It is inherited as a whole.
    #[serde(serialize_with = "inherited_whole")]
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

#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(
    transform = bounds_in_order(),
    transform = unsupported("startupBoost", Shape::Block, "move it under cpu"),
)]
pub struct Memory {
    #[serde(flatten)]
    pub sizing: Sizing<Bytes>,
    /// A memory limit is lowered no closer than this percentage to the memory in use.
    #[schemars(range(min = 0, max = 100))]
    #[default(10)]
    pub decrease_usage_margin_percent: u8,
    /// Sizes memory from the CPU recommendation instead of from usage: this many GiB per core.
    #[schemars(transform = decimal_within(0.001, 1000.0))]
    pub memory_from_cpu_ratio: Option<Decimal>,
    /// Reclaims page cache in small steps until some is read back, so that only the cache in use
    /// holds up a fall. The agents need the chart's agent.brake.enabled, and Linux 5.19.
    pub probe_cache: bool,
}

/// The fields that both resources have.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", bound = "A: Amount", default)]
#[schemars(bound = "A: Amount", rename = "Sizing")]
pub struct Sizing<A: Amount> {
    /// The percentile of usage that the request is to cover, from 50 to 100. 0 counts as not set.
    #[schemars(transform = rule(
        "self == 0 || (self >= 50 && self <= 100)",
        "write a percentile from 50 to 100, such as 95",
    ))]
    #[default(cpu_or_memory(A::RESOURCE, 90, 99))]
    pub percentile: u8,
    /// The percentage that is added on top of usage.
    #[schemars(transform = decimal_within(0.0, 900.0))]
    #[default(Decimal(cpu_or_memory(A::RESOURCE, 4.0, 12.0)))]
    pub overhead: Decimal,
    /// How much of the swing in usage within an hour is added on top, from "0" to "1".
    #[schemars(transform = decimal_within(0.0, 1.0))]
    #[default(Decimal(cpu_or_memory(A::RESOURCE, 0.2, 0.15)))]
    pub burst_sensitivity: Decimal,
    /// The least that is recommended.
    #[default(Bound(A::new(cpu_or_memory(A::RESOURCE, Millicores(1).get(), Bytes::mib(4).get()))))]
    pub min_allowed: Bound<A>,
    /// The most that a request or a limit is given, by a planned change or by the guard. Without
    /// it, the guard stops at four times the size that you gave the container.
    pub max_allowed: Option<Bound<A>>,
    /// Whether planned changes touch limits as well as requests. The guard raises limits either
    /// way. If it is not set, they touch only the limits of Guaranteed pods.
    pub controlled_values: Option<ControlledValues>,
    /// Makes a planned limit this multiple of the request, from 1 to 100, except in a Guaranteed
    /// pod. It needs controlledValues: RequestsAndLimits. Without it, a limit follows peak usage.
    #[schemars(transform = decimal_within(1.0, 100.0))]
    pub limit_multiplier: Option<Decimal>,
    /// Whether a planned change may lower this resource under what you wrote. What Headroom has
    /// added is taken back either way.
    #[default(cpu_or_memory(A::RESOURCE, true, false))]
    pub allow_decrease: bool,
    /// Sets maxIncreasePercent and maxDecreasePercent at once.
    #[schemars(range(min = 1, max = 100))]
    // The merge expands it within each layer, so it is no setting of its own.
    #[serde(skip_serializing)]
    pub max_change_percent: Option<u8>,
    /// The largest rise in one planned change.
    #[schemars(range(min = 1, max = 1000))]
    pub max_increase_percent: Option<u16>,
    /// The largest fall in one planned change.
    #[schemars(range(min = 1, max = 100))]
    #[default(cpu_or_memory(A::RESOURCE, 50, 30))]
    pub max_decrease_percent: u8,
}

fn cpu_or_memory<T>(resource: Resource, cpu: T, memory: T) -> T {
    if resource == Resource::Cpu { cpu } else { memory }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ControlledValues {
    RequestsOnly,
    RequestsAndLimits,
}

impl<A: Amount> From<&Sizing<A>> for ResourceTuning<A> {
    fn from(sizing: &Sizing<A>) -> Self {
        Self {
            percentile: Ratio::percent(sizing.percentile),
            overhead: sizing.overhead.0 / 100.0,
            burst_sensitivity: sizing.burst_sensitivity.0,
            // A request of zero is no request, and would change the pod's QoS class.
            min_allowed: sizing.min_allowed.0.max(A::UNIT),
            max_allowed: sizing.max_allowed.map(|bound| bound.0),
            controlled: match sizing.controlled_values {
                None => Controlled::ByQosClass,
                Some(ControlledValues::RequestsOnly) => Controlled::RequestsOnly,
                Some(ControlledValues::RequestsAndLimits) => Controlled::RequestsAndLimits,
            },
            limit_multiplier: sizing.limit_multiplier.map(|multiplier| multiplier.0),
            allow_decrease: sizing.allow_decrease,
            max_increase: sizing.max_increase_percent.map(|percent| f64::from(percent) / 100.0),
            max_decrease: Ratio::percent(sizing.max_decrease_percent),
        }
    }
}

/// Converts the blocks that can differ from one container to the next.
pub(crate) fn container_settings(
    cpu: &Cpu,
    memory: &Memory,
    guard: &Reactions,
    history: History,
    runtime: Option<RuntimeKind>,
) -> ContainerSettings {
    let tuning = Tuning {
        cpu: (&cpu.sizing).into(),
        memory: (&memory.sizing).into(),
        history,
        throttling_target: cpu.throttling_target_percent.percent(),
        memory_per_core: memory.memory_from_cpu_ratio.map(|gib| Bytes::gib(1).scale(gib.0)),
        decrease_usage_margin: Ratio::percent(memory.decrease_usage_margin_percent),
        braked: guard.brake,
        runtime,
    };
    let boost = (cpu.startup_boost)
        .map(|boost| Boost { multiplier: boost.multiplier.0, duration: boost.duration.0 })
        .filter(|boost| boost.multiplier > 1.0);
    ContainerSettings {
        excluded: false,
        tuning,
        guard: guard.into(),
        boost,
        probe_cache: memory.probe_cache,
    }
}

fn bounds_in_order() -> impl Transform {
    // `string(int)` has no size estimate, which would put the rule over the cost budget.
    let [min, max] = ["self.minAllowed", "self.maxAllowed"].map(|path| {
        format!("(type({path}) == int ? quantity('0').add(int({path})) : quantity({path}))")
    });
    rule(
        format!("!has(self.minAllowed) || !has(self.maxAllowed) || !{min}.isGreaterThan({max})"),
        "minAllowed must not be above maxAllowed; lower the one or raise the other",
    )
}
