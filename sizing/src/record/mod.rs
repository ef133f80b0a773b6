//! The state that must survive a restart of the controller.
//!
//! A [`PodRecord`] is stored on each pod, and a [`WorkloadRecord`] in each `WorkloadSizing`.

mod history;
mod own_values;
mod pod;
mod recordings;
mod replicas;
mod revert;
mod slot;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use derive_more::Display;
use headroom_model::{Capacity, ContainerName, Size, SmallMap, Timestamp};

pub use history::{Action, History, HistoryEntry, Symptom};
pub use own_values::OwnValues;
pub use pod::{AddedRequests, ContainerRecord, Health, PodRecord};
pub use recordings::{Decision, DecisionPhase, Recording, Recordings};
pub use replicas::{HpaRecord, LoweredMin, MinPhase};
pub use revert::Revert;
pub use slot::{Replicas, Slot};

/// Identifies a planned change by the time at which it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{}", _0.unix_millis())]
pub struct ChangeId(pub Timestamp);

/// A workload's rollout state. Its size is bounded, however many replicas there are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkloadRecord {
    /// The change that is being rolled out.
    pub trial: Option<Trial>,
    /// The latest change that passed. New pods get it too.
    pub accepted: Option<Change>,
    /// The latest change that failed. Any pod that still has it goes back.
    pub reverted: Option<ChangeId>,
    /// The number of reverts since a change last passed. Each doubles the cooldown.
    pub reverts: u32,
    pub cooldown_from: Option<Timestamp>,
    /// The smallest sizes that a planned change may give, after a revert.
    pub floors: BTreeMap<Slot, Floor>,
    /// The raised limits that new pods start with.
    pub raises: BTreeMap<Slot, Floor>,
    /// A StatefulSet's containers that have a size of their own, since its replicas differ.
    pub by_ordinal: BTreeSet<Slot>,
    /// The template as last seen, to notice a new image or the user's edit across restarts.
    pub template: SmallMap<ContainerName, (String, Size)>,
    /// The most that a new pod may request: a little under a node's allocatable less its daemons.
    pub node_room: Option<Capacity>,
    /// The end of the revert storm that its latest revert was part of. Reductions wait until then.
    pub storm_until: Option<Timestamp>,
    pub hpa: Option<Box<HpaRecord>>,
    pub history: History,
}

impl WorkloadRecord {
    pub const HISTORY_LENGTH: usize = 20;

    pub fn lowered_min(&self) -> Option<LoweredMin> {
        self.hpa.as_ref()?.lowered
    }

    /// Returns the lower `minReplicas` that this change has yet to pass with, if it has one.
    pub(crate) fn untried_min(&self, change: ChangeId) -> Option<LoweredMin> {
        self.lowered_min().filter(|min| min.change == change && min.phase != MinPhase::Passed)
    }

    /// Returns the slot's floor. Ordinals share theirs, since any of them may take another's role.
    pub(crate) fn floor(&self, slot: &Slot) -> Size {
        self.floors.get(&slot.shared()).map(|floor| floor.size).unwrap_or_default()
    }

    /// Applies the slot's floor to `size`. A floor stops a reduction, but never raises `current`.
    pub fn above_floor(&self, slot: &Slot, size: Size, current: Size) -> Size {
        size.at_least(self.floor(slot).at_most(current))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub id: ChangeId,
    pub sizes: SmallMap<Slot, Size>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    pub change: Change,
    pub stage: RolloutPhase,
    /// The measured time that every pod with the change has spent unharmed.
    pub observed: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RolloutPhase {
    /// Only the first pods have the change: the canaries, or OneShot's one pod.
    Canary,
    AwaitingPromotion,
    /// Every pod gets the change.
    Spreading,
}

/// A minimum size that expires. Values that are not set have no floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Floor {
    pub size: Size,
    pub until: Timestamp,
}

/// A workload's stored state, as it is handed back after a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    pub record: WorkloadRecord,
    pub checkpoints: BTreeMap<Slot, Vec<u8>>,
    pub recordings: Recordings,
}
