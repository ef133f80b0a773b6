//! When each pod, workload and node next needs a look.

use std::collections::BTreeSet;

use foldhash::HashMap;
use headroom_model::{NodeName, PodUid, Timestamp};

use crate::facts::WorkloadId;

/// An event waits for the step before it, so no step takes more alarms or workloads than this.
pub(super) const AT_ONCE: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Alarm {
    Pod(PodUid),
    Workload(WorkloadId),
    Node(NodeName),
    /// Its turn to be reconsidered, after a change that bears on many.
    Backlog(WorkloadId),
}

/// Holds only the earliest time per alarm: whoever is woken sets the next.
#[derive(Debug, Default)]
pub(super) struct Timers {
    queue: BTreeSet<(Timestamp, Alarm)>,
    times: HashMap<Alarm, Timestamp>,
}

impl Timers {
    pub(super) fn set(&mut self, alarm: Alarm, at: Timestamp) {
        match self.times.get(&alarm) {
            Some(&earlier) if earlier <= at => return,
            Some(&later) => drop(self.queue.remove(&(later, alarm.clone()))),
            None => {}
        }
        self.times.insert(alarm.clone(), at);
        self.queue.insert((at, alarm));
    }

    pub(super) fn next(&self) -> Option<Timestamp> {
        self.queue.first().map(|&(at, _)| at)
    }

    pub(super) fn take_due(&mut self, now: Timestamp) -> Vec<Alarm> {
        let mut due = Vec::new();
        while due.len() < AT_ONCE && self.next().is_some_and(|at| at <= now) {
            due.extend(self.queue.pop_first().map(|(_, alarm)| alarm));
        }
        for alarm in &due {
            self.times.remove(alarm);
        }
        due
    }
}
