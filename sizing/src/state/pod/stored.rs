//! Reads and writes a pod's undo record.

use headroom_model::{Size, Timestamp};

use super::{
    Container, PendingResize, Pod, ResizeState, resize, shared::Shared, untrusted::UntrustedRecord,
};
use crate::{
    facts::{ContainerFacts, PodFacts, StoredRecord},
    record::{ContainerRecord, PodRecord},
};

impl Pod {
    /// Loads the record that the last controller stored. Later edits of it are ignored.
    pub(super) fn read_record(&mut self, now: Timestamp) {
        self.awaits_record = matches!(self.facts.record, StoredRecord::Unreadable(_));
        let StoredRecord::Found(stored) = &self.facts.record else { return };
        // The writer's clock may have been ahead, and harm before a change is not blamed on it.
        [self.change, self.reverted] =
            [stored.change, stored.reverted].map(|change| change.map(|(id, at)| (id, at.min(now))));
        let mut from = self.specs();
        for (container, from) in self.containers.iter_mut().zip(&mut from) {
            let Some(record) = stored.containers.get(&container.facts.name) else { continue };
            let record = record.with_raises(container.facts.spec, container.facts.own_values);
            *container.record = record;
            if container.untrusted.is_none() {
                container.resized_at = now;
            }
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
            container.untrusted = Some(Shared::new(untrusted));
        }
        if from != self.specs() {
            self.resize.pending = Some(Box::new(PendingResize::new(from, now)));
        }
    }

    /// Whether these facts have a record that may be an earlier leader's.
    pub(crate) fn is_written_by_another(&self, facts: &PodFacts) -> bool {
        let mut writes = self.resize.write.iter().chain(&self.resize.in_doubt);
        !self.is_written
            && self.facts.record != facts.record
            && writes.all(|write| facts.record.found() != Some(&self.record(&write.to)))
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

    /// Drops what this controller wanted for the pod, and takes on what the leader has stored.
    pub(crate) fn follow_leader(&mut self, now: Timestamp) {
        self.resize = ResizeState::with_restart_of(&self.resize);
        (self.observation, self.brakes, self.holds) = Default::default();
        self.is_written = false;
        self.containers.iter_mut().for_each(|container| container.triggers = <_>::default());
        self.read_record(now);
    }

    /// The undo record for a write of these sizes.
    pub(crate) fn record(&self, sizes: &[Size]) -> PodRecord {
        let entry = |(container, &after): (&Container, &Size)| {
            let before = container.facts.spec;
            let record = ContainerRecord { before, after, ..container.stored_record() };
            (container.facts.name.clone(), record)
        };
        let containers = self.containers.iter().zip(sizes).map(entry).collect();
        PodRecord { containers, change: self.change, reverted: self.reverted }
    }

    /// Whether the stored record still names a planned change that the pod no longer has.
    pub(crate) fn has_dropped_its_change(&self) -> bool {
        self.change.is_none() && self.facts.record.found().is_some_and(|old| old.change.is_some())
    }

    /// Whether the stored record is up to date, so a new controller would wish the same.
    pub(crate) fn is_recorded(&self) -> bool {
        self.facts.record.found().and_then(|stored| stored.change) == self.change
            && self.containers.iter().all(|container| {
                let stored = self.stored_for(container);
                [stored.before, stored.after].contains(&container.facts.spec)
                    && stored.wishes_the_same(&container.stored_record())
            })
    }

    /// Whether a resize to these sizes needs no new record. That is so if a controller that read
    /// the stored one beside the new spec would know the resize for Headroom's, and wish no more.
    pub(crate) fn is_recorded_for(&self, sizes: &[Size]) -> bool {
        self.facts.record.found().is_some_and(|stored| stored.change == self.change)
            && self.containers.iter().zip(sizes).all(|(container, &to)| {
                let ContainerFacts { spec, own_values, .. } = container.facts;
                let own = own_values.map(|own| own.after_resize(spec, to));
                let read = self.stored_for(container).with_raises(to, own);
                let raise = container.record.raise;
                read.after == to
                    && raise.union(read.raise) == raise
                    && ContainerRecord { raise, ..read }.wishes_the_same(&container.stored_record())
            })
    }

    /// Whether some raise that the policy permits would have to wait for a new record.
    pub(crate) fn lacks_a_permit(&self) -> bool {
        self.containers.iter().any(|container| {
            let (stored, permitted) = (self.stored_for(container), container.record.permitted);
            let spec = container.facts.spec;
            // A raise to the limit that the record's resize lowered would look like no resize.
            let was_lowered = stored.before.cpu.limit > spec.cpu.limit
                || stored.before.memory.limit > spec.memory.limit;
            permitted != Size::default()
                && (was_lowered || stored.permitted.union(permitted) != stored.permitted)
        })
    }

    fn stored_for(&self, Container { facts, .. }: &Container) -> ContainerRecord {
        let stored = self.facts.record.found().and_then(|found| found.containers.get(&facts.name));
        stored.copied().unwrap_or_else(|| ContainerRecord::untouched(facts.spec))
    }
}

/// Whether the record shows that Headroom changed the spec `from` this size to the one in `facts`.
pub(super) fn explains(record: &ContainerRecord, from: Size, facts: &ContainerFacts) -> bool {
    let ContainerFacts { spec, own_values, .. } = *facts;
    // The user may undo a raise before it is recorded, and the spec is then like `after` again.
    let is_undone = ![record.before, record.after].contains(&from)
        && own_values.is_some_and(|own| own.after_resize(from, spec) != own);
    record.with_raises(spec, own_values).after == spec && !is_undone
}
