//! A pod's undo record, as JSON in one annotation.

use std::collections::BTreeMap;

use headroom_model::{ContainerName, PodUid};
use headroom_sizing::{
    facts::StoredRecord,
    record::{AddedRequests, ContainerRecord, PodRecord},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    readable::{Format, Unreadable},
    spelling::{ChangeText, SizeText, TimeText},
};

pub const ANNOTATION: &str = "headroom.dev/record";

/// The annotations to merge into the pod's.
pub fn write(pod: &PodUid, record: &PodRecord) -> BTreeMap<String, String> {
    annotations(Some(pod.clone()), record)
}

/// The annotations for a pod that is being admitted, and has no UID yet. Any pod that holds them
/// takes the record as its own.
pub fn write_for_new(record: &PodRecord) -> BTreeMap<String, String> {
    annotations(None, record)
}

fn annotations(uid: Option<PodUid>, record: &PodRecord) -> BTreeMap<String, String> {
    let PodRecord { containers, change } = record;
    let stored = Pod {
        version: Pod::VERSION,
        uid,
        containers: containers.iter().map(|(name, &entry)| (name.clone(), entry.into())).collect(),
        change: change.map(|(id, at)| Change { id: ChangeText(id), at: TimeText(at) }),
    };
    let text = serde_json::to_string(&stored).expect("every key is a string");
    [(ANNOTATION.into(), text)].into()
}

pub fn read(pod: &PodUid, annotations: &BTreeMap<String, String>) -> StoredRecord {
    match annotations.get(ANNOTATION).map(|text| parse(pod, text)) {
        None | Some(Ok(None)) => StoredRecord::Absent,
        Some(Ok(Some(record))) => StoredRecord::Found(Box::new(record)),
        Some(Err(cause)) => StoredRecord::Unreadable(format!(
            "{cause}, or remove the annotation {ANNOTATION} to make the pod's present size its \
             original"
        )),
    }
}

fn parse(pod: &PodUid, text: &str) -> Result<Option<PodRecord>, Unreadable> {
    let raw: Value = serde_json::from_str(text)?;
    // Annotations travel with a backup or a debug copy, and then describe another pod.
    if raw["uid"].as_str().is_some_and(|uid| uid != pod.as_str()) {
        return Ok(None);
    }
    let Pod { containers, change, .. } = Pod::read(&raw)?;
    Ok(Some(PodRecord {
        containers: containers.into_iter().map(|(name, entry)| (name, entry.into())).collect(),
        change: change.map(|Change { id, at }| (id.0, at.0)),
    }))
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
struct Pod {
    version: u64,
    uid: Option<PodUid>,
    containers: BTreeMap<ContainerName, Container>,
    change: Option<Change>,
}

impl Format for Pod {
    const VERSION: u64 = 1;
}

#[derive(Serialize, Deserialize)]
struct Change {
    id: ChangeText,
    at: TimeText,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    original: SizeText,
    last_good: SizeText,
    baseline: SizeText,
    #[serde(default, skip_serializing_if = "SizeText::is_unset")]
    raise: SizeText,
    before: SizeText,
    after: SizeText,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pinned: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    added_cpu_request: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    added_memory_request: bool,
}

impl From<ContainerRecord> for Container {
    fn from(record: ContainerRecord) -> Self {
        let ContainerRecord { original, last_good, baseline, raise, before, after, pinned, added } =
            record;
        Self {
            original: SizeText(original),
            last_good: SizeText(last_good),
            baseline: SizeText(baseline),
            raise: SizeText(raise),
            before: SizeText(before),
            after: SizeText(after),
            pinned,
            added_cpu_request: added.cpu,
            added_memory_request: added.memory,
        }
    }
}

impl From<Container> for ContainerRecord {
    fn from(stored: Container) -> Self {
        Self {
            original: stored.original.0,
            last_good: stored.last_good.0,
            baseline: stored.baseline.0,
            raise: stored.raise.0,
            before: stored.before.0,
            after: stored.after.0,
            pinned: stored.pinned,
            added: AddedRequests {
                cpu: stored.added_cpu_request,
                memory: stored.added_memory_request,
            },
        }
    }
}
