//! Reads an object without the lists of fields that others manage, which would be parsed only to be
//! dropped.

use std::{borrow::Cow, fmt};

use kube::{Resource, api::ObjectMeta};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, IntoDeserializer, MapAccess, Visitor},
};
use serde_json::{Map, Value};

use crate::names;

#[derive(Clone, Debug)]
pub(super) struct Lean<K>(pub(super) K);

impl<K: Resource<DynamicType = ()>> Resource for Lean<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(unit: &()) -> Cow<'_, str> {
        K::kind(unit)
    }

    fn group(unit: &()) -> Cow<'_, str> {
        K::group(unit)
    }

    fn version(unit: &()) -> Cow<'_, str> {
        K::version(unit)
    }

    fn plural(unit: &()) -> Cow<'_, str> {
        K::plural(unit)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}

impl<'de, K: Deserialize<'de>> Deserialize<'de> for Lean<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        K::deserialize(Pruned(deserializer)).map(Self)
    }
}

/// Wraps each party to the reading of an object, and of its metadata.
struct Pruned<T>(T);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Pruned<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(Pruned(visitor))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_some(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Pruned<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Pruned(deserializer))
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Pruned<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<V::Value, M::Error> {
        self.0.visit_map(Fields { map, key: String::new() })
    }
}

struct Fields<M> {
    map: M,
    key: String,
}

impl<'de, M: MapAccess<'de>> MapAccess<'de> for Fields<M> {
    type Error = M::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, M::Error> {
        let Some(key) = self.map.next_key()? else { return Ok(None) };
        self.key = key;
        seed.deserialize(self.key.as_str().into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, M::Error> {
        match self.key.as_str() {
            "metadata" => self.map.next_value_seed(Pruned(seed)),
            "managedFields" => {
                let managers = self.map.next_value::<Option<Vec<Manager>>>()?.unwrap_or_default();
                let managers: Value = managers.into_iter().map(|manager| manager.0).collect();
                seed.deserialize(managers).map_err(M::Error::custom)
            }
            _ => self.map.next_value_seed(seed),
        }
    }
}

/// One entry of `managedFields`.
#[derive(Default)]
struct Manager(Map<String, Value>);

impl<'de> Deserialize<'de> for Manager {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Manager {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an entry of managedFields")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let is_anothers = self.0.get("manager").is_some_and(|name| name != names::CONTROLLER);
            if key == "fieldsV1" && is_anothers {
                map.next_value::<IgnoredAny>()?;
            } else {
                self.0.insert(key, map.next_value()?);
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    #[test]
    fn only_the_fields_that_others_manage_are_left_out() {
        let text = r#"{"kind": "Pod", "spec": {"containers": [{"name": "app"}]}, "metadata": {
            "managedFields": [{"manager": "kubectl", "fieldsV1": {"f:spec": {}}},
                {"manager": "headroom-controller", "fieldsV1": {"f:spec": {}}, "subresource": "resize"}],
            "name": "api-0", "labels": {"managedFields": "a label"}}, "status": null}"#;
        let mut whole: Pod = serde_json::from_str(text).unwrap();
        assert!(whole.metadata.managed_fields.as_mut().unwrap()[0].fields_v1.take().is_some());
        assert_eq!(serde_json::from_str::<Lean<Pod>>(text).unwrap().0, whole);
    }
}
