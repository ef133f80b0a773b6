//! Usage profiles in a `WorkloadSizing`. What is inside each is `sizing`'s format.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use headroom_sizing::{outcome::WorkloadStatus, record::Slot};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::readable::{Format, Readable};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoints(Readable<List>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, SmartDefault)]
struct List {
    /// The version of this block's format.
    #[default(Self::VERSION)]
    version: u64,
    /// One for each container, and for each of a DaemonSet's classes of node or a StatefulSet's pods.
    #[serde(default)]
    profiles: Vec<Checkpoint>,
}

impl Format for List {
    const VERSION: u64 = 1;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Checkpoint {
    #[serde(flatten)]
    slot: SlotName,
    /// The profile, in base64.
    data: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SlotName {
    /// The container's name.
    container: String,
    /// For a DaemonSet, the class of node.
    #[serde(skip_serializing_if = "Option::is_none")]
    node_class: Option<String>,
    /// For a StatefulSet, the ordinal of one pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    ordinal: Option<u16>,
}

impl From<&Slot> for SlotName {
    fn from(slot: &Slot) -> Self {
        let (node_class, ordinal) = (slot.node_class().map(Into::into), slot.ordinal());
        Self { container: slot.container.to_string(), node_class, ordinal }
    }
}

impl From<&SlotName> for Slot {
    fn from(SlotName { container, node_class, ordinal }: &SlotName) -> Self {
        Self::new(container, node_class.as_deref(), *ordinal)
    }
}

impl Checkpoint {
    fn decode(&self) -> Result<Vec<u8>, base64::DecodeError> {
        BASE64_STANDARD.decode(&self.data)
    }

    /// Why it cannot be read, if so. It is then kept, for a newer release or a repair.
    fn fault(&self, status: &WorkloadStatus) -> Option<String> {
        let cause = match status.unreadable.get(&Slot::from(&self.slot)) {
            Some(error) => error.to_string(),
            None => format!("it is not base64 ({})", self.decode().err()?),
        };
        Some(format!("the history of container {} cannot be read: {cause}", self.slot.container))
    }
}

impl Checkpoints {
    pub(crate) fn read(&self) -> BTreeMap<Slot, Vec<u8>> {
        let Readable::Yes(list) = &self.0 else { return BTreeMap::new() };
        list.profiles
            .iter()
            .filter_map(|stored| Some(((&stored.slot).into(), stored.decode().ok()?)))
            .collect()
    }

    /// Moves out all that [`Self::read`] gives. What cannot be read stays.
    pub fn take(&mut self) -> BTreeMap<Slot, Vec<u8>> {
        let taken = self.read();
        if let Readable::Yes(list) = &mut self.0 {
            list.profiles.retain(|stored| stored.decode().is_err());
        }
        taken
    }

    /// Adds the checkpoints of the slots that have none.
    pub fn add(&mut self, checkpoints: &BTreeMap<Slot, Vec<u8>>) {
        let Readable::Yes(List { profiles, .. }) = &mut self.0 else { return };
        for (slot, bytes) in checkpoints {
            let slot = SlotName::from(slot);
            if profiles.iter().all(|kept| kept.slot != slot) {
                profiles.push(Checkpoint { slot, data: BASE64_STANDARD.encode(bytes) });
            }
        }
        profiles.sort_by(|a, b| a.slot.cmp(&b.slot));
    }

    /// Adds the status's new checkpoints and removes its expired ones. The rest stay as they are.
    pub(crate) fn updated(&self, status: &WorkloadStatus) -> Self {
        let Readable::Yes(list) = &self.0 else { return self.clone() };
        let mut profiles = list.profiles.clone();
        profiles.retain(|stored| {
            let slot = Slot::from(&stored.slot);
            let outdated = status.expired.contains(&slot) || status.checkpoints.contains_key(&slot);
            !outdated || stored.fault(status).is_some()
        });
        let mut updated = Self(Readable::Yes(List { profiles, ..List::default() }));
        updated.add(&status.checkpoints);
        updated
    }

    pub(crate) fn fault(&self, status: &WorkloadStatus) -> Option<String> {
        match &self.0 {
            Readable::Yes(list) => list.profiles.iter().find_map(|stored| stored.fault(status)),
            Readable::No { cause, .. } => {
                Some(format!("status.checkpoints cannot be read: {cause}"))
            }
        }
    }
}
