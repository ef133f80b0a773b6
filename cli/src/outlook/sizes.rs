//! The size that the next planned change asks of each of a pod's containers.

use std::collections::BTreeSet;

use headroom_api::{
    WorkloadSizingStatus,
    native::{lasting_containers, restarts_on_resize, size},
    pod_record,
    spec::UpdateType,
    status::Conditions,
};
use headroom_model::{ContainerName, Resource, Size};
use headroom_sizing::{
    facts::StoredRecord,
    record::{ChangeId, ContainerRecord, Slot},
};
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;

use super::Workload;

pub(super) struct SizedPod {
    pub(super) containers: Vec<SizedContainer>,
    /// The planned change that it has.
    pub(super) change: Option<ChangeId>,
    /// Why its undo record cannot be read.
    pub(super) fault: Option<String>,
}

pub(super) struct SizedContainer {
    pub(super) name: ContainerName,
    pub(super) spec: Size,
    pub(super) next: Size,
    pub(super) record: ContainerRecord,
    /// A resource that would change, and whose change would restart the container.
    pub(super) restarts_for: Option<Resource>,
}

/// The classes of node that a workload has sizes for.
pub(super) fn classes(status: &WorkloadSizingStatus) -> BTreeSet<Option<&str>> {
    status.recommendations.iter().map(|it| it.node_class.as_deref()).collect()
}

impl Workload<'_> {
    /// `class` is that of the pod's node, if it was looked up.
    pub(super) fn size(&self, pod: &Pod, class: Option<&str>) -> SizedPod {
        let class = match Vec::from_iter(classes(self.status))[..] {
            [only] => only,
            _ => class,
        };
        let uid = pod.uid().unwrap_or_default().into();
        let (stored, fault) = match pod_record::read(&uid, pod.annotations()) {
            StoredRecord::Absent => (Box::default(), None),
            StoredRecord::Found(record) => (record, None),
            StoredRecord::Unreadable(cause) => (Box::default(), Some(cause)),
        };
        let sized = |(container, _): (&Container, bool)| {
            let (name, spec) =
                (ContainerName::from(&*container.name), size(container.resources.as_ref()));
            let record = stored.containers.get(&name).copied();
            let record = record.unwrap_or(ContainerRecord::untouched(spec));
            let slot = Slot { container: name.clone(), class: class.map(Into::into) };
            let next = self.next(&slot, &record).unwrap_or(spec);
            SizedContainer {
                name,
                spec,
                next,
                record,
                restarts_for: restart(container, spec, next),
            }
        };
        let containers = pod.spec.iter().flat_map(lasting_containers).map(sized).collect();
        SizedPod { containers, change: stored.change.map(|(id, _)| id), fault }
    }

    /// `None` if nothing new is planned for it.
    fn next(&self, slot: &Slot, record: &ContainerRecord) -> Option<Size> {
        if self.mode? == UpdateType::Restore {
            return Some(record.original);
        }
        let settings = self.settings.container(&slot.container);
        let wanted = self.wanted(slot).filter(|_| !record.pinned && !settings.excluded)?;
        let planned = settings.tuning.baseline(wanted, record.baseline);
        let planned = self.record.above_floor(slot, planned, record.baseline);
        (planned != record.baseline).then(|| planned.at_least(record.raise))
    }

    fn wanted(&self, slot: &Slot) -> Option<Size> {
        if let Some(trial) = &self.record.trial {
            return trial.change.sizes.get(slot).copied();
        }
        if self.status.conditions.with_status(Conditions::READY, true).is_none() {
            return self.record.accepted.as_ref()?.sizes.get(slot).copied();
        }
        let advice = self.status.recommendations.iter().find(|it| {
            it.container == slot.container.as_str()
                && it.node_class.as_deref() == slot.class.as_deref()
        });
        Some(advice?.next.into())
    }
}

fn restart(container: &Container, from: Size, to: Size) -> Option<Resource> {
    let both = [(Resource::Cpu, from.cpu != to.cpu), (Resource::Memory, from.memory != to.memory)];
    let mut changed = both.into_iter().filter_map(|(it, differs)| differs.then_some(it));
    changed.find(|&resource| restarts_on_resize(container, resource))
}
