//! A workload's usage profiles, and when they are checkpointed.

use std::{collections::BTreeMap, time::Duration};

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
    /// Sorted by slot, with no spare capacity. A `BTreeMap` would allocate room for eleven.
    entries: Vec<Entry>,
    /// The checkpoints that cannot be read. Their slots gather history, but are never overwritten.
    unreadable: BTreeMap<Slot, (CheckpointError, Vec<u8>)>,
}

#[derive(Debug)]
struct Entry {
    slot: Slot,
    profile: Profile,
    is_unsaved: bool,
}

impl Profiles {
    /// Adds stored history to what is known. Time that both cover counts once.
    pub(crate) fn merge(&mut self, checkpoints: BTreeMap<Slot, Vec<u8>>) {
        self.unreadable.clear();
        for (slot, checkpoint) in checkpoints {
            match (Profile::restore(&checkpoint), self.position(&slot)) {
                (Ok(profile), Ok(at)) => self.entries[at].profile.merge(profile),
                (Ok(profile), Err(at)) => self.insert(at, slot, profile),
                (Err(error), _) => drop(self.unreadable.insert(slot, (error, checkpoint))),
            }
        }
    }

    fn position(&self, slot: &Slot) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| entry.slot.cmp(slot))
    }

    fn insert(&mut self, at: usize, slot: Slot, profile: Profile) {
        self.entries.reserve_exact(1);
        self.entries.insert(at, Entry { slot, profile, is_unsaved: false });
    }

    pub(crate) fn get(&self, slot: &Slot) -> Option<&Profile> {
        Some(&self.entries[self.position(slot).ok()?].profile)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Slot, &Profile)> {
        self.entries.iter().map(|entry| (&entry.slot, &entry.profile))
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.entries.iter().map(|entry| &entry.slot)
    }

    pub(crate) fn errors(&self) -> BTreeMap<Slot, CheckpointError> {
        self.unreadable.iter().map(|(slot, (error, _))| (slot.clone(), error.clone())).collect()
    }

    /// Returns the slot's profile and marks it unsaved, or `None` if there are too many slots.
    pub(crate) fn edit(&mut self, slot: Slot) -> Option<&mut Profile> {
        let most = if slot.ordinal().is_some() { MAX_SLOTS - SHARED_SLOTS } else { MAX_SLOTS };
        let at = match self.position(&slot) {
            Ok(at) => at,
            Err(_) if self.entries.len() >= most => return None,
            Err(at) => {
                self.insert(at, slot, Profile::default());
                at
            }
        };
        let entry = &mut self.entries[at];
        entry.is_unsaved = !self.unreadable.contains_key(&entry.slot);
        Some(&mut entry.profile)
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
        self.entries.iter().any(|entry| entry.is_unsaved)
    }

    /// Encodes every profile. A checkpoint that could not be read stays as it was.
    pub(crate) fn checkpoints(&self) -> BTreeMap<Slot, Vec<u8>> {
        let encoded = self.iter().map(|(slot, profile)| (slot.clone(), profile.checkpoint()));
        let kept = self.unreadable.iter().map(|(slot, (_, bytes))| (slot.clone(), bytes.clone()));
        encoded.chain(kept).collect()
    }

    pub(crate) fn take_checkpoints(&mut self) -> BTreeMap<Slot, Vec<u8>> {
        let take = |Entry { slot, profile, is_unsaved }: &mut Entry| {
            let is_due = std::mem::take(is_unsaved) && !self.unreadable.contains_key(slot);
            is_due.then(|| (slot.clone(), profile.checkpoint()))
        };
        self.entries.iter_mut().filter_map(take).collect()
    }

    /// Forgets the slots that have long been out of use, and names those whose checkpoints can go.
    pub(crate) fn expire(&mut self, now: Timestamp) -> Vec<Slot> {
        let is_stale = |entry: &mut Entry| {
            entry.profile.last_seen().is_some_and(|seen| now.since(seen) > FORGET_AFTER)
        };
        let expired = self.entries.extract_if(.., is_stale).map(|entry| entry.slot);
        expired.filter(|slot| !self.unreadable.contains_key(slot)).collect()
    }
}
