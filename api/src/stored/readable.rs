//! Reading what another release, or a person, may have written.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::Value;

pub(super) trait Format: DeserializeOwned {
    /// The newest that this release reads, and the one that it writes.
    const VERSION: u64;

    /// Parses stored JSON. It checks the version first: a newer format may parse, and mean
    /// something else.
    fn read(raw: &Value) -> Result<Self, Unreadable> {
        match raw["version"].as_u64() {
            Some(version) if version > Self::VERSION => Err(Unreadable::Newer(version)),
            _ => Self::deserialize(raw).map_err(Unreadable::from),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("a newer Headroom wrote it, in format {0}; upgrade the controller")]
    Newer(u64),
    #[error("it is damaged ({0}); repair it")]
    Damaged(String),
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// A stored value, or else the JSON that was in its place, which is written back as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Readable<T> {
    Yes(T),
    No { raw: Value, cause: Unreadable },
}

impl<T: Default> Default for Readable<T> {
    fn default() -> Self {
        Self::Yes(T::default())
    }
}

impl<T: Serialize> Serialize for Readable<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Yes(value) => value.serialize(serializer),
            Self::No { raw, .. } => raw.serialize(serializer),
        }
    }
}

impl<'de, T: Format> Deserialize<'de> for Readable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Value::deserialize(deserializer)?;
        Ok(T::read(&raw).map_or_else(|cause| Self::No { raw, cause }, Self::Yes))
    }
}

impl<T: JsonSchema> JsonSchema for Readable<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Readable{}", T::schema_name()).into()
    }

    /// Unknown fields are kept, or rolling the CRDs back would prune a newer release's state.
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
        schema
    }
}
