//! A pod's undo record, as JSON in one annotation.

use std::collections::BTreeMap;

use headroom_model::{ContainerName, PodUid, Ratio, Timestamp};
use headroom_sizing::{
    facts::StoredRecord,
    record::{AddedRequests, ChangeId, ContainerRecord, Health, PodRecord},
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
    let PodRecord { containers, change, reverted } = record;
    let stored = Pod {
        version: Pod::VERSION,
        uid,
        containers: containers.iter().map(|(name, &entry)| (name.clone(), entry.into())).collect(),
        change: change.map(Into::into),
        reverted: reverted.map(Into::into),
    };
    let text = serde_json::to_string(&stored).expect("every key is a string");
    [(ANNOTATION.into(), text)].into()
}

pub fn read(pod: &PodUid, annotations: &BTreeMap<String, String>) -> StoredRecord {
    match annotations.get(ANNOTATION).map(|text| parse(pod, text)) {
        None | Some(Ok(None)) => StoredRecord::Absent,
        Some(Ok(Some(record))) => StoredRecord::Found(Box::new(record)),
        Some(Err(cause)) => StoredRecord::Unreadable(
            format!(
                "{cause}, or remove the annotation {ANNOTATION} to make the pod's present size its \
             original"
            )
            .into(),
        ),
    }
}

fn parse(pod: &PodUid, text: &str) -> Result<Option<PodRecord>, Unreadable> {
    let raw: Value = serde_json::from_str(text)?;
    // Annotations travel with a backup or a debug copy, and then describe another pod.
    if raw["uid"].as_str().is_some_and(|uid| uid != pod.as_str()) {
        return Ok(None);
    }
    let Pod { containers, change, reverted, .. } = Pod::read(&raw)?;
    Ok(Some(PodRecord {
        containers: containers.into_iter().map(|(name, entry)| (name, entry.into())).collect(),
        change: change.map(Into::into),
        reverted: reverted.map(Into::into),
    }))
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
struct Pod {
    version: u64,
    uid: Option<PodUid>,
    containers: BTreeMap<ContainerName, Container>,
    change: Option<Change>,
    reverted: Option<Change>,
}

impl Format for Pod {
    /// Format 1 reads as a record that permits no raise. A controller that knows only that format
    /// would take a permitted raise for the user's own resize, and so must not read this one.
    const VERSION: u64 = 2;
}

#[derive(Serialize, Deserialize)]
struct Change {
    id: ChangeText,
    at: TimeText,
}

impl From<(ChangeId, Timestamp)> for Change {
    fn from((id, at): (ChangeId, Timestamp)) -> Self {
        Self { id: ChangeText(id), at: TimeText(at) }
    }
}

impl From<Change> for (ChangeId, Timestamp) {
    fn from(Change { id, at }: Change) -> Self {
        (id.0, at.0)
    }
}

/// Shares of time are in basis points.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct HealthBeforeChange {
    #[serde(skip_serializing_if = "is_zero")]
    restarts: u32,
    #[serde(skip_serializing_if = "is_zero")]
    throttled: u32,
    #[serde(skip_serializing_if = "is_zero")]
    cpu_pressure: u32,
    #[serde(skip_serializing_if = "is_zero")]
    memory_pressure: u32,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
const fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl From<Health> for HealthBeforeChange {
    fn from(Health { restarts, throttled, cpu_pressure, memory_pressure }: Health) -> Self {
        let [throttled, cpu_pressure, memory_pressure] =
            [throttled, cpu_pressure, memory_pressure].map(Ratio::basis_points);
        Self { restarts, throttled, cpu_pressure, memory_pressure }
    }
}

impl From<HealthBeforeChange> for Health {
    fn from(stored: HealthBeforeChange) -> Self {
        let [throttled, cpu_pressure, memory_pressure] =
            [stored.throttled, stored.cpu_pressure, stored.memory_pressure]
                .map(Ratio::from_basis_points);
        Self { restarts: stored.restarts, throttled, cpu_pressure, memory_pressure }
    }
}

#[serde_with::skip_serializing_none]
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
    #[serde(default, skip_serializing_if = "SizeText::is_unset")]
    permitted: SizeText,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pinned: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    added_cpu_request: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    added_memory_request: bool,
    health_before_change: Option<HealthBeforeChange>,
}

impl From<ContainerRecord> for Container {
    fn from(record: ContainerRecord) -> Self {
        let ContainerRecord {
            original,
            last_good,
            baseline,
            raise,
            before,
            after,
            permitted,
            pinned,
            added,
            health_before_change,
        } = record;
        Self {
            original: SizeText(original),
            last_good: SizeText(last_good),
            baseline: SizeText(baseline),
            raise: SizeText(raise),
            before: SizeText(before),
            after: SizeText(after),
            permitted: SizeText(permitted),
            pinned,
            added_cpu_request: added.cpu,
            added_memory_request: added.memory,
            health_before_change: health_before_change.map(Into::into),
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
            permitted: stored.permitted.0,
            pinned: stored.pinned,
            added: AddedRequests {
                cpu: stored.added_cpu_request,
                memory: stored.added_memory_request,
            },
            health_before_change: stored.health_before_change.map(Into::into),
        }
    }
}
