//! A workload's rollout state in its `WorkloadSizing`.

use std::{collections::BTreeMap, time::Duration};

use headroom_model::{Bytes, Capacity, Millicores, Timestamp};
use headroom_sizing::record::{self, RolloutPhase, Slot, WorkloadRecord};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    checkpoints::SlotName,
    hpa::Hpa,
    incident::Incident,
    readable::{Format, Readable},
    spelling::{ChangeText, SizeText, TimeText},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Record(Readable<Workload>);

impl Record {
    pub(crate) fn read(&self) -> WorkloadRecord {
        match &self.0 {
            Readable::Yes(stored) => stored.into(),
            Readable::No { .. } => WorkloadRecord::default(),
        }
    }

    pub fn storm_until(&self) -> Option<Timestamp> {
        let Readable::Yes(stored) = &self.0 else { return None };
        stored.storm_until.map(|time| time.0)
    }

    /// Whether storing this record would change nothing.
    pub fn holds(&self, record: &WorkloadRecord) -> bool {
        *self == self.updated(record)
    }

    /// Replaces the record, unless the stored one could not be read.
    pub(crate) fn updated(&self, record: &WorkloadRecord) -> Self {
        match self.0 {
            Readable::Yes(_) => Self(Readable::Yes(record.into())),
            Readable::No { .. } => self.clone(),
        }
    }

    pub(crate) fn fault(&self) -> Option<String> {
        let Readable::No { cause, .. } = &self.0 else { return None };
        Some(format!("status.record cannot be read: {cause}"))
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Workload {
    /// The version of this block's format.
    version: u64,
    /// The change that is on its way out.
    trial: Option<Trial>,
    /// The latest change that passed. New pods get it too.
    accepted: Option<Change>,
    /// The ID of the latest change that failed.
    reverted: Option<ChangeText>,
    /// Reverts since a change last passed.
    #[serde(default)]
    reverts: u32,
    /// When the cooldown began.
    cooldown_from: Option<TimeText>,
    /// After a revert, the least that a planned change may give.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    floors: Vec<Floor>,
    /// Raises of limits, which new pods get too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    raises: Vec<Floor>,
    /// A StatefulSet's containers that have a size of their own, since its replicas differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    by_ordinal: Vec<SlotName>,
    /// The pod template as last seen, by container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    template: BTreeMap<String, Template>,
    /// The most that a new pod may request, where that is more than you wrote.
    node_room: Option<NodeRoom>,
    /// A storm of reverts stops reductions in the namespace until then.
    storm_until: Option<TimeText>,
    /// The load on its HPA, and a lowered minReplicas.
    hpa: Option<Hpa>,
    /// The latest changes, oldest first. Each is one incident, however many pods it touched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    history: Vec<Incident>,
}

impl Format for Workload {
    const VERSION: u64 = 1;
}

impl Default for Workload {
    fn default() -> Self {
        Self::from(&WorkloadRecord::default())
    }
}

impl From<&WorkloadRecord> for Workload {
    fn from(record: &WorkloadRecord) -> Self {
        let WorkloadRecord {
            trial,
            accepted,
            reverted,
            reverts,
            cooldown_from,
            floors,
            raises,
            by_ordinal,
            template,
            node_room,
            storm_until,
            hpa,
            history,
        } = record;
        let template = template.iter().map(|(name, (image, size))| {
            (name.to_string(), Template { image: image.clone(), size: SizeText(*size) })
        });
        Self {
            version: Self::VERSION,
            trial: trial.as_ref().map(Into::into),
            accepted: accepted.as_ref().map(Into::into),
            reverted: reverted.map(ChangeText),
            reverts: *reverts,
            cooldown_from: cooldown_from.map(TimeText),
            floors: floors.iter().map(Into::into).collect(),
            raises: raises.iter().map(Into::into).collect(),
            by_ordinal: by_ordinal.iter().map(Into::into).collect(),
            template: template.collect(),
            node_room: node_room.map(|Capacity { cpu, memory }| NodeRoom { cpu, memory }),
            storm_until: storm_until.map(TimeText),
            hpa: hpa.as_deref().map(Into::into),
            history: history.entries().map(Into::into).collect(),
        }
    }
}

impl From<&Workload> for WorkloadRecord {
    fn from(stored: &Workload) -> Self {
        let template = stored.template.iter();
        Self {
            trial: stored.trial.as_ref().map(Into::into),
            accepted: stored.accepted.as_ref().map(Into::into),
            reverted: stored.reverted.map(|id| id.0),
            reverts: stored.reverts,
            cooldown_from: stored.cooldown_from.map(|time| time.0),
            floors: stored.floors.iter().map(Into::into).collect(),
            raises: stored.raises.iter().map(Into::into).collect(),
            by_ordinal: stored.by_ordinal.iter().map(Into::into).collect(),
            template: template
                .map(|(name, entry)| (name.as_str().into(), (entry.image.clone(), entry.size.0)))
                .collect(),
            node_room: stored.node_room.map(|NodeRoom { cpu, memory }| Capacity { cpu, memory }),
            storm_until: stored.storm_until.map(|time| time.0),
            hpa: stored.hpa.as_ref().map(|hpa| Box::new(hpa.into())),
            history: stored.history.iter().map(Into::into).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct NodeRoom {
    /// A quantity of CPU.
    #[schemars(with = "String")]
    cpu: Millicores,
    /// A quantity of memory.
    #[schemars(with = "String")]
    memory: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Template {
    /// A new image ends floors and restarts confidence.
    image: String,
    /// As request/limit.
    size: SizeText,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Change {
    /// The change's ID.
    id: ChangeText,
    /// What it gives each container.
    sizes: Vec<SlotSize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct SlotSize {
    #[serde(flatten)]
    slot: SlotName,
    /// As request/limit.
    size: SizeText,
}

impl From<&record::Change> for Change {
    fn from(record::Change { id, sizes }: &record::Change) -> Self {
        let sizes =
            sizes.iter().map(|(slot, &size)| SlotSize { slot: slot.into(), size: SizeText(size) });
        Self { id: ChangeText(*id), sizes: sizes.collect() }
    }
}

impl From<&Change> for record::Change {
    fn from(Change { id, sizes }: &Change) -> Self {
        Self {
            id: id.0,
            sizes: sizes.iter().map(|entry| ((&entry.slot).into(), entry.size.0)).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Trial {
    #[serde(flatten)]
    change: Change,
    /// Whether the first pods have it, it waits for promotion, or every pod is getting it.
    stage: Stage,
    /// The measured time that every pod with the change has spent unharmed.
    observed_milliseconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
enum Stage {
    Canary,
    AwaitingPromotion,
    Spreading,
}

impl From<&record::Trial> for Trial {
    fn from(record::Trial { change, stage, observed }: &record::Trial) -> Self {
        let stage = match stage {
            RolloutPhase::Canary => Stage::Canary,
            RolloutPhase::AwaitingPromotion => Stage::AwaitingPromotion,
            RolloutPhase::Spreading => Stage::Spreading,
        };
        // The API server's integers are signed.
        let observed_milliseconds = observed.as_millis().min(i64::MAX as u128) as u64;
        Self { change: change.into(), stage, observed_milliseconds }
    }
}

impl From<&Trial> for record::Trial {
    fn from(stored: &Trial) -> Self {
        let stage = match stored.stage {
            Stage::Canary => RolloutPhase::Canary,
            Stage::AwaitingPromotion => RolloutPhase::AwaitingPromotion,
            Stage::Spreading => RolloutPhase::Spreading,
        };
        let observed = Duration::from_millis(stored.observed_milliseconds);
        Self { change: (&stored.change).into(), stage, observed }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Floor {
    #[serde(flatten)]
    slot: SlotName,
    /// As request/limit. A value that is not set has no floor.
    size: SizeText,
    /// When it expires.
    until: TimeText,
}

impl From<(&Slot, &record::Floor)> for Floor {
    fn from((slot, &record::Floor { size, until }): (&Slot, &record::Floor)) -> Self {
        Self { slot: slot.into(), size: SizeText(size), until: TimeText(until) }
    }
}

impl From<&Floor> for (Slot, record::Floor) {
    fn from(Floor { slot, size, until }: &Floor) -> Self {
        (slot.into(), record::Floor { size: size.0, until: until.0 })
    }
}
