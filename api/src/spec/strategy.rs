//! The `updateStrategy` block.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use headroom_model::{Bytes, Millicores, Thresholds};
use headroom_sizing::{
    recommend::Prices,
    settings::{self, Allowance, Budget, ContainerSettings, Mode, Settings},
};
use jiff::{civil::Weekday, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Bound, ClockTime, Guardrail, HpaTuning, Period, inherited_whole};
use crate::{
    Origins, PolicyError,
    schema::{Shape, period_up_to, rule, supported_only_if, unsupported},
};

const STATUS_FIX: &str = "remove it; each workload's recommendation is in its own WorkloadSizing";

#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(
    transform = unsupported("maxStatusRecommendations", Shape::Scalar, STATUS_FIX),
    transform = supported_only_if("includeExplanationsInStatus", Shape::Boolean, "self", STATUS_FIX),
)]
#[expect(clippy::struct_excessive_bools, reason = "they are a policy's independent switches")]
pub struct UpdateStrategy {
    /// Observe only gathers history. Recommend also publishes recommendations.
    /// OneShot resizes one pod per cooldown, Canary some pods and then the rest, and Auto all.
    /// Those three also guard pods, and revert changes that harm them. Restore takes pods back to
    /// their original sizes.
    #[default(UpdateType::Recommend)]
    pub r#type: UpdateType,
    /// Needed for type Canary. It is inherited as a whole.
    #[serde(serialize_with = "inherited_whole")]
    pub canary: Option<Canary>,
    /// The least time between planned changes to one workload. Each revert doubles it, up to 16
    /// times. If it is not set, it is 15m in Auto, as long as a change restarts or replaces no pod.
    #[schemars(transform = period_up_to("720h"))]
    #[default(Period(Duration::from_hours(1)))]
    pub cooldown: Period,
    /// Whether a change that harms a pod is taken back.
    #[default(true)]
    pub auto_revert: bool,
    /// How much measured time a pod must spend unharmed before a change counts as good. If it is
    /// not set, it is the canary's observationPeriod.
    #[schemars(transform = period_up_to("720h"))]
    #[default(Period(Duration::from_mins(5)))]
    pub safety_observation_period: Period,
    /// How many of a workload's pods a planned change resizes at a time.
    #[schemars(range(min = 1, max = 50))]
    #[default(NonZeroU32::MIN)]
    pub max_concurrent_resizes: NonZeroU32,
    /// When planned changes may be made. The guard and reverts ignore it. It is inherited as a whole.
    #[serde(serialize_with = "inherited_whole")]
    pub schedule: Option<Schedule>,
    /// Whether a resize may restart a container whose resizePolicy is RestartContainer.
    pub allow_container_restart: bool,
    /// Whether a new pod may get a cut that no resize could take back: before Kubernetes 1.36, one
    /// of a pod with pod-level resources, or of an init container's memory limit.
    pub allow_irreversible_decrease: bool,
    /// Whether new pods are given the workload's size as they are created.
    #[default(true)]
    pub initial_sizing: bool,
    /// InPlaceOrRecreate evicts a pod that cannot grow on its node.
    #[default(ResizeMethod::InPlaceOnly)]
    pub resize_method: ResizeMethod,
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
    #[serde(serialize_with = "inherited_whole")]
    pub slo_guardrails: Option<Vec<Guardrail>>,
    /// Writes sizes that have passed into the workload's pod template. It is inherited as a whole.
    #[serde(serialize_with = "inherited_whole")]
    pub template_persistence: Option<TemplatePersistence>,
    /// Where recommendations are copied to. It is inherited as a whole.
    #[serde(serialize_with = "inherited_whole")]
    pub export: Option<Export>,
}

impl UpdateStrategy {
    /// Converts this block, and joins it to the other blocks' settings. What belongs to one policy
    /// or to the cluster, such as a pause or a ceiling, is left for `resolve` to fill in.
    pub(crate) fn settings(
        &self,
        containers: ContainerSettings,
        thresholds: Thresholds,
        prices: Prices,
        origins: &Origins,
    ) -> Result<Settings, PolicyError> {
        let per_minute = Allowance {
            cpu: self.max_total_cpu_increase.map(|bound| bound.0),
            memory: self.max_total_memory_increase.map(|bound| bound.0),
        };
        Ok(Settings {
            mode: self.mode(origins)?,
            cooldown: self.cooldown.0,
            observation: self.safety_observation_period.0,
            auto_revert: self.auto_revert,
            max_concurrent_resizes: self.max_concurrent_resizes,
            schedule: self.schedule.as_ref().map(|hours| hours.settings(origins)).transpose()?,
            allow_restart: self.allow_container_restart,
            allow_irreversible: self.allow_irreversible_decrease,
            initial_sizing: self.initial_sizing,
            recreate: self.resize_method == ResizeMethod::InPlaceOrRecreate,
            template_persistence: self.template_persistence.is_some_and(|block| block.enabled),
            budget: Budget { per_minute, ..Budget::default() },
            containers,
            thresholds,
            prices,
            paused: false,
            add_missing_requests: false,
            hpa_tuning: HpaTuning::default().into(),
            overrides: BTreeMap::new(),
            is_fallback: false,
            ceiling: Allowance::default(),
            guardrail_window: None,
        })
    }

    fn mode(&self, origins: &Origins) -> Result<Mode, PolicyError> {
        Ok(match self.r#type {
            UpdateType::Observe => Mode::Observe,
            UpdateType::Recommend => Mode::Recommend,
            UpdateType::OneShot => Mode::OneShot,
            UpdateType::Auto => Mode::Auto,
            UpdateType::Restore => Mode::Restore,
            UpdateType::Canary => {
                let missing = PolicyError::CanaryMissing(origins.layer("updateStrategy.type"));
                let canary = self.canary.ok_or(missing)?;
                let period = canary.observation_period.unwrap_or(self.safety_observation_period);
                Mode::Canary(settings::Canary {
                    percentage: canary.percentage,
                    observation: period.0,
                    auto_promote: canary.auto_promote,
                })
            }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    #[serde(default)]
    pub config_map: bool,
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
    #[serde(default)]
    pub auto_promote: bool,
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

impl Schedule {
    fn settings(&self, origins: &Origins) -> Result<settings::Schedule, PolicyError> {
        let zone = match self.timezone.as_deref() {
            None | Some("") => TimeZone::UTC,
            Some(name) => TimeZone::get(name).map_err(|_| {
                let mut setting = origins.setting("updateStrategy.schedule", &name);
                setting.path.push_str(".timezone");
                PolicyError::UnknownTimeZone(setting)
            })?,
        };
        let window =
            |window: &Window| settings::Window { start: window.start.0, end: window.end.0 };
        let days = self.days_of_week.iter().map(|&day| Weekday::Monday.wrapping_add(day as i8));
        Ok(settings::Schedule {
            windows: self.windows.iter().map(window).collect(),
            days: days.collect(),
            zone,
        })
    }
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
