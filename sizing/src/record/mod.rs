//! What must survive the controller: stored on each pod, and in each workload's `WorkloadSizing`.

mod revert;

use std::{
    collections::{BTreeMap, VecDeque, vec_deque},
    fmt,
    ops::Deref,
    sync::Arc,
    time::Duration,
};

use headroom_model::{Capacity, ContainerName, Harm, Size, SmallMap, Timestamp};

pub use revert::Revert;

/// Names a planned change by when it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChangeId(pub Timestamp);

impl fmt::Display for ChangeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.unix_millis().fmt(f)
    }
}

/// The undo record. It is written before the resize that it describes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodRecord {
    pub containers: SmallMap<ContainerName, ContainerRecord>,
    /// The planned change that gave this pod its baseline, and when it did.
    pub change: Option<(ChangeId, Timestamp)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContainerRecord {
    /// What the user gave it. Only the user's own edit moves this.
    pub original: Size,
    /// The baseline before the latest planned change: where a revert goes.
    pub last_good: Size,
    /// The planned size.
    pub baseline: Size,
    /// What the guard wants on top of the baseline. Values that it has not raised are not set.
    pub raise: Size,
    /// The spec before and after Headroom's latest write. Any other spec is the user's edit.
    pub before: Size,
    pub after: Size,
    /// The user resized it in place, so planned changes leave it alone.
    pub pinned: bool,
}

impl ContainerRecord {
    /// For each resource, `before` if `spec` still has that, or else `after`.
    pub(crate) fn nearest_to(&self, spec: Size) -> Size {
        let Self { before, after, .. } = *self;
        Size {
            cpu: if spec.cpu == before.cpu { before.cpu } else { after.cpu },
            memory: if spec.memory == before.memory { before.memory } else { after.memory },
        }
    }

    pub fn untouched(size: Size) -> Self {
        Self {
            original: size,
            last_good: size,
            baseline: size,
            raise: Size::default(),
            before: size,
            after: size,
            pinned: false,
        }
    }
}

/// What gets one profile and one size: a container, and for a DaemonSet a class of node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub container: ContainerName,
    pub class: Option<Arc<str>>,
}

/// A workload's rollout state. Its size does not grow with replicas.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkloadRecord {
    /// The change that is on its way out.
    pub trial: Option<Trial>,
    /// The latest change that passed. New pods get it too.
    pub accepted: Option<Change>,
    /// The latest change that failed. Any pod that still has it goes back.
    pub reverted: Option<ChangeId>,
    /// Reverts since a change last passed. Each doubles the cooldown.
    pub reverts: u32,
    pub cooldown_from: Option<Timestamp>,
    /// After a revert, the least that a planned change may give.
    pub floors: BTreeMap<Slot, Floor>,
    /// Raises of limits, which pods made later start with.
    pub raises: BTreeMap<Slot, Floor>,
    /// The template as last seen, to notice a new image or the user's edit across restarts.
    pub template: SmallMap<ContainerName, (String, Size)>,
    /// The most that a new pod may request: a little under what one of its nodes holds beside daemons.
    pub node_room: Option<Capacity>,
    /// Its latest revert was one of a storm, which stops reductions in its namespace until then.
    pub storm_until: Option<Timestamp>,
    pub history: History,
}

impl WorkloadRecord {
    pub const HISTORY_LENGTH: usize = 20;

    /// A floor stops a fall, but lifts nothing.
    pub fn above_floor(&self, slot: &Slot, size: Size, current: Size) -> Size {
        self.floors.get(slot).map_or(size, |floor| size.at_least(floor.size.at_most(current)))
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
    /// Only the first pods have it: the canaries, or OneShot's one.
    Canary,
    AwaitingPromotion,
    /// Every pod gets it.
    Spreading,
}

/// Values that are not set have no floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Floor {
    pub size: Size,
    pub until: Timestamp,
}

/// The latest incidents, oldest first. It is most of a record's size, so clones share it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History(Arc<VecDeque<HistoryEntry>>);

impl History {
    /// Keeps [`WorkloadRecord::HISTORY_LENGTH`] of them.
    pub(crate) fn push(&mut self, entry: HistoryEntry) {
        let excess = (self.len() + 1).saturating_sub(WorkloadRecord::HISTORY_LENGTH);
        *self = self.iter().skip(excess).cloned().chain([entry]).collect();
    }

    pub(crate) fn remove(&mut self, index: usize) -> Option<HistoryEntry> {
        Arc::make_mut(&mut self.0).remove(index)
    }
}

impl Deref for History {
    type Target = VecDeque<HistoryEntry>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl FromIterator<HistoryEntry> for History {
    fn from_iter<I: IntoIterator<Item = HistoryEntry>>(entries: I) -> Self {
        Self(Arc::new(entries.into_iter().collect()))
    }
}

impl<const N: usize> From<[HistoryEntry; N]> for History {
    fn from(entries: [HistoryEntry; N]) -> Self {
        entries.into_iter().collect()
    }
}

impl IntoIterator for History {
    type Item = HistoryEntry;
    type IntoIter = vec_deque::IntoIter<HistoryEntry>;

    fn into_iter(self) -> Self::IntoIter {
        Arc::unwrap_or_clone(self.0).into_iter()
    }
}

/// One incident, however many pods it touched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryEntry {
    /// For a planned change, when its rollout last reached a pod.
    pub at: Timestamp,
    pub container: ContainerName,
    pub action: Action,
    pub from: Size,
    pub to: Size,
}

/// Why a size changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Resized,
    Raised(Harm),
    Reverted(Symptom),
    SteppedBack,
}

/// What gets a change reverted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    Harm(Harm),
    Restarts,
    NotReady,
    /// An SLO guardrail was breached.
    Guardrail,
    /// A person asked for it.
    Requested,
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Harm(harm) => harm.fmt(f),
            Self::Restarts => f.pad("restarts"),
            Self::NotReady => f.pad("not_ready"),
            Self::Guardrail => f.pad("guardrail"),
            Self::Requested => f.pad("requested"),
        }
    }
}

/// A workload's stored state, as it is handed back after a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    pub record: WorkloadRecord,
    pub checkpoints: BTreeMap<Slot, Vec<u8>>,
}
