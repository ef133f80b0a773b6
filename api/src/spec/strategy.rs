//! The `updateStrategy` block.

use std::num::NonZeroU32;

use headroom_model::{Bytes, Millicores};
use headroom_sizing::settings::Mode;
use jiff::civil::Weekday;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Bound, ClockTime, Guardrail, Period};
use crate::schema::{Shape, period_up_to, rule, supported_only_if, unsupported};

const STATUS_FIX: &str = "remove it; each workload's recommendation is in its own WorkloadSizing";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = unsupported("maxStatusRecommendations", Shape::Scalar, STATUS_FIX),
    transform = supported_only_if("includeExplanationsInStatus", Shape::Boolean, "self", STATUS_FIX),
)]
pub struct UpdateStrategy {
    /// Observe only gathers history. Recommend, the default, also publishes recommendations.
    /// OneShot resizes one pod per cooldown, Canary some pods and then the rest, and Auto all.
    /// Those three also guard pods, and revert changes that harm them. Restore takes pods back to
    /// their original sizes.
    pub r#type: Option<UpdateType>,
    /// Needed for type Canary. It is inherited as a whole.
    pub canary: Option<Canary>,
    /// The least time between planned changes to one workload. Each revert doubles it, up to 16
    /// times.
    #[schemars(transform = period_up_to("720h"))]
    pub cooldown: Option<Period>,
    /// Whether a change that harms a pod is taken back.
    pub auto_revert: Option<bool>,
    /// How much measured time a pod must spend unharmed before a change counts as good. If it is
    /// not set, it is the canary's observationPeriod.
    #[schemars(transform = period_up_to("720h"))]
    pub safety_observation_period: Option<Period>,
    /// How many of a workload's pods a planned change resizes at a time.
    #[schemars(range(min = 1, max = 50))]
    pub max_concurrent_resizes: Option<NonZeroU32>,
    /// When planned changes may be made. The guard and reverts ignore it. It is inherited as a whole.
    pub schedule: Option<Schedule>,
    /// Whether a resize may restart a container whose resizePolicy is RestartContainer.
    pub allow_container_restart: Option<bool>,
    /// Whether new pods are given the workload's size as they are created. If it is not set, they
    /// are.
    pub initial_sizing: Option<bool>,
    /// InPlaceOrRecreate evicts a pod that cannot grow on its node. The default is InPlaceOnly.
    pub resize_method: Option<ResizeMethod>,
    /// How much CPU requests may grow in a minute, over all of a policy's workloads.
    pub max_total_cpu_increase: Option<Bound<Millicores>>,
    /// How much memory requests may grow in a minute, over all of a policy's workloads.
    pub max_total_memory_increase: Option<Bound<Bytes>>,
    /// PromQL checks of a planned change. A breach reverts it, and no data holds it. They are
    /// inherited as a whole; an empty list turns inherited ones off.
    #[schemars(
        length(max = 10),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]),
    )]
    pub slo_guardrails: Option<Vec<Guardrail>>,
    /// Writes sizes that have passed into the workload's pod template. It is inherited as a whole.
    pub template_persistence: Option<TemplatePersistence>,
    /// Where recommendations are copied to. It is inherited as a whole.
    pub export: Option<Export>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum ResizeMethod {
    InPlaceOnly,
    InPlaceOrRecreate,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[schemars(transform = supported_only_if(
    "when",
    Shape::Scalar,
    "self == 'AfterSuccessfulResize'",
    "write AfterSuccessfulResize or remove it; only a size that has passed is written",
))]
pub struct TemplatePersistence {
    /// Each write replaces the workload's pods, and a GitOps tool sees it as drift.
    #[serde(default)]
    pub enabled: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = unsupported(
    "pullRequest",
    Shape::Block,
    "remove it, and open pull requests from the exported ConfigMaps",
))]
pub struct Export {
    /// Whether each workload's recommendation is kept in a ConfigMap in its namespace.
    pub config_map: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpdateType {
    Observe,
    Recommend,
    OneShot,
    Canary,
    Auto,
    Restore,
}

impl From<Mode> for UpdateType {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Observe => Self::Observe,
            Mode::Recommend => Self::Recommend,
            Mode::OneShot => Self::OneShot,
            Mode::Canary(_) => Self::Canary,
            Mode::Auto => Self::Auto,
            Mode::Restore => Self::Restore,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Canary {
    /// The percentage of pods that get a change first. At least one pod does.
    #[schemars(range(min = 1, max = 100))]
    pub percentage: u8,
    /// How long those pods must go unharmed. If it is not set, it is safetyObservationPeriod.
    #[schemars(transform = period_up_to("720h"))]
    pub observation_period: Option<Period>,
    /// Whether the other pods then follow at once. Otherwise they wait for the annotation
    /// headroom.dev/promote on the WorkloadSizing.
    pub auto_promote: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// The times of day. With none, it is the whole day.
    #[serde(default)]
    #[schemars(length(max = 24))]
    pub windows: Vec<Window>,
    /// With none, it is every day. A window that runs past midnight belongs to the day it opened.
    #[serde(default)]
    #[schemars(length(max = 7))]
    pub days_of_week: Vec<Day>,
    /// An IANA time zone, such as Europe/Berlin. If it is not set, it is UTC.
    #[schemars(length(max = 64), transform = rule(
        "timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",
        "write an IANA time zone, such as Europe/Berlin or UTC",
    ))]
    pub timezone: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub struct Window {
    /// When it opens, as "HH:MM".
    pub start: ClockTime,
    /// When it closes, as "HH:MM". A time at or before the start is on the next day.
    pub end: ClockTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Day {
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
    Sunday,
}

impl From<Day> for Weekday {
    fn from(day: Day) -> Self {
        Self::Monday.wrapping_add(day as i8)
    }
}
