//! Carries out a user's request, a few pods at a time: a [`Revert`], or the Restore mode.

use std::{collections::BTreeMap, vec};

use headroom_model::{ContainerName, PodUid, Size, Timestamp};

use super::{PassedOver, resizes_left};
use crate::{
    facts::WorkloadId,
    outcome::{Cause, Hold},
    plan::Constraints,
    record::{Replicas, Revert, Symptom},
    settings::Mode,
    state::{Cluster, ManagedPod},
};

/// One round of carrying out a user's request on a workload's pods.
pub(super) struct UserRequest {
    kind: Kind,
    pods: vec::IntoIter<PodUid>,
    resizes_left: usize,
    /// The pod that was returned last. It counts as a concurrent resize only if it has begun one.
    last: Option<PodUid>,
}

enum Kind {
    Restore { paused: Option<Hold> },
    Revert { revert: Revert, earlier: BTreeMap<ContainerName, Size>, has_work: bool },
}

impl UserRequest {
    /// Begins a round for the workload's Restore mode or requested revert, if it has either.
    pub(super) fn of(
        cluster: &mut Cluster,
        id: &WorkloadId,
        pods: &[PodUid],
        now: Timestamp,
    ) -> Option<Self> {
        let workload = cluster.workloads.get_mut(id)?;
        let kind = match workload.revert.take() {
            _ if workload.settings.mode == Mode::Restore => {
                let constraints = Constraints::on_workload(cluster, &cluster.workloads[id], now);
                Kind::Restore { paused: constraints.growth }
            }
            Some(revert) => {
                let earlier = revert.earlier_sizes(&workload.record);
                if revert.restores_min(&workload.record) {
                    workload.restore_min(now);
                }
                // New pods must not get the change either, even if none that has it runs now.
                let accepted = workload.record.accepted.clone();
                for (slot, &size) in accepted.iter().flat_map(|change| change.sizes.iter()) {
                    let earlier = earlier.get(&slot.container).copied();
                    if let Some(earlier) = earlier.filter(|&earlier| size.is_below(earlier)) {
                        workload.keep_at_least(&slot.clone(), size.at_least(earlier), now);
                    }
                }
                Kind::Revert { revert, earlier, has_work: false }
            }
            None => return None,
        };
        let pods = Vec::from(pods).into_iter();
        Some(Self { kind, pods, resizes_left: resizes_left(cluster, id), last: None })
    }

    /// Whether the request still has work to do, which planned changes must wait for.
    pub(super) const fn is_open(&self) -> bool {
        matches!(self.kind, Kind::Restore { .. } | Kind::Revert { has_work: true, .. })
    }

    /// Sends the next pod back to its earlier or its original sizes.
    pub(super) fn next_pod(
        &mut self,
        cluster: &mut Cluster,
        passed_over: &mut PassedOver,
        now: Timestamp,
    ) -> Option<PodUid> {
        if self.last.take().is_some_and(|uid| !cluster.pods[&uid].resize.is_idle()) {
            self.resizes_left -= 1;
        }
        for uid in self.pods.by_ref() {
            let managed = cluster.managed_pod(&uid)?;
            match &mut self.kind {
                Kind::Restore { .. } if managed.pod.wants_only_its_original() => continue,
                Kind::Restore { paused: Some(hold) } => {
                    passed_over.push((uid, hold.clone()));
                    continue;
                }
                Kind::Restore { .. } if self.resizes_left == 0 => return None,
                Kind::Restore { .. } => managed.pod.restore(now),
                Kind::Revert { revert, earlier, has_work } => {
                    let Some(baselines) = baselines_before(&managed, *revert, earlier) else {
                        continue;
                    };
                    (*has_work, managed.workload.revert) = (true, Some(*revert));
                    if self.resizes_left == 0 {
                        return None;
                    }
                    go_back_to(managed, &baselines, now);
                }
            }
            return Some(self.last.insert(uid).clone());
        }
        None
    }
}

/// Returns the pod's baselines with the reductions undone, or `None` if there are none to undo.
fn baselines_before(
    ManagedPod { pod, node, workload }: &ManagedPod<'_>,
    revert: Revert,
    earlier: &BTreeMap<ContainerName, Size>,
) -> Option<Vec<Size>> {
    let concerned = match pod.change {
        // Only OneShot's pods differ. Canaries go back with the pods that followed them.
        Some((id, at)) => {
            id.0 <= revert.until && (at >= revert.since || workload.settings.mode != Mode::OneShot)
        }
        // The pod's latest change was reverted already, but earlier ones were not.
        None => pod.baselines() != pod.originals(),
    };
    let baselines = pod.containers.iter().map(|container| {
        let (name, record) = (&container.facts.name, *container.record);
        match earlier.get(name).filter(|_| !record.pinned) {
            // The history does not say which replicas an entry is about.
            Some(size) if workload.slot(container, node).replicas != Replicas::All => {
                let size = size.at_most(record.original);
                record.baseline.at_least(size).at_least(record.last_good)
            }
            Some(&size) => record.baseline.at_least(size),
            None => record.baseline,
        }
    });
    Some(baselines.collect()).filter(|sizes| concerned && *sizes != pod.baselines())
}

fn go_back_to(managed: ManagedPod<'_>, baselines: &[Size], now: Timestamp) {
    let ManagedPod { pod, node, workload } = managed;
    for (container, &size) in pod.containers.iter_mut().zip(baselines) {
        if container.record.baseline != size {
            container.record.baseline = size;
            container.want(Cause::Revert(Symptom::Requested, None), now);
            let slot = workload.slot(container, node);
            workload.keep_at_least(&slot, size, now);
        }
        container.record.last_good = size;
    }
    pod.drop_change();
}
