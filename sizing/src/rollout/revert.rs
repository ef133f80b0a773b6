//! Takes a change back from a workload after it has harmed a pod.

use headroom_model::{PodUid, Timestamp};

use crate::{
    facts::WorkloadId,
    outcome::Cause,
    record::{ChangeId, Symptom},
    state::{Blame, Cluster, ManagedPod},
};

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
    workload.fail(change, now);
    pod.roll_back(Cause::Revert(blame.symptom, evidence), blame.since);

    let id = workload.id.clone();
    count_revert(cluster, &id, now);
    let mut others = cluster.members(&id);
    others.retain(|uid| {
        let pod = cluster.pods.get_mut(uid).filter(|pod| pod.has_change(change));
        pod.map(|pod| pod.roll_back(Cause::Revert(blame.symptom, None), blame.since)).is_some()
    });
    Some(others)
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
    workload.fail(pod.change.map_or(ChangeId(now), |(change, _)| change), now);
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
