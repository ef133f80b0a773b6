//! Reads and writes a pod's undo record.

use headroom_model::{Size, Timestamp};

use super::{Container, PendingResize, Pod, resize, untrusted::UntrustedRecord};
use crate::{
    facts::StoredRecord,
    record::{ContainerRecord, PodRecord},
};

impl Pod {
    /// Loads the record that the last controller stored. Later edits of it are ignored.
    pub(super) fn read_record(&mut self, now: Timestamp) {
        self.awaits_record = matches!(self.facts.record, StoredRecord::Unreadable(_));
        let StoredRecord::Found(stored) = &self.facts.record else { return };
        // The writer's clock may have been ahead, and harm before a change is not blamed on it.
        self.change = stored.change.map(|(id, at)| (id, at.min(now)));
        let mut from = self.specs();
        for (container, from) in self.containers.iter_mut().zip(&mut from) {
            let Some(record) = stored.containers.get(&container.facts.name) else { continue };
            container.record = *record;
            container.resized_at = now;
            if ![record.before, record.after].contains(&container.facts.spec) {
                // The edit may have come between the record and its resize.
                container.yield_to_edit(record.nearest_to(container.facts.spec));
            } else if record.before != record.after && !resize::status_shows(container) {
                // Use the status, since after a withdrawal `before` is the refused size.
                let (spec, actual) =
                    (container.facts.spec, container.facts.actual.unwrap_or(container.facts.spec));
                *from = Size {
                    cpu: spec.cpu.merge(actual.cpu, |_, has| has),
                    memory: spec.memory.merge(actual.memory, |_, has| has),
                };
                if record.pinned {
                    // The node may not have taken the user's own resize yet either.
                    *from = from.at_least(record.baseline);
                }
            }
            let untrusted = UntrustedRecord::new(container.record.original, container.facts.spec);
            container.untrusted = Some(Box::new(untrusted));
        }
        if from != self.specs() {
            self.resize.pending = Some(PendingResize::new(from, now));
        }
    }

    /// Reloads a record that the last controller may have written, and keeps the guard's raises
    /// since. Returns whether that gave the pod another planned change.
    pub(crate) fn inherit_record(&mut self, now: Timestamp) -> bool {
        let change = self.change;
        let raises: Vec<_> =
            self.containers.iter().map(|container| container.record.raise).collect();
        self.read_record(now);
        for (container, raise) in self.containers.iter_mut().zip(raises) {
            container.record.raise = container.record.raise.union(raise);
        }
        if self.change != change {
            self.observation = None;
        }
        self.change != change
    }

    /// The undo record for a write of these sizes.
    pub(crate) fn record(&self, sizes: &[Size]) -> PodRecord {
        let entry = |(container, &after): (&Container, &Size)| {
            let before = container.facts.spec;
            let record = ContainerRecord { before, after, ..container.stored_record() };
            (container.facts.name.clone(), record)
        };
        let containers = self.containers.iter().zip(sizes).map(entry).collect();
        PodRecord { containers, change: self.change }
    }

    /// Whether the stored record still names a planned change that the pod no longer has.
    pub(crate) fn has_dropped_its_change(&self) -> bool {
        self.change.is_none() && self.facts.record.found().is_some_and(|old| old.change.is_some())
    }

    /// Whether the stored record is up to date, so a new controller would wish the same.
    pub(crate) fn is_recorded(&self) -> bool {
        let stored = self.facts.record.found();
        stored.and_then(|stored| stored.change) == self.change
            && self.containers.iter().all(|container| {
                let (facts, record) = (&container.facts, container.stored_record());
                let found = stored.and_then(|stored| stored.containers.get(&facts.name)).copied();
                let found = found.unwrap_or(ContainerRecord::untouched(facts.spec));
                [found.before, found.after].contains(&facts.spec)
                    && ContainerRecord { before: record.before, after: record.after, ..found }
                        == record
            })
    }
}
