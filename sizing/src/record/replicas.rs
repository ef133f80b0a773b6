//! How many replicas a workload's HPA has needed, and how far Headroom has lowered its minimum.

use std::time::Duration;

use headroom_model::Timestamp;

use super::ChangeId;

/// A peak's time is rounded up to this part of the window, so that a steady one is seldom stored.
const PARTS: u32 = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HpaRecord {
    /// When the HPA was first seen, or a lower minimum last failed or was overruled.
    pub watched_from: Timestamp,
    /// The counts that no later one has reached, oldest and highest first.
    pub peaks: Vec<(Timestamp, u32)>,
    pub lowered: Option<LoweredMin>,
}

/// The part of a planned change that lowers `minReplicas`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoweredMin {
    pub change: ChangeId,
    pub from: u32,
    pub to: u32,
    pub phase: MinPhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MinPhase {
    /// The pods are being resized for the load that they will take over.
    Planned,
    OnTrial,
    Passed,
}

impl LoweredMin {
    pub fn in_force(self) -> u32 {
        if self.phase == MinPhase::Planned { self.from } else { self.to }
    }
}

impl HpaRecord {
    pub(crate) const fn new(now: Timestamp) -> Self {
        Self { watched_from: now, peaks: Vec::new(), lowered: None }
    }

    pub(crate) fn note(&mut self, replicas: u32, window: Duration, now: Timestamp) {
        let part = (window / PARTS).as_secs().max(1);
        let at = Timestamp::from_unix_seconds(now.unix_seconds().next_multiple_of(part));
        // A peak may have come and gone while nobody watched.
        if self.peaks.last().is_some_and(|&(last, _)| now.since(last).as_secs() > part) {
            self.watched_from = now;
        }
        if self.peaks.last().is_none_or(|&(last, peak)| last < at || peak < replicas) {
            self.peaks.retain(|&(then, peak)| peak > replicas && now.since(then) < window);
            self.peaks.push((at, replicas));
        }
    }

    pub(crate) fn peak(&self) -> Option<u32> {
        self.peaks.first().map(|&(_, peak)| peak)
    }

    /// Goes back to the minimum from before the latest change, and starts the watch again.
    pub(crate) fn undo(&mut self, now: Timestamp) {
        if let Some(lowered) = &mut self.lowered {
            (lowered.to, lowered.phase, self.watched_from) = (lowered.from, MinPhase::Passed, now);
        }
    }
}
