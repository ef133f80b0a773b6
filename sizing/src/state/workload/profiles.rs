//! A workload's usage profiles, and when they are checkpointed.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use headroom_model::{ContainerName, Timestamp};

use crate::{
    profile::{CheckpointError, Profile},
    record::Slot,
};

/// Bounds the size of a `WorkloadSizing`, which etcd caps at 1.5 MiB.
const MAX_SLOTS: usize = 64;
/// How many of those no ordinal may take.
const SHARED_SLOTS: usize = 16;
/// How long the profile of a container or class of node is kept after its last usage.
const FORGET_AFTER: Duration = Duration::from_hours(35 * 24);

#[derive(Debug, Default)]
pub(crate) struct Profiles {
    /// The profiles. They are boxed, since a `BTreeMap` allocates room for eleven.
    by_slot: BTreeMap<Slot, Box<Profile>>,
    unsaved: BTreeSet<Slot>,
    /// The slots whose checkpoint is unreadable. They gather history, but are never overwritten.
    pub(crate) unreadable: BTreeMap<Slot, CheckpointError>,
}

impl Profiles {
    pub(crate) fn restore(checkpoints: BTreeMap<Slot, Vec<u8>>) -> Self {
        let mut restored = Self::default();
        for (slot, checkpoint) in checkpoints {
            match Profile::restore(&checkpoint) {
                Ok(profile) => drop(restored.by_slot.insert(slot, Box::new(profile))),
                Err(error) => drop(restored.unreadable.insert(slot, error)),
            }
        }
        restored
    }

    pub(crate) fn get(&self, slot: &Slot) -> Option<&Profile> {
        self.by_slot.get(slot).map(AsRef::as_ref)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Slot, &Profile)> {
        self.by_slot.iter().map(|(slot, profile)| (slot, &**profile))
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.by_slot.keys()
    }

    /// Returns the slot's profile and marks it unsaved, or `None` if there are too many slots.
    pub(crate) fn edit(&mut self, slot: Slot) -> Option<&mut Profile> {
        let most = if slot.ordinal().is_some() { MAX_SLOTS - SHARED_SLOTS } else { MAX_SLOTS };
        if self.by_slot.len() >= most && !self.by_slot.contains_key(&slot) {
            return None;
        }
        if !self.unreadable.contains_key(&slot) {
            self.unsaved.insert(slot.clone());
        }
        Some(self.by_slot.entry(slot).or_default())
    }

    pub(crate) fn edit_all(&mut self, container: &ContainerName, edit: impl Fn(&mut Profile)) {
        let slots: Vec<_> =
            self.slots().filter(|slot| slot.container == *container).cloned().collect();
        for slot in slots {
            if let Some(profile) = self.edit(slot) {
                edit(profile);
            }
        }
    }

    pub(crate) fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub(crate) fn take_checkpoints(&mut self) -> BTreeMap<Slot, Vec<u8>> {
        let checkpoint = |slot: Slot| Some((slot.clone(), self.by_slot.get(&slot)?.checkpoint()));
        mem::take(&mut self.unsaved).into_iter().filter_map(checkpoint).collect()
    }

    /// Forgets the slots that have long been out of use, and names those whose checkpoints can go.
    pub(crate) fn expire(&mut self, now: Timestamp) -> Vec<Slot> {
        let is_stale = |_: &Slot, profile: &mut Box<Profile>| {
            profile.last_seen().is_some_and(|seen| now.since(seen) > FORGET_AFTER)
        };
        let expired = self.by_slot.extract_if(.., is_stale).map(|(slot, _)| slot);
        expired.filter(|slot| !self.unreadable.contains_key(slot)).collect()
    }
}
