//! What a pod's stored undo record says about a write.

use headroom_model::{Amount, Bytes, Millicores};
use headroom_sizing::{
    facts::ContainerFacts,
    outcome::{ContainerResize, PodWrite},
    record::{ContainerRecord, PodRecord},
};

use super::Pod;

impl Pod {
    /// Returns the record as a controller would read it once this write has landed.
    pub(super) fn record_after(&self, write: &PodWrite) -> PodRecord {
        write.record.clone().unwrap_or_else(|| self.read_record(&write.resize).unwrap())
    }

    /// Returns the stored record with the raises that it permitted, these resizes included.
    pub(crate) fn read_record(&self, resizes: &[ContainerResize]) -> Option<PodRecord> {
        let mut record = self.facts.record.found()?.clone();
        for ContainerFacts { name, spec, own_values, .. } in &self.facts.containers {
            let to = resizes.iter().find(|it| it.name == *name).map_or(*spec, |resize| resize.to);
            let own = own_values.map(|own| own.after_resize(*spec, to));
            if let Some(stored) = record.containers.get_mut(name) {
                *stored = ContainerRecord { before: *spec, ..stored.with_raises(to, own) };
            }
        }
        Some(record)
    }

    /// Whether the write changes neither the pod's sizes nor anything that is wished for it.
    pub(super) fn is_upkeep(&self, write: &PodWrite) -> bool {
        let (Some(new), []) = (&write.record, &write.resize[..]) else { return false };
        let old = self.read_record(&[]).unwrap_or_default();
        let is_unchanged = |container: &ContainerFacts| {
            let new = new.containers[&container.name];
            let old = old.containers.get(&container.name).copied();
            let old = old.unwrap_or_else(|| ContainerRecord::untouched(container.spec));
            (old.original, old.baseline, old.pinned) == (new.original, new.baseline, new.pinned)
                && old.raise.union(new.raise) == new.raise
                && !container.spec.is_below(new.raise)
        };
        old.change == new.change && self.facts.containers.iter().all(is_unchanged)
    }

    /// Every resize that lands is one that the stored record names, or a raise that it permits.
    pub(super) fn check_undo_is_stored(&self, write: &PodWrite) {
        fn is_permitted<A: Amount>(record: &ContainerRecord, resize: &ContainerResize) -> bool {
            let [after, most, to] = [&record.after, &record.permitted, &resize.to].map(A::of);
            let within = |after, to, most| to == after || (after < to && to <= most);
            within(after.request, to.request, most.request)
                && within(after.limit, to.limit, most.limit)
        }
        for resize in &write.resize {
            let record =
                &self.facts.record.found().expect("no undo record").containers[&resize.name];
            assert!(
                is_permitted::<Millicores>(record, resize) && is_permitted::<Bytes>(record, resize),
                "{resize:?} lands under {record:?}"
            );
        }
    }
}
