//! Turns an HPA's utilisation targets into absolute ones, where it has opted in, and back again.

use headroom_model::{Amount, Bytes, Millicores, Resource, Timestamp};

use crate::{
    facts::{HpaTarget, TunableHpa, WorkloadId},
    outcome::Edit,
    plan::Constraints,
    record::LoweredMin,
    state::{Cluster, Pod, Workload},
};

/// The edits that would give the workload's HPAs the targets and minimums that they should have.
pub(crate) fn edits(cluster: &Cluster, id: &WorkloadId, now: Timestamp) -> Vec<Edit> {
    let workload = cluster.workloads.get(id);
    // The pods keep their sizes, so restoring a target could scale them out.
    if workload.is_some_and(|workload| workload.settings.is_fallback) {
        return Vec::new();
    }
    let edit = |hpa: &TunableHpa| {
        let resized = workload.filter(|it| hpa.opted_in && it.settings.mode.changes_pods());
        let has: Vec<_> = hpa.targets.iter().map(|target| target.tuned_to).collect();
        let lowered = resized.and_then(|workload| {
            workload.tuned_hpa().filter(|tuned| tuned.tuning.name == hpa.name)?;
            workload.record.lowered_min()
        });
        let mut min_replicas = lowered.map(LoweredMin::in_force).filter(|&it| it < hpa.written_min);
        let targets = match resized {
            None => Some(vec![None; has.len()]),
            Some(workload) => thresholds(cluster, workload, hpa, now),
        };
        // A pause stops all but the return of replicas.
        if targets.is_none() {
            min_replicas = min_replicas.zip(hpa.lowered_min).map(|(wanted, has)| wanted.max(has));
        }
        let differs = min_replicas != hpa.lowered_min
            || targets.as_ref().is_some_and(|targets| *targets != has || hpa.has_stale_note);
        let targets = targets.unwrap_or(has);
        differs.then(|| Edit::Hpa { name: hpa.name.clone(), targets, min_replicas })
    };
    cluster.tunable_hpas.get(id).into_iter().flatten().filter_map(edit).collect()
}

/// Returns the absolute targets, or `None` if they may not be edited now.
fn thresholds(
    cluster: &Cluster,
    workload: &Workload,
    hpa: &TunableHpa,
    now: Timestamp,
) -> Option<Vec<Option<u64>>> {
    let pod = cluster.pods.get(cluster.members.get(&workload.id)?.first()?)?;
    (Constraints::on_workload(cluster, workload, now).may_edit)
        .then(|| hpa.targets.iter().map(|target| threshold(target, pod, workload)).collect())
}

/// Returns the usage at which the target is met under the original requests, or `None` if a request
/// is missing, since utilisation then has no meaning.
pub(super) fn threshold(target: &HpaTarget, pod: &Pod, workload: &Workload) -> Option<u64> {
    fn total<A: Amount>(target: &HpaTarget, pod: &Pod, workload: &Workload) -> Option<u64> {
        pod.scaled_by::<A>(target.container.as_ref()).try_fold(0_u64, |sum, container| {
            // A request that the template leaves out may have come from a LimitRange.
            let written = workload.facts.template.get(&container.facts.name);
            let written = written.and_then(|written| A::of(&written.size).request);
            let running = A::of(&container.record.original).request?;
            sum.checked_add(written.unwrap_or(running).get())
        })
    }
    let total = match target.resource {
        Resource::Cpu => total::<Millicores>(target, pod, workload)?,
        Resource::Memory => total::<Bytes>(target, pod, workload)?,
    };
    Some(total.checked_mul(target.percent.into())?.div_ceil(100)).filter(|&value| value > 0)
}
