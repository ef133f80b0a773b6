//! What a workload's record keeps about its HPA.

use headroom_sizing::record::{self, HpaRecord, MinPhase};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spelling::{ChangeText, TimeText};

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hpa {
    /// When it was first seen, or a lower minReplicas last failed or was overruled.
    watched_from: TimeText,
    /// The most replicas that the load has needed since each time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    peaks: Vec<Peak>,
    /// The latest change that lowered minReplicas.
    lowered: Option<LoweredMin>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Peak {
    /// When, rounded up to an eighth of the history window.
    at: TimeText,
    /// How many replicas were needed.
    replicas: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct LoweredMin {
    /// The change's ID.
    change: ChangeText,
    /// The minReplicas that a revert goes back to.
    from: u32,
    /// The minReplicas that the change gives.
    to: u32,
    /// Whether it waits for the pods to be resized, is on trial, or has passed.
    stage: MinStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
enum MinStage {
    Planned,
    OnTrial,
    Passed,
}

impl From<&HpaRecord> for Hpa {
    fn from(HpaRecord { watched_from, peaks, lowered }: &HpaRecord) -> Self {
        let lowered = lowered.map(|record::LoweredMin { change, from, to, phase }| {
            let stage = match phase {
                MinPhase::Planned => MinStage::Planned,
                MinPhase::OnTrial => MinStage::OnTrial,
                MinPhase::Passed => MinStage::Passed,
            };
            LoweredMin { change: ChangeText(change), from, to, stage }
        });
        let peaks = peaks.iter().map(|&(at, replicas)| Peak { at: TimeText(at), replicas });
        Self { watched_from: TimeText(*watched_from), peaks: peaks.collect(), lowered }
    }
}

impl From<&Hpa> for HpaRecord {
    fn from(Hpa { watched_from, peaks, lowered }: &Hpa) -> Self {
        let lowered = lowered.map(|LoweredMin { change, from, to, stage }| {
            let phase = match stage {
                MinStage::Planned => MinPhase::Planned,
                MinStage::OnTrial => MinPhase::OnTrial,
                MinStage::Passed => MinPhase::Passed,
            };
            record::LoweredMin { change: change.0, from, to, phase }
        });
        let peaks = peaks.iter().map(|peak| (peak.at.0, peak.replicas)).collect();
        Self { watched_from: watched_from.0, peaks, lowered }
    }
}
