//! Carries out a [`Revert`], a few pods at a time.

use std::collections::BTreeMap;

use headroom_model::{ContainerName, PodUid, Size};

use super::{Scene, Step};
use crate::{Revert, facts::WorkloadId, notice::Cause, record::Symptom, settings::Mode};

impl Step<'_> {
    pub(super) fn ask_to_revert(&mut self, id: &WorkloadId, revert: Revert) {
        if let Some(workload) = self.cluster.workloads.get_mut(id) {
            workload.revert = Some(revert);
            self.workloads.insert(id.clone());
        }
    }

    /// Starts on up to `free` more pods. Says whether the request still has work to do.
    pub(super) fn continue_revert(
        &mut self,
        id: &WorkloadId,
        pods: &[PodUid],
        mut free: usize,
    ) -> bool {
        let Some(workload) = self.cluster.workloads.get_mut(id) else { return false };
        let Some(revert) =
            workload.revert.take().filter(|_| workload.settings.mode != Mode::Restore)
        else {
            return false;
        };
        let earlier = revert.earlier_sizes(&workload.record);
        // New pods must not get the change either, even if none that has it runs now.
        let accepted = workload.record.accepted.clone();
        for (slot, &size) in accepted.iter().flat_map(|it| it.sizes.iter()) {
            if let Some(&earlier) = earlier.get(&slot.container).filter(|&&it| size.is_below(it)) {
                workload.keep_at_least(slot.clone(), size.at_least(earlier), self.now);
            }
        }
        let mut busy = false;
        for uid in pods {
            let Some(mut scene) = self.scene(uid) else { continue };
            let Some(baselines) = scene.baselines_before(revert, &earlier) else { continue };
            busy = true;
            scene.workload.revert = Some(revert);
            if free == 0 {
                break;
            }
            scene.go_back_to(&baselines);
            self.apply(uid);
            free -= usize::from(!self.cluster.pods[uid].flight.is_idle());
        }
        busy
    }
}

impl Scene<'_> {
    /// `None` if the request gives this pod nothing back.
    fn baselines_before(
        &self,
        revert: Revert,
        earlier: &BTreeMap<ContainerName, Size>,
    ) -> Option<Vec<Size>> {
        let containers = &self.pod.containers;
        let concerned = match self.pod.change {
            // Only OneShot's pods differ. Canaries go back with the pods that followed them.
            Some((id, at)) => {
                id.0 <= revert.until
                    && (at >= revert.since || self.workload.settings.mode != Mode::OneShot)
            }
            // Its latest change was taken back already, but earlier ones were not.
            None => containers.iter().any(|it| it.record.baseline != it.record.original),
        };
        let baselines = containers.iter().map(|container| {
            let (name, record) = (&container.facts.name, container.record);
            match earlier.get(name).filter(|_| !record.pinned) {
                // The history does not say which class of node an entry is about.
                Some(size) if self.workload.slot(name, self.node).class.is_some() => {
                    let size = size.at_most(record.original);
                    record.baseline.at_least(size).at_least(record.last_good)
                }
                Some(&size) => record.baseline.at_least(size),
                None => record.baseline,
            }
        });
        Some(baselines.collect()).filter(|sizes| concerned && *sizes != self.pod.baselines())
    }

    fn go_back_to(&mut self, baselines: &[Size]) {
        for (container, &size) in self.pod.containers.iter_mut().zip(baselines) {
            if container.record.baseline != size {
                container.record.baseline = size;
                container.want(Cause::Revert(Symptom::Requested, None), self.now);
                let slot = self.workload.slot(&container.facts.name, self.node);
                self.workload.keep_at_least(slot, size, self.now);
            }
            container.record.last_good = size;
        }
        self.pod.change = None;
        self.pod.probation = None;
    }
}
