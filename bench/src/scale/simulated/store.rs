//! The simulated API server's objects, kept as JSON, with the changes to each resource in order.

use std::{collections::BTreeMap, ops::Bound};

use axum::body::Bytes;
use headroom_tests::kubectl::text;
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use crate::scale::api::plural;

#[derive(Default)]
pub(super) struct Store {
    version: u64,
    resources: BTreeMap<String, Resource>,
}

#[derive(Default)]
struct Resource {
    /// By `namespace/name`.
    objects: BTreeMap<String, String>,
    /// Those of the first object stand for all, since nothing reads them and they are only bulk.
    managed_fields: Option<String>,
    changes: Changes,
}

/// Each watch event's version, key and line.
pub(super) type Changes = watch::Sender<Vec<(u64, String, Bytes)>>;

/// An object that was there before any watch began.
pub(super) struct Seed {
    resource: String,
    key: String,
    json: String,
}

impl Seed {
    pub(super) fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let key = key(text(&metadata["namespace"]), text(&metadata["name"]));
        Self { resource: plural(object), key, json: object.to_string() }
    }
}

pub(super) fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

impl Store {
    pub(super) fn seed(&mut self, Seed { resource, key, json }: Seed) {
        self.version += 1;
        let resource = self.resources.entry(resource).or_default();
        let managed = resource.managed_fields.get_or_insert_with(|| {
            let fields = field_set(&serde_json::from_str(&json).unwrap_or_default());
            json!([{"manager": "seed", "operation": "Update", "fieldsV1": fields}]).to_string()
        });
        let version = self.version;
        let added =
            format!(r#""metadata":{{"resourceVersion":"{version}","managedFields":{managed},"#);
        resource.objects.insert(key, json.replacen(r#""metadata":{"#, &added, 1));
    }

    pub(super) fn get(&self, resource: &str, key: &str) -> Option<&String> {
        self.resources.get(resource)?.objects.get(key)
    }

    /// One page: the objects after the key `after`, or only the one that is named.
    pub(super) fn list(
        &self,
        resource: &str,
        only: Option<&str>,
        after: &str,
        limit: usize,
    ) -> String {
        let rest = (Bound::Excluded(after), Bound::Unbounded);
        let all = self.resources.get(resource).into_iter();
        let all = all.flat_map(|resource| resource.objects.range::<str, _>(rest));
        let wanted = all.filter(|(key, _)| only.is_none_or(|only| only == *key));
        let (keys, items): (Vec<_>, Vec<&str>) =
            wanted.take(limit).map(|(key, json)| (key, json.as_str())).unzip();
        let next = keys.last().filter(|_| keys.len() == limit);
        let metadata = json!({"resourceVersion": self.version.to_string(), "continue": next});
        format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(","))
    }

    pub(super) fn changes(&mut self, resource: &str) -> &Changes {
        &self.resources.entry(resource.into()).or_default().changes
    }

    pub(super) fn put(&mut self, resource: &str, key: String, object: &mut Value) -> String {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let json = object.to_string();
        let resource = self.resources.entry(resource.into()).or_default();
        let old = resource.objects.insert(key.clone(), json.clone());
        let kind = if old.is_some() { "MODIFIED" } else { "ADDED" };
        let line = format!("{{\"type\":\"{kind}\",\"object\":{json}}}\n");
        resource.changes.send_modify(|changes| changes.push((self.version, key, line.into())));
        json
    }
}

/// The names of all fields, as `managedFields` lists them.
fn field_set(value: &Value) -> Value {
    let fields: Map<_, _> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, inner)| (format!("f:{name}"), field_set(inner))).collect()
        }
        Value::Array(items) => {
            let named = items
                .iter()
                .filter_map(|item| Some((item.get("name").or(item.get("type"))?, item)));
            named
                .map(|(name, inner)| (format!("k:{{\"name\":{name}}}"), field_set(inner)))
                .collect()
        }
        _ => Map::new(),
    };
    fields.into()
}

/// A merge patch, except that containers are merged by name, as in a strategic one.
pub(super) fn merge(target: &mut Value, patch: &Value) {
    let (Some(target), Some(patch)) = (target.as_object_mut(), patch.as_object()) else {
        return target.clone_from(patch);
    };
    for (name, new) in patch {
        match (target.entry(name).or_insert(Value::Null), new) {
            (Value::Array(old), Value::Array(new)) if name == "containers" => {
                for old in old {
                    if let Some(new) = new.iter().find(|new| new["name"] == old["name"]) {
                        merge(old, new);
                    }
                }
            }
            (old, new) => merge(old, new),
        }
    }
}
