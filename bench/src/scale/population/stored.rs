//! What earlier controllers have left in the cluster.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use headroom_api::{Defaults, SizingPolicy, WorkloadSizing, pod_record, resolve};
use headroom_model::{Allotment, Amount, Size, Timestamp};
use headroom_sizing::{
    outcome::{PodCounts, WorkloadStatus},
    record::{
        Action, Change, ChangeId, ContainerRecord, HistoryEntry, PodRecord, Slot, WorkloadRecord,
    },
};
use headroom_testkit::status::advice;
use serde_json::{Value, json};

use super::{Container, REPLICAS, Workload, native::image};

const BETWEEN_CHANGES: Duration = Duration::from_hours(10);
/// One workload in this many has a policy of its own. A selector covers the others.
const OWN_POLICY_EVERY: usize = 5;
/// After the workloads' own by name, so that those win.
const SHARED_POLICY: &str = "the-rest";

pub(super) fn undo_record(workload: &Workload, now: Timestamp) -> BTreeMap<String, String> {
    let containers = workload.service.containers.iter().map(|container| {
        let untouched = ContainerRecord::untouched(container.size);
        let (original, permitted) = (container.original, permitted(container));
        (container.name.into(), ContainerRecord { original, permitted, ..untouched })
    });
    let at = now - BETWEEN_CHANGES;
    let record = PodRecord {
        containers: containers.collect(),
        change: Some((ChangeId(at), at)),
        reverted: None,
    };
    pod_record::write_for_new(&record)
}

/// More than the default ceiling, so that no pod lacks a permit.
fn permitted(Container { original, .. }: &Container) -> Size {
    fn most<A: Amount>(original: Allotment<A>) -> Allotment<A> {
        let most = original.limit.map(|limit| limit.scale(4.0));
        Allotment { request: most, limit: most }
    }
    Size { cpu: most(original.cpu), memory: most(original.memory) }
}

pub(super) fn sizings_and_policies(
    namespace: &str,
    workloads: &[Workload],
    now: Timestamp,
) -> Result<Vec<Value>> {
    let (mut objects, mut shared) = (Vec::new(), Vec::new());
    for workload in workloads {
        if workload.number.is_multiple_of(OWN_POLICY_EVERY) {
            let name = &*workload.id.name;
            let own = [sizing(workload, name, now)];
            let target = json!({"kind": "Deployment", "name": name});
            objects.extend([json!(own[0]), policy(namespace, name, &target, &own, 0, now)?]);
        } else {
            shared.push(sizing(workload, SHARED_POLICY, now));
        }
    }
    let target = json!({"kind": "Deployment", "selector": {"matchLabels": {"tier": "backend"}}});
    let outranked = workloads.len() - shared.len();
    objects.push(policy(namespace, SHARED_POLICY, &target, &shared, outranked, now)?);
    objects.extend(shared.iter().map(|sizing| json!(sizing)));
    Ok(objects)
}

fn policy(
    namespace: &str,
    name: &str,
    target: &Value,
    sizings: &[WorkloadSizing],
    outranked: usize,
    now: Timestamp,
) -> Result<Value> {
    let mut policy: SizingPolicy = serde_json::from_value(json!({
        "apiVersion": "headroom.dev/v1alpha1",
        "kind": "SizingPolicy",
        "metadata": {"namespace": namespace, "name": name, "generation": 1},
        "spec": {"targetRef": target, "updateStrategy": {"type": "Auto"}},
    }))?;
    let resolved = resolve(&policy, Defaults::choose([], []))?;
    let statuses = sizings.iter().filter_map(|sizing| Some(sizing.status.as_ref()?.into()));
    policy.status = Some(policy.next_status(Ok(&resolved), statuses, outranked as u32, now));
    Ok(json!(policy))
}

fn sizing(workload: &Workload, policy: &str, now: Timestamp) -> WorkloadSizing {
    let containers = || workload.service.containers.iter();
    let replicas = REPLICAS as u32;
    let advice = |Container { original, size, recommendation, .. }: &Container| {
        advice([*original, *size, *size], replicas, recommendation.clone())
    };
    let status = WorkloadStatus {
        pods: PodCounts { running: replicas, resized: replicas, ..PodCounts::default() },
        advice: containers().map(|container| (slot(container), advice(container))).collect(),
        record: record(workload, now),
        checkpoints: containers()
            .map(|container| (slot(container), container.checkpoint.clone()))
            .collect(),
        ..WorkloadStatus::new(workload.id.clone())
    };
    let mut sizing = WorkloadSizing::for_workload(&workload.id, policy);
    sizing.metadata.generation = Some(1);
    sizing.status = Some(sizing.next_status(&status, None, now));
    sizing
}

fn record(workload: &Workload, now: Timestamp) -> WorkloadRecord {
    let containers = || workload.service.containers.iter();
    let app = &workload.service.containers[0];
    let history = (1..=WorkloadRecord::HISTORY_LENGTH as u32).rev().map(|changes| HistoryEntry {
        at: now - BETWEEN_CHANGES * changes,
        container: app.name.into(),
        action: Action::Resized,
        from: app.original,
        to: app.size,
    });
    let changed = now - BETWEEN_CHANGES;
    let sizes = containers().map(|container| (slot(container), container.size)).collect();
    let template = containers()
        .map(|container| (container.name.into(), (image(workload, container), container.original)));
    WorkloadRecord {
        accepted: Some(Change { id: ChangeId(changed), sizes }),
        cooldown_from: Some(changed),
        template: template.collect(),
        history: history.collect(),
        ..WorkloadRecord::default()
    }
}

fn slot(container: &Container) -> Slot {
    Slot::all(container.name)
}
