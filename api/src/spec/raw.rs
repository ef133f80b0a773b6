//! A spec that is kept as it was written.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::schema::{describe_defaults, tidy};

/// A spec's JSON, and the result of parsing it. An invalid spec still deserializes, so that it
/// cannot break a list or a watch of the others.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct RawSpec<T> {
    raw: Value,
    #[serde(skip)]
    parsed: Result<T, String>,
}

impl<T> RawSpec<T> {
    /// The spec by itself, with built-in values in the fields that it leaves out.
    pub fn parsed(&self) -> Result<&T, &str> {
        self.parsed.as_ref().map_err(String::as_str)
    }

    pub fn raw(&self) -> &Value {
        &self.raw
    }
}

impl<T> PartialEq for RawSpec<T> {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for RawSpec<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Through `Option`, an object with no spec at all is read too.
        Ok(Option::<Value>::deserialize(deserializer)?.unwrap_or_default().into())
    }
}

impl<T: DeserializeOwned> From<Value> for RawSpec<T> {
    fn from(raw: Value) -> Self {
        Self { parsed: read(raw.clone()), raw }
    }
}

/// Deserializes a spec or one of its blocks. A null counts as not set, as it does to the API server.
pub(crate) fn read<T: DeserializeOwned>(mut json: Value) -> Result<T, String> {
    fn drop_nulls(json: &mut Value) {
        match json {
            Value::Object(fields) => fields.retain(|_, field| {
                drop_nulls(field);
                !field.is_null()
            }),
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    drop_nulls(&mut json);
    T::deserialize(json).map_err(|error| error.to_string())
}

impl<T: JsonSchema> JsonSchema for RawSpec<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Raw{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        describe_defaults(&mut schema);
        tidy(&mut schema);
        schema
    }
}
