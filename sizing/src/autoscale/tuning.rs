//! Turns an HPA's utilisation targets into absolute ones, where it has opted in, and back again.

use headroom_model::{Amount, Bytes, Millicores, Resource, Timestamp};

use crate::{
    facts::{HpaTarget, TunableHpa, WorkloadId},
    outcome::Edit,
    plan::Constraints,
    state::{Cluster, Pod, Workload},
};

/// The edits that would give the workload's HPAs the targets that they should have.
pub(crate) fn edits(cluster: &Cluster, id: &WorkloadId, now: Timestamp) -> Vec<Edit> {
    let workload = cluster.workloads.get(id);
    // The pods keep their sizes, so restoring a target could scale them out.
    if workload.is_some_and(|workload| workload.settings.is_fallback) {
        return Vec::new();
    }
    let edit = |hpa: &TunableHpa| {
        let resized = workload.filter(|workload| workload.settings.mode.changes_pods());
        let targets: Vec<_> = match resized.filter(|_| hpa.opted_in) {
            None => vec![None; hpa.targets.len()],
            Some(workload) if !Constraints::on_workload(cluster, workload, now).may_edit => {
                return None;
            }
            Some(workload) => {
                let pod = cluster.pods.get(cluster.members.get(id)?.first()?)?;
                hpa.targets.iter().map(|target| threshold(target, pod, workload)).collect()
            }
        };
        let differs = hpa.targets.iter().map(|target| &target.tuned_to).ne(&targets);
        (differs || hpa.has_stale_note).then(|| Edit::Hpa { name: hpa.name.clone(), targets })
    };
    cluster.tunable_hpas.get(id).into_iter().flatten().filter_map(edit).collect()
}

/// Returns the usage at which the target is met under the original requests, or `None` if a request
/// is missing, since utilisation then has no meaning.
fn threshold(target: &HpaTarget, pod: &Pod, workload: &Workload) -> Option<u64> {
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
