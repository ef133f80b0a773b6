//! The simulated API server's objects, kept as JSON, with the changes to each resource in order.

use std::{borrow::Cow, collections::BTreeMap, ops::Bound};

use axum::body::Bytes;
use headroom_tests::kubectl::text;
use itertools::Itertools;
use serde::Deserialize;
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
        Self { resource: plural(object), key: key_of(object), json: object.to_string() }
    }
}

/// What a list or a watch asks for.
pub(super) struct Wanted {
    /// A whole key, or its start up to the slash.
    pub(super) key: Option<String>,
    pub(super) is_metadata: bool,
}

impl Wanted {
    pub(super) fn has(&self, key: &str) -> bool {
        self.key.as_ref().is_none_or(|it| it == key || (it.ends_with('/') && key.starts_with(it)))
    }
}

fn metadata_of(json: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Value,
    }
    Some(json!({"metadata": serde_json::from_str::<Object>(json).ok()?.metadata}).to_string())
}

pub(super) fn key_of(object: &Value) -> String {
    key(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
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

    /// One page of the objects that are wanted, after the token of the last page. Every page has
    /// the first one's version, so that the watch shows what changed meanwhile.
    pub(super) fn list(
        &self,
        resource: &str,
        wanted: &Wanted,
        token: &str,
        limit: usize,
    ) -> String {
        let latest = self.version.to_string();
        let (version, after) = token.split_once(':').unwrap_or((&latest, ""));
        let rest = (Bound::Excluded(after), Bound::Unbounded);
        let all = self.resources.get(resource).into_iter();
        let all = all.flat_map(|resource| resource.objects.range::<str, _>(rest));
        let page: Vec<_> = all.filter(|(key, _)| wanted.has(key)).take(limit).collect();
        let next =
            page.last().filter(|_| page.len() == limit).map(|(key, _)| format!("{version}:{key}"));
        let metadata = json!({"resourceVersion": version, "continue": next});
        let mut items = page.iter().map(|&(_, json)| {
            wanted
                .is_metadata
                .then(|| metadata_of(json))
                .flatten()
                .map_or(Cow::from(json), Cow::from)
        });
        format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(","))
    }

    pub(super) fn changes(&mut self, resource: &str) -> &Changes {
        &self.resources.entry(resource.into()).or_default().changes
    }

    pub(super) fn put(&mut self, resource: &str, key: String, object: &mut Value) -> String {
        let json = self.stamp(object);
        let objects = &mut self.resources.entry(resource.into()).or_default().objects;
        let old = objects.insert(key.clone(), json.clone());
        self.announce(resource, key, if old.is_some() { "MODIFIED" } else { "ADDED" }, &json);
        json
    }

    pub(super) fn remove(&mut self, resource: &str, key: String, object: &mut Value) {
        let json = self.stamp(object);
        self.resources.entry(resource.into()).or_default().objects.remove(&key);
        self.announce(resource, key, "DELETED", &json);
    }

    fn stamp(&mut self, object: &mut Value) -> String {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        object.to_string()
    }

    fn announce(&mut self, resource: &str, key: String, kind: &str, json: &str) {
        let (version, line) =
            (self.version, format!("{{\"type\":\"{kind}\",\"object\":{json}}}\n"));
        self.changes(resource).send_modify(|changes| changes.push((version, key, line.into())));
    }
}

/// Notes in `managedFields` that this manager has set what `patch` holds.
pub(super) fn note_manager(
    object: &mut Value,
    (manager, subresource): (&str, &str),
    patch: &Value,
) {
    let entry = json!({"manager": manager, "operation": "Update", "subresource": subresource});
    let list = &mut object["metadata"]["managedFields"];
    let mut entries: Vec<_> = list.take().as_array().cloned().unwrap_or_default();
    let at = entries.iter().position(|old| old["manager"] == manager);
    let mut entry = at.map_or(entry, |at| entries.remove(at));
    merge(&mut entry["fieldsV1"], &field_set(patch));
    entries.push(entry);
    *list = entries.into();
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
