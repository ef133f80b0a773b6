//! The fields of a policy that can be tried, and how their texts go into its spec.

use std::collections::BTreeMap;

use headroom_api::Origins;
use serde_json::Value;

use crate::manifest::unquoted;
use Widget::{Choice, Slider, Text};

#[derive(Clone, Copy)]
pub(crate) enum Widget {
    Slider {
        least: f64,
        most: f64,
        step: f64,
        unit: &'static str,
    },
    /// With an example. It may be left empty.
    Text(&'static str),
    /// Values with their labels.
    Choice(&'static [(&'static str, &'static str)]),
}

const PERCENTILE: Widget = Slider { least: 50.0, most: 100.0, step: 1.0, unit: "" };
const OVERHEAD: Widget = Slider { least: 0.0, most: 100.0, step: 1.0, unit: "%" };
const TARGET: Widget = Slider { least: 0.0, most: 25.0, step: 0.1, unit: "%" };
const LIMITS_TOO: &str = "RequestsAndLimits";
const CONTROLLED: Widget =
    Choice(&[("", "If Guaranteed"), (LIMITS_TOO, "Yes"), ("RequestsOnly", "No")]);

const FIELDS: [(&str, &str, Widget); 14] = [
    ("cpu.percentile", "Percentile", PERCENTILE),
    ("cpu.overhead", "Margin", OVERHEAD),
    ("cpu.throttlingTargetPercent", "Throttling allowed", TARGET),
    ("cpu.minAllowed", "At least", Text("50m")),
    ("cpu.maxAllowed", "At most", Text("2")),
    ("cpu.limitMultiplier", "Limit as a multiple", Text("1.5")),
    ("cpu.controlledValues", "Size the limit", CONTROLLED),
    ("memory.percentile", "Percentile", PERCENTILE),
    ("memory.overhead", "Margin", OVERHEAD),
    ("memory.minAllowed", "At least", Text("64Mi")),
    ("memory.maxAllowed", "At most", Text("4Gi")),
    ("memory.limitMultiplier", "Limit as a multiple", Text("1.2")),
    ("memory.controlledValues", "Size the limit", CONTROLLED),
    ("memory.allowDecrease", "May fall", Choice(&[("false", "No"), ("true", "Yes")])),
];

pub(crate) struct Field {
    /// Such as `cpu.overhead`.
    pub(crate) path: &'static str,
    pub(crate) label: &'static str,
    pub(crate) widget: Widget,
    /// An empty text is "not set".
    pub(crate) in_force: String,
    pub(crate) value: String,
}

impl Field {
    pub(crate) fn is_changed(&self) -> bool {
        let number = |text: &str| text.parse::<f64>().ok();
        self.value != self.in_force
            && number(&self.value).is_none_or(|it| Some(it) != number(&self.in_force))
    }

    /// The block of the spec, and the name in it.
    pub(crate) fn place(&self) -> (&'static str, &'static str) {
        self.path.split_once('.').unwrap_or_default()
    }
}

pub(super) fn of(origins: &Origins, asked: &BTreeMap<String, String>) -> Vec<Field> {
    let field = |(path, label, widget)| {
        let set = origins.iter().find(|&(other, _, value)| other == path && !value.is_null());
        let in_force = set.map(|(.., value)| unquoted(value)).unwrap_or_default();
        let value = asked.get(path).map_or(in_force.clone(), |text| text.trim().into());
        Field { path, label, widget, in_force, value }
    };
    FIELDS.map(field).into()
}

/// Puts the changed fields into a policy's spec.
pub(super) fn write(fields: &[Field], spec: &mut Value) {
    // Whoever moves a limit means it to be sized. A changed `controlledValues` comes later, and wins.
    for field in fields.iter().filter(|field| field.is_changed()) {
        let (block, name) = field.place();
        if field.value.is_empty() {
            spec[block].as_object_mut().and_then(|block| block.remove(name));
            continue;
        }
        let plain = serde_json::from_str(&field.value).ok();
        let plain = plain.filter(|value: &Value| value.is_u64() || value.is_boolean());
        spec[block][name] = plain.unwrap_or_else(|| field.value.as_str().into());
        if matches!(name, "throttlingTargetPercent" | "limitMultiplier") {
            spec[block]["controlledValues"] = LIMITS_TOO.into();
        }
    }
}
