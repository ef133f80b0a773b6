//! How single values are spelled.

use std::{borrow::Cow, fmt, time::Duration};

use headroom_model::{Amount, Ratio, Resource};
use jiff::civil::Time;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema, transform::Transform};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_with::SerializeDisplay;

use crate::schema::rule;

/// A Go duration, such as `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SerializeDisplay, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("maxLength" = 32))]
pub struct Period(pub Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse::<kube::core::Duration>() {
            Ok(period) if !period.is_negative() && period != Duration::ZERO => {
                Ok(Self(period.into()))
            }
            _ => Err(format!("{text:?} is not a duration; write one such as 90s or 1h30m")),
        }
    }
}

/// Spells it to the second, as a policy would: `1h30m`.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')]
            .into_iter()
            .filter(|&(count, unit)| count > 0 || (seconds, unit) == (0, 's'))
            .try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

/// A time of day, as `HH:MM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("maxLength" = 8), transform = rule(
    "self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')",
    "write a time from \"00:00\" to \"23:59\"",
))]
pub struct ClockTime(pub Time);

impl TryFrom<String> for ClockTime {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let time = Time::strptime("%H:%M", &text);
        time.map(Self).map_err(|_| format!("{text:?} is not a time; write one such as \"22:30\""))
    }
}

#[derive(Deserialize, derive_more::Display)]
#[serde(untagged, expecting = "a whole number or a string")]
enum IntOrString {
    Int(i64),
    String(String),
}

impl JsonSchema for IntOrString {
    fn schema_name() -> Cow<'static, str> {
        "IntOrString".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

/// A finite number that is not negative. Kubernetes APIs avoid floats, so a fraction is a string.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "IntOrString")]
#[schemars(with = "IntOrString")]
pub struct Decimal(pub f64);

impl Decimal {
    pub(crate) fn percent(self) -> Ratio {
        Ratio::from_basis_points((self.0 * 100.0).round() as u32)
    }
}

impl TryFrom<IntOrString> for Decimal {
    type Error = String;

    fn try_from(value: IntOrString) -> Result<Self, String> {
        let text = value.to_string();
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() && number >= 0.0 => Ok(Self(number)),
            _ => Err(format!("{text:?} is not a number of 0 or more; write one such as \"0.5\"")),
        }
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 {
            serializer.serialize_u64(self.0 as u64)
        } else {
            serializer.collect_str(&self.0)
        }
    }
}

/// As a [`Decimal`], but it may be negative.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "IntOrString")]
#[schemars(with = "IntOrString")]
pub struct Signed(pub f64);

impl TryFrom<IntOrString> for Signed {
    type Error = String;

    fn try_from(value: IntOrString) -> Result<Self, String> {
        let text = value.to_string();
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        number
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a number; write one such as \"0.5\""))
    }
}

/// A quantity that bounds a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bound<A>(pub A);

impl<'de, A: Amount> Deserialize<'de> for Bound<A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = IntOrString::deserialize(deserializer)?.to_string();
        text.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

impl<A: Amount> JsonSchema for Bound<A> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}Bound", A::RESOURCE).into()
    }

    /// The range catches a slip of the unit, such as `4000` cores or `512m` of memory.
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (whole, quantity, fix) = match A::RESOURCE {
            Resource::Cpu => (
                "self >= 0 && self <= 1024",
                "!self.startsWith('-') && !quantity(self).isGreaterThan(quantity('1024'))",
                "write an amount of CPU from 0 to 1024 cores, such as 250m or 2",
            ),
            Resource::Memory => (
                "self >= 1000000",
                "!quantity(self).isLessThan(quantity('1M'))",
                "write an amount of memory of 1Mi or more, such as 512Mi or 2Gi",
            ),
        };
        let mut schema = IntOrString::json_schema(generator);
        // Kubernetes 1.33 prices `type(self) == int` and `isQuantity` each as high as `quantity`.
        // Text that is no quantity fails with the same fix anyway.
        rule(format!("type(self) in [int] ? {whole} : {quantity}"), fix).transform(&mut schema);
        schema
    }
}
