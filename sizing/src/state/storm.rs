//! Detects revert storms. Many reverts at once point to a shared cause, so reductions stop in that
//! namespace, or everywhere if several have a storm. One tenant alone cannot stop another's.

use std::{collections::BTreeMap, time::Duration};

use headroom_model::{Namespace, Timestamp};

use crate::facts::WorkloadId;

const WORKLOADS: usize = 5;
const NAMESPACES: usize = 3;
const WITHIN: Duration = Duration::from_mins(10);
const PAUSE: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub(crate) struct Storms {
    reverts: BTreeMap<WorkloadId, Timestamp>,
    namespaces: BTreeMap<Namespace, Timestamp>,
    cluster: Timestamp,
}

impl Storms {
    /// Counts a revert. If that starts or prolongs a storm, it returns when the pause ends.
    pub(crate) fn note_revert(&mut self, id: &WorkloadId, now: Timestamp) -> Option<Timestamp> {
        self.reverts.retain(|_, &mut at| now.since(at) < WITHIN);
        self.reverts.insert(id.clone(), now);
        let neighbours = self.reverts.keys().filter(|other| other.namespace == id.namespace);
        let until = (neighbours.count() >= WORKLOADS).then_some(now + PAUSE)?;
        self.pause(id.namespace.clone(), until, now);
        Some(until)
    }

    /// Pauses reductions in a namespace. `until` is capped, since it may come from a fast clock.
    pub(crate) fn pause(&mut self, namespace: Namespace, until: Timestamp, now: Timestamp) {
        let deadline = self.namespaces.entry(namespace).or_default();
        *deadline = until.min(now + PAUSE).max(*deadline);
        self.namespaces.retain(|_, &mut until| until > now);
        let mut deadlines: Vec<_> = self.namespaces.values().copied().collect();
        deadlines.sort_unstable();
        self.cluster = deadlines.into_iter().nth_back(NAMESPACES - 1).unwrap_or_default();
    }

    pub(crate) fn paused_until(&self, namespace: &Namespace, now: Timestamp) -> Option<Timestamp> {
        let own = self.namespaces.get(namespace).copied().unwrap_or_default();
        Some(own.max(self.cluster)).filter(|&until| until > now)
    }
}
