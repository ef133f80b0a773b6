//! Which of a workload's replicas share a history and a size.
//!
//! Every replica adds to the profile that it shares with the others. A StatefulSet's replica also
//! has a profile of its own, and is sized by that while the replicas differ for good.

use std::collections::{BTreeMap, BTreeSet};

use headroom_model::{ContainerName, Size, Timestamp};

use super::Workload;
use crate::{
    facts::WorkloadKind,
    recommend::{Gap, Typical},
    record::{Replicas, Slot},
    state::{Container, Node},
};

/// Higher ordinals keep the shared size. A profile takes up to 11 KiB of its `WorkloadSizing`.
const ORDINALS: u16 = 16;

impl Workload {
    /// Returns the slot that the container is sized by.
    pub(crate) fn slot(&self, container: &Container, node: &Node) -> Slot {
        let own = self.own_slot(container).filter(|own| self.record.by_ordinal.contains(own));
        own.unwrap_or_else(|| self.shared_slot(container, node))
    }

    pub(crate) fn shared_slot(&self, container: &Container, node: &Node) -> Slot {
        let by_class = self.id.kind == WorkloadKind::DaemonSet;
        let class = node.facts.as_ref().filter(|_| by_class).and_then(|node| node.class.clone());
        let replicas = class.map_or(Replicas::All, Replicas::OnNodes);
        Slot { container: container.facts.name.clone(), replicas }
    }

    /// Returns the slot for the container's own profile. A replica that is alone needs none.
    pub(super) fn own_slot(&self, container: &Container) -> Option<Slot> {
        let ordinal = container.ordinal.filter(|_| {
            self.id.kind == WorkloadKind::StatefulSet && !container.facts.role.is_init()
        })?;
        let has_others = ordinal > 0
            || !self.record.by_ordinal.is_empty()
            || self.profiles.slots().any(|slot| slot.ordinal().is_some());
        let replicas = (has_others && ordinal < ORDINALS).then_some(Replicas::Ordinal(ordinal))?;
        Some(Slot { container: container.facts.name.clone(), replicas })
    }

    /// Decides for each container whether its replicas are sized by ordinal.
    pub(crate) fn compare_ordinals(&mut self, now: Timestamp) {
        let mut known = BTreeMap::<&ContainerName, (Vec<&Slot>, Vec<Typical>)>::new();
        for (slot, profile) in self.profiles.iter().filter(|(slot, _)| slot.ordinal().is_some()) {
            if let Some(typical) = Typical::of(profile, self.tuning(slot).history, now) {
                known.entry(&slot.container).or_default().extend([(slot, typical)]);
            }
        }
        // What is not known stays as it is, as it must for a new leader that has no profiles yet.
        let mut apart = self.record.by_ordinal.clone();
        for (name, (slots, typical)) in known.into_iter().filter(|(_, (slots, _))| slots.len() > 1)
        {
            let is_apart = apart.iter().any(|slot| slot.container == *name);
            if (if is_apart { Gap::TO_STAY_APART } else { Gap::TO_PART }).is_between(&typical) {
                apart.extend(slots.into_iter().cloned());
            } else {
                apart.retain(|slot| slot.container != *name);
            }
        }
        if apart != self.record.by_ordinal {
            self.size_by_ordinal(apart);
        }
    }

    /// A replica that parts from the others starts from their size. Replicas that come together
    /// again start from the largest of theirs.
    fn size_by_ordinal(&mut self, slots: BTreeSet<Slot>) {
        let before = std::mem::replace(&mut self.record.by_ordinal, slots);
        self.record.trial = None;
        let Some(sizes) = self.record.accepted.as_mut().map(|change| &mut change.sizes) else {
            return;
        };
        for slot in self.record.by_ordinal.difference(&before) {
            if let Some(&size) = sizes.get(&slot.shared()) {
                sizes.insert(slot.clone(), size);
            }
        }
        for slot in before.difference(&self.record.by_ordinal) {
            let both = [slot, &slot.shared()].map(|slot| sizes.get(slot).copied());
            sizes.retain(|other, _| other != slot);
            if let Some(size) = both.into_iter().flatten().reduce(Size::union) {
                sizes.insert(slot.shared(), size);
            }
        }
    }
}
