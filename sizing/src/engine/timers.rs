//! When each pod, workload and node next needs a look.

use std::{collections::BTreeSet, time::Duration};

use foldhash::HashMap;
use headroom_model::{NodeName, PodUid, Timestamp};

use crate::{
    facts::WorkloadId,
    outcome::Hold,
    plan::boost,
    state::{Container, Observation, PendingResize, Pod, Workload},
};

/// How often a hold that other pods can end is checked again.
const RETRY_SHARED: Duration = Duration::from_secs(10);

/// The most timers or workloads that one step handles, since an event must wait for that step.
pub(super) const BATCH_SIZE: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Timer {
    Pod(PodUid),
    Workload(WorkloadId),
    Node(NodeName),
    /// The node's agent is to be told about all its pods, after a takeover.
    Directives(NodeName),
    /// The workload is to be reconsidered, after a change that affects many or an HPA's lag.
    Backlog(WorkloadId),
    /// The workload's HPAs and template may need an edit.
    Edits(WorkloadId),
    /// The next pod that waits for a record ahead of need may have one.
    Permits,
}

/// The pending timers. Each keeps only its earliest time, and its handler sets the next one.
#[derive(Debug, Default)]
pub(super) struct Timers {
    queue: BTreeSet<(Timestamp, Timer)>,
    times: HashMap<Timer, Timestamp>,
}

impl Timers {
    pub(super) fn set(&mut self, timer: Timer, at: Timestamp) {
        match self.times.get(&timer) {
            Some(&earlier) if earlier <= at => return,
            Some(&later) => drop(self.queue.remove(&(later, timer.clone()))),
            None => {}
        }
        self.times.insert(timer.clone(), at);
        self.queue.insert((at, timer));
    }

    pub(super) fn next(&self) -> Option<Timestamp> {
        self.queue.first().map(|&(at, _)| at)
    }

    pub(super) fn take_due(&mut self, now: Timestamp) -> Vec<Timer> {
        let mut due = Vec::new();
        while due.len() < BATCH_SIZE && self.next().is_some_and(|at| at <= now) {
            due.extend(self.queue.pop_first().map(|(_, timer)| timer));
        }
        for timer in &due {
            self.times.remove(timer);
        }
        due
    }
}

/// The next time at which reconciling the pod would do something new with no further input.
pub(super) fn next_for_pod(pod: &Pod, workload: &Workload, now: Timestamp) -> Option<Timestamp> {
    let is_shared =
        |hold: &Hold| matches!(hold, Hold::Budget(_) | Hold::Quota(_) | Hold::Restarting);
    let of_pod = [
        pod.resize.pending.as_ref().map(|pending| pending.deadline(pod).0),
        pod.resize.withdrawn.as_deref().map(PendingResize::reported_by),
        Some(pod.resize.retry_at),
        pod.observation.as_deref().and_then(Observation::deadline),
        pod.holds.iter().any(is_shared).then(|| now + RETRY_SHARED),
        pod.unstarted_deadline(),
    ];
    let of_container = |container: &Container| {
        [
            container.refusal.as_ref().and_then(|refusal| refusal.until),
            container.boosted.then(|| boost::deadline(workload, container)).flatten(),
            container.kill_deadline(),
            container.startup_deadline(),
        ]
    };
    let times = of_pod.into_iter().chain(pod.containers.iter().flat_map(of_container));
    times.flatten().filter(|&at| at > now).min()
}
