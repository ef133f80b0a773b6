//! What Headroom says about a workload. Its size does not grow with replicas.

use std::collections::BTreeMap;

use headroom_model::Size;

use crate::{
    facts::WorkloadId,
    hold::Hold,
    profile::CheckpointError,
    recommend::{Collecting, Recommendation},
    record::{Slot, WorkloadRecord},
};

#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadStatus {
    pub id: WorkloadId,
    pub activity: Activity,
    /// Changes keep being reverted, and the cooldown is `backoff` times the policy's.
    pub degraded: bool,
    pub backoff: u32,
    pub pods: PodCounts,
    /// Why some pods do not have the size that is wanted for them, one entry per reason.
    pub held: Vec<HeldPods>,
    /// Empty in Observe mode.
    pub advice: BTreeMap<Slot, Advice>,
    pub record: WorkloadRecord,
    /// The checkpoints to store now, usually none. The others stay as they are.
    pub checkpoints: BTreeMap<Slot, Vec<u8>>,
    /// Slots whose history has expired, and whose checkpoints can go.
    pub expired: Vec<Slot>,
    /// Stored checkpoints that could not be read. They are never among `checkpoints`.
    pub unreadable: BTreeMap<Slot, CheckpointError>,
}

/// What the workload is doing or waiting for.
#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    NoPods,
    /// Observe mode.
    Gathering,
    Collecting(Collecting),
    /// Recommend mode, or a workload whose running pods get no planned changes.
    Recommending,
    /// Its pods have the recommended size, or as near as they can.
    Steady,
    /// A change is wanted.
    Waiting(Hold),
    /// See [`WorkloadRecord::trial`] for the stage.
    RollingOut,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    pub running: u32,
    /// Those that differ from their original size.
    pub resized: u32,
    /// Those that have the change on trial.
    pub on_trial: u32,
    /// Those on nodes whose agent is not reporting.
    pub unguarded: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldPods {
    /// As it stands for one of the pods.
    pub hold: Hold,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub original: Size,
    /// The planned size that the pods have now; the largest, if they differ.
    pub current: Size,
    pub recommendation: Recommendation,
    pub replicas: u32,
    /// For all replicas, from `original` to the recommendation's target. Negative is a cost.
    pub monthly_savings: f64,
}
