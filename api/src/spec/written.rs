//! A spec that is kept as it was written.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::Value;

use crate::schema::tidy;

/// A spec as it was written, and what it means. One that makes no sense still deserializes, so
/// that it cannot break a list or a watch of the others.
#[derive(Clone, Debug)]
pub struct Written<T> {
    raw: Value,
    meaning: Result<T, String>,
}

impl<T> Written<T> {
    pub fn meaning(&self) -> Result<&T, &str> {
        self.meaning.as_ref().map_err(String::as_str)
    }

    pub fn raw(&self) -> &Value {
        &self.raw
    }
}

impl<T> PartialEq for Written<T> {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

impl<T> Serialize for Written<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.raw.serialize(serializer)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Through `Option`, an object with no spec at all is read too.
        Ok(Option::<Value>::deserialize(deserializer)?.unwrap_or_default().into())
    }
}

impl<T: DeserializeOwned> From<Value> for Written<T> {
    fn from(raw: Value) -> Self {
        Self { meaning: T::deserialize(&raw).map_err(|error| error.to_string()), raw }
    }
}

impl<T: JsonSchema> JsonSchema for Written<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Written{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        tidy(&mut schema);
        schema
    }
}
