//! Many reverts at once point to a cause that no one workload can see, so all reductions stop.

use std::{collections::BTreeMap, time::Duration};

use headroom_model::Timestamp;

use crate::facts::WorkloadId;

const WORKLOADS: usize = 5;
const WITHIN: Duration = Duration::from_mins(10);
const PAUSE: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub(super) struct Breaker {
    reverts: BTreeMap<WorkloadId, Timestamp>,
    until: Timestamp,
}

impl Breaker {
    pub(super) fn note_revert(&mut self, workload: &WorkloadId, now: Timestamp) {
        self.reverts.retain(|_, &mut at| now.since(at) < WITHIN);
        self.reverts.insert(workload.clone(), now);
        if self.reverts.len() >= WORKLOADS {
            self.until = now + PAUSE;
        }
    }

    pub(super) fn tripped_until(&self, now: Timestamp) -> Option<Timestamp> {
        (self.until > now).then_some(self.until)
    }
}
