//! Takes a change back from a workload after it has harmed a pod.

use std::time::Duration;

use headroom_model::{PodUid, Timestamp};

use crate::{
    facts::WorkloadId,
    outcome::Cause,
    record::{ChangeId, ContainerRecord, Symptom},
    state::{Blame, Cluster, ManagedPod},
};

/// If a workload's record lacks a revert that is older than this, someone has reset the record.
const RESUMED_WITHIN: Duration = Duration::from_hours(1);

/// Takes the change back from the pod that it harmed, and returns the other pods that had it.
pub(crate) fn revert(
    cluster: &mut Cluster,
    harmed: &PodUid,
    blame: Blame,
    now: Timestamp,
) -> Option<Vec<PodUid>> {
    let ManagedPod { pod, node, workload } = cluster.managed_pod(harmed)?;
    let (change, _) = pod.change?;
    let evidence = blame.evidence.map(|(_, evidence)| evidence);
    for (index, container) in pod.containers.iter().enumerate() {
        if blame.evidence.is_none_or(|(subject, _)| subject == index) {
            let resource = evidence.map(|evidence| evidence.harm().resource());
            let slot = workload.slot(container, node);
            workload.set_floor(&slot, &container.record, resource, now);
        }
    }
    pod.roll_back(Cause::Revert(blame.symptom, evidence), blame.since);
    pod.reverted = Some((change, now));
    let id = workload.id.clone();
    fail(cluster, (&id, change), (Cause::Revert(blame.symptom, None), blame.since), now)
}

/// Finishes a revert that the last leader stored on this pod, but not on its workload. Returns the
/// other pods that had the change.
pub(crate) fn resume_revert(
    cluster: &mut Cluster,
    uid: &PodUid,
    now: Timestamp,
) -> Option<Vec<PodUid>> {
    let ManagedPod { pod, node, workload } = cluster.managed_pod(uid)?;
    let (change, _) = pod.reverted.filter(|&(change, at)| {
        Some(change) > workload.record.reverted && now.since(at) < RESUMED_WITHIN
    })?;
    pod.verify_record(workload);
    for container in &pod.containers {
        let (slot, record) = (workload.slot(container, node), &workload.record);
        let known = record.trial.iter().map(|trial| &trial.change).chain(&record.accepted);
        let planned = known.filter(|known| known.id == change).find_map(|it| it.sizes.get(&slot));
        // Failing that, the size that failed is the one that the revert's resize started from.
        let ContainerRecord { before, baseline, .. } = *container.record;
        let failed = planned.map_or(before, |&planned| before.at_most(planned));
        let failed = ContainerRecord { baseline: failed, last_good: baseline, ..*container.record };
        workload.set_floor(&slot, &failed, None, now);
    }
    let id = workload.id.clone();
    fail(cluster, (&id, change), (Cause::RememberedRevert, now), now)
}

/// Marks the change as reverted, and rolls back the pods that still have it.
fn fail(
    cluster: &mut Cluster,
    (id, change): (&WorkloadId, ChangeId),
    (cause, since): (Cause, Timestamp),
    now: Timestamp,
) -> Option<Vec<PodUid>> {
    cluster.workloads.get_mut(id)?.fail(change, now);
    count_revert(cluster, id, now);
    let mut pods = cluster.members(id);
    pods.retain(|uid| {
        let Some(pod) = cluster.pods.get_mut(uid).filter(|pod| pod.has_change(change)) else {
            return false;
        };
        pod.roll_back(cause, since);
        pod.reverted = Some((change, now));
        true
    });
    Some(pods)
}

/// After a failed start, gives every pod of the workload at least its original size, however many
/// cuts that undoes. Returns those pods, starting with the one that failed.
pub(crate) fn undo_cuts(
    cluster: &mut Cluster,
    failed: &PodUid,
    (index, symptom): (usize, Symptom),
    now: Timestamp,
) -> Option<Vec<PodUid>> {
    let ManagedPod { pod, node, workload } = cluster.managed_pod(failed)?;
    let suspects = [index].into_iter().chain(pod.pod_level()).map(|index| &pod.containers[index]);
    for container in suspects.filter(|container| container.has_cut_limit()) {
        workload.profiles.edit(workload.shared_slot(container, node));
        workload
            .profiles
            .edit_all(&container.facts.name, |profile| profile.failed_start = Some(now));
    }
    let accepted = workload.record.accepted.take();
    let change = pod.change.map_or(ChangeId(now), |(change, _)| change);
    workload.fail(change, now);
    workload.accept_uncut(accepted, now);

    let id = workload.id.clone();
    count_revert(cluster, &id, now);
    let pods: Vec<_> = [failed.clone()].into_iter().chain(cluster.members(&id)).collect();
    for uid in &pods {
        let Some(ManagedPod { pod, node, workload }) = cluster.managed_pod(uid) else { continue };
        for container in pod.containers.iter_mut().filter(|container| !container.record.pinned) {
            let (slot, record) = (workload.slot(container, node), &mut container.record);
            record.last_good = record.baseline.at_least(record.original);
            workload.keep_at_least(&slot, record.original, now);
        }
        pod.roll_back(Cause::FailedStart(symptom), now);
        pod.reverted = Some((change, now));
    }
    Some(pods)
}

/// Counts a revert towards a storm, whose end the workload's record keeps across a failover.
fn count_revert(cluster: &mut Cluster, id: &WorkloadId, now: Timestamp) {
    let until = cluster.storms.note_revert(id, now);
    if let Some(workload) = cluster.workloads.get_mut(id) {
        workload.record.storm_until = until.or(workload.record.storm_until);
    }
}
