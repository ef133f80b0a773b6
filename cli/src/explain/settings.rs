//! Each setting in force, with its value and the layer that it came from.

use std::time::Duration;

use headroom_api::{Defaults, Layer, RATE_WINDOW, Resolved, SizingPolicy, go_duration};
use headroom_model::{Amount, Ratio};
use headroom_sizing::{
    recommend::ResourceTuning,
    settings::{ContainerSettings, Settings},
};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

/// Fields that only a policy has, and that are shown where it sets them.
const OF_THE_POLICY: [&str; 3] = ["excludedContainers", "paused", "runtimeProfile"];

#[derive(Serialize)]
pub(super) struct Setting {
    pub(super) path: String,
    /// As a policy would spell it. Null is "not set".
    pub(super) value: Value,
    pub(super) layer: &'static str,
    /// The name of the object that sets it.
    pub(super) object: Option<String>,
}

pub(super) const BUILT_IN: &str = "BuiltIn";

pub(super) fn settings(
    policy: &SizingPolicy,
    defaults: &Defaults<'_>,
    resolved: &Resolved,
) -> Vec<Setting> {
    let (spec, name) = (policy.spec.0.raw(), Some(policy.name_any()));
    let own = OF_THE_POLICY.into_iter().filter(|it| !spec[it].is_null());
    let origins = own.map(|it| (it, Layer::Policy)).chain(resolved.origins.iter());
    let setting = |(path, layer): (&str, Layer)| {
        let (container, field) = split(path);
        let (layer, object, written) = match layer {
            Layer::Container => {
                let mut overrides = spec["containers"].as_array().into_iter().flatten();
                ("Container", name.clone(), overrides.find(|it| it["name"].as_str() == container))
            }
            // What a container's entry leaves out is shown once, for all containers.
            _ if container.is_some() => return None,
            Layer::Policy => ("SizingPolicy", name.clone(), Some(spec)),
            Layer::Namespace => {
                let object = defaults.namespace?;
                ("SizingDefaults", Some(object.name_any()), Some(object.spec.0.raw()))
            }
            Layer::Cluster => {
                let object = defaults.cluster.first()?;
                ("ClusterSizingDefaults", Some(object.name_any()), Some(object.spec.0.raw()))
            }
            Layer::RuntimeProfile => ("RuntimeProfile", name.clone(), None),
            Layer::BuiltIn => (BUILT_IN, None, None),
        };
        let written = written.and_then(|it| it.pointer(&format!("/{}", field.replace('.', "/"))));
        let all = &resolved.settings;
        let own = container.map_or(&all.containers, |name| all.container(&name.into()));
        let value = written.cloned().unwrap_or_else(|| in_force(field, all, own));
        Some(Setting { path: path.into(), value, layer, object })
    };
    let mut settings: Vec<_> = origins.filter_map(setting).collect();
    settings.sort_by(|one, other| one.path.cmp(&other.path));
    settings
}

/// `containers[app].cpu.overhead` is `cpu.overhead` of the container `app`.
fn split(path: &str) -> (Option<&str>, &str) {
    let within = path.strip_prefix("containers[").and_then(|rest| rest.rsplit_once("]."));
    within.map_or((None, path), |(container, field)| (Some(container), field))
}

/// For a value that no object spells at that path: one that is built in, or follows from another.
fn in_force(path: &str, all: &Settings, own: &ContainerSettings) -> Value {
    let (tuning, guard) = (&own.tuning, &own.guard);
    match path.split_once('.').unwrap_or((path, "")) {
        ("cpu", "throttlingTargetPercent") => percent(tuning.throttling_target),
        ("cpu", field) => of_resource(field, &tuning.cpu),
        ("memory", "decreaseUsageMarginPercent") => percent(tuning.decrease_usage_margin),
        ("memory", field) => of_resource(field, &tuning.memory),
        ("guard", "throttling") => word(guard.throttling),
        ("guard", "cpuContention") => word(guard.cpu_contention),
        ("guard", "memoryPressure") => word(guard.memory_pressure),
        ("guard", "oomKill") => word(guard.oom_kill),
        ("guard", "brake") => json!(tuning.braked),
        ("guard", "stepBackAfter") => period(guard.step_back_after),
        ("guard", "thresholds.throttlingPercent") => percent(all.thresholds.throttled),
        ("guard", "thresholds.cpuContentionPercent") => percent(all.thresholds.cpu_pressure),
        ("guard", "thresholds.memoryPressurePercent") => percent(all.thresholds.memory_pressure),
        ("guard", "thresholds.memoryNearLimitPercent") => percent(all.thresholds.memory_near_limit),
        ("metricsSource", "historyWindow") => period(tuning.history.window),
        ("metricsSource", "queryStep") => period(tuning.history.step),
        ("metricsSource", "minimumDataPoints") => json!(tuning.history.minimum_points),
        ("metricsSource", "rateWindow") => period(RATE_WINDOW),
        ("costPricing", "cpuPerCoreHour") => json!(all.prices.per_core_hour.to_string()),
        ("costPricing", "memoryPerGiBHour") => json!(all.prices.per_gib_hour.to_string()),
        ("updateStrategy", "type") => word(Settings::default().mode),
        ("updateStrategy", "cooldown") => period(all.cooldown),
        ("updateStrategy", "safetyObservationPeriod") => period(all.observation),
        ("updateStrategy", "autoRevert") => json!(all.auto_revert),
        ("updateStrategy", "maxConcurrentResizes") => json!(all.max_concurrent_resizes),
        ("updateStrategy", "allowContainerRestart") => json!(all.allow_restart),
        ("updateStrategy", "initialSizing") => json!(all.initial_sizing),
        ("updateStrategy", "resizeMethod") if !all.recreate => json!("InPlaceOnly"),
        ("excludeKnownSidecars", "") => json!(true),
        _ => Value::Null,
    }
}

fn of_resource<A: Amount>(field: &str, tuning: &ResourceTuning<A>) -> Value {
    let hundredths = |share: f64| json!((share * 100.0).round() as u64);
    match field {
        "percentile" => percent(tuning.percentile),
        "overhead" => hundredths(tuning.overhead),
        "burstSensitivity" => json!(tuning.burst_sensitivity.to_string()),
        "minAllowed" => json!(tuning.min_allowed.to_string()),
        "controlledValues" => word(tuning.controlled),
        "allowDecrease" => json!(tuning.allow_decrease),
        "maxIncreasePercent" => tuning.max_increase.map(hundredths).unwrap_or_default(),
        "maxDecreasePercent" => percent(tuning.max_decrease),
        _ => Value::Null,
    }
}

fn percent(ratio: Ratio) -> Value {
    json!(ratio.basis_points() / 100)
}

fn period(span: Duration) -> Value {
    json!(go_duration(span))
}

/// These enums' variants are named as a policy spells them.
fn word(variant: impl std::fmt::Debug) -> Value {
    json!(format!("{variant:?}"))
}
