//! What the engine has said about each workload, until that is stored.

use foldhash::HashMap;
use headroom_api::native::ObjectKey;
use headroom_sizing::{facts::WorkloadId, outcome::WorkloadStatus};

use crate::index::{Index, Sizings};

#[derive(Default)]
pub(super) struct Drafts {
    by_workload: HashMap<WorkloadId, Box<Draft>>,
    /// The workloads whose history is due to be stored, and whether a write with it was sent.
    unsaved: HashMap<WorkloadId, bool>,
}

/// A workload's latest status, with every checkpoint that is not yet known to be stored.
pub(super) struct Draft {
    pub(super) status: WorkloadStatus,
    pub(super) policy: ObjectKey,
    /// Some pod's agent has been missing in every status since the last one that was stored.
    pub(super) awaits_agents: bool,
}

impl Drafts {
    pub(super) fn get(&self, id: &WorkloadId) -> Option<&Draft> {
        self.by_workload.get(id).map(AsRef::as_ref)
    }

    pub(super) fn insert(&mut self, mut status: WorkloadStatus, index: &Index) {
        let id = status.id.clone();
        if !status.checkpoints.is_empty() || !status.expired.is_empty() {
            self.unsaved.insert(id.clone(), false);
        }
        let older = self.by_workload.remove(&id);
        let policy = index.policies.winner(&id).or(older.as_ref().map(|older| &older.policy));
        let policy = policy.cloned().unwrap_or_else(|| Sizings::key(&id));
        let awaits_agents =
            status.pods.unguarded > 0 && older.as_ref().is_none_or(|older| older.awaits_agents);
        if let Some(older) = older {
            carry_over(older.status, &mut status);
        }
        self.by_workload.insert(id, Box::new(Draft { status, policy, awaits_agents }));
    }

    pub(super) fn is_unsaved(&self, id: &WorkloadId) -> bool {
        self.unsaved.contains_key(id)
    }

    pub(super) fn unsaved(&self) -> impl ExactSizeIterator<Item = &WorkloadId> {
        self.unsaved.keys()
    }

    pub(super) fn note_sent(&mut self, id: &WorkloadId) {
        self.unsaved.get_mut(id).into_iter().for_each(|is_sent| *is_sent = true);
    }

    pub(super) fn note_stored(&mut self, id: &WorkloadId) {
        if self.unsaved.get(id) == Some(&true) {
            self.unsaved.remove(id);
        }
    }

    pub(super) fn remove(&mut self, id: &WorkloadId) {
        self.by_workload.remove(id);
        self.unsaved.remove(id);
    }
}

/// Keeps the older status's news of checkpoints, where the newer has none for that slot.
fn carry_over(older: WorkloadStatus, newer: &mut WorkloadStatus) {
    for (slot, checkpoint) in older.checkpoints {
        if !newer.expired.contains(&slot) {
            newer.checkpoints.entry(slot).or_insert(checkpoint);
        }
    }
    for slot in older.expired {
        if !newer.checkpoints.contains_key(&slot) && !newer.expired.contains(&slot) {
            newer.expired.push(slot);
        }
    }
}
