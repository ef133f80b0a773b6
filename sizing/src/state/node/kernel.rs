//! What a node's kernel shows of one pod.
//!
//! The view is kept by container ID, apart from the pod, because the kernel knows of a container
//! before the API does.

use std::time::Duration;

use headroom_model::{
    ContainerId, ContainerState, Event, Evidence, Limit, Limits, OomScope, Phase, Summary,
    Timestamp,
};
use thin_vec::ThinVec;

use crate::{
    facts::POD_LEVEL,
    state::{Pod, Sizable},
};

/// How long a report waits for the pod's status to name its container.
const PLACE_WITHIN: Duration = Duration::from_mins(2);
const MAX_CONTAINERS: usize = 128;
const MAX_WAITING: usize = 32;

/// Its lists take one word each, since all but the first are nearly always empty.
#[derive(Debug, Default)]
pub(crate) struct KernelView {
    pub(crate) pod: Limits,
    containers: ThinVec<Cgroup>,
    episodes: ThinVec<Received<Event>>,
    kills: ThinVec<Received<Event>>,
    summaries: ThinVec<Received<Summary>>,
}

/// One container's cgroup.
#[derive(Debug)]
struct Cgroup {
    id: ContainerId,
    limits: Limits,
    has_foreign_high: bool,
}

/// A report with the time at which it arrived, by the controller's clock.
#[derive(Clone, Debug)]
pub(crate) struct Received<T> {
    pub(crate) arrived: Timestamp,
    pub(crate) report: T,
}

impl Received<Event> {
    pub(crate) fn happened(&self) -> Timestamp {
        self.arrived - self.report.age
    }
}

impl KernelView {
    pub(crate) fn limits(&self, container: &ContainerId) -> Option<&Limits> {
        let cgroup = self.containers.iter().find(|cgroup| cgroup.id == *container);
        let of_pod = container.as_str() == POD_LEVEL && !self.containers.is_empty();
        cgroup.map(|cgroup| &cgroup.limits).or(of_pod.then_some(&self.pod))
    }

    pub(crate) fn has_foreign_high(&self, container: &ContainerId) -> bool {
        self.containers.iter().any(|cgroup| cgroup.id == *container && cgroup.has_foreign_high)
    }

    pub(crate) fn has_container_limited_to<A: Sizable>(&self, amount: A) -> bool {
        let limits = self.containers.iter().filter_map(|cgroup| A::enforced(&cgroup.limits));
        limits.filter_map(Limit::amount).any(|limit| limit.is_about(amount))
    }

    pub(crate) fn set_container(&mut self, state: ContainerState) {
        let ContainerState { container: id, limits, has_foreign_high, .. } = state;
        self.pod = limits.pod;
        self.containers.retain(|cgroup| cgroup.id != id);
        if self.containers.len() < MAX_CONTAINERS {
            self.containers.reserve_exact(1);
            self.containers.push(Cgroup { id, limits: limits.container, has_foreign_high });
        }
    }

    pub(crate) fn remove(&mut self, container: &ContainerId) {
        self.containers.retain(|cgroup| cgroup.id != *container);
        self.episodes.retain(|episode| episode.report.container.as_ref() != Some(container));
    }

    /// Forgets the current state before the agent sends it again. Kills and summaries are kept.
    pub(crate) fn reset(&mut self) {
        self.pod = Limits::default();
        self.containers.clear();
        self.episodes.clear();
    }

    /// Records an event, and returns whether an older OOM kill was dropped to make room for it.
    pub(crate) fn note(&mut self, event: Event, now: Timestamp) -> bool {
        let harm = event.evidence.harm();
        self.episodes.retain(|open| {
            open.report.container != event.container || open.report.evidence.harm() != harm
        });
        let event = Received { arrived: now, report: event };
        match (event.report.phase, event.report.evidence) {
            // The container set that limit itself, so no resize would have changed it.
            (_, Evidence::OomKill { scope: OomScope::Nested, .. }) => {}
            (Phase::Began, Evidence::OomKill { .. }) => {
                return enqueue(&mut self.kills, event).is_some();
            }
            (Phase::Began, _) if self.episodes.len() < MAX_CONTAINERS => self.episodes.push(event),
            _ => {}
        }
        false
    }

    pub(crate) fn note_summary(&mut self, summary: Summary, now: Timestamp) {
        enqueue(&mut self.summaries, Received { arrived: now, report: summary });
    }

    pub(crate) fn episodes(&self) -> &[Received<Event>] {
        &self.episodes
    }

    /// Returns the open episodes of this container, and those of the whole pod.
    pub(crate) fn episodes_of(
        &self,
        container: Option<&ContainerId>,
    ) -> impl Iterator<Item = &Received<Event>> {
        let of_pod = container.is_some_and(|id| id.as_str() == POD_LEVEL);
        let is_about = move |event: &Event| {
            of_pod || event.container.as_ref().is_none_or(|id| Some(id) == container)
        };
        self.episodes.iter().filter(move |episode| is_about(&episode.report))
    }

    /// Removes and returns the OOM kills whose container in `pod` is known, with its index.
    pub(crate) fn take_kills(&mut self, pod: &Pod) -> Vec<(usize, Received<Event>)> {
        take_placed(&mut self.kills, |kill| pod.subject_of(kill))
    }

    /// Removes and returns the summaries whose container in `pod` is known, with its index.
    pub(crate) fn take_summaries(&mut self, pod: &Pod) -> Vec<(usize, Received<Summary>)> {
        take_placed(&mut self.summaries, |summary| pod.index_of(&summary.report.container))
    }

    /// Drops the summaries that will never match a container, such as the pause container's.
    pub(crate) fn drop_summaries(&mut self) {
        self.summaries = ThinVec::new();
    }

    /// Drops the reports that no container matched in time, and returns how many were OOM kills.
    pub(crate) fn expire(&mut self, now: Timestamp) -> usize {
        let before = self.kills.len();
        self.kills.retain(|kill| now.since(kill.arrived) < PLACE_WITHIN);
        self.summaries.retain(|summary| now.since(summary.arrived) < PLACE_WITHIN);
        before - self.kills.len()
    }

    pub(crate) fn unplaced_kills(&self) -> usize {
        self.kills.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.containers.is_empty() && self.kills.is_empty() && self.summaries.is_empty()
    }
}

/// Appends an item. If the queue was full, it drops and returns the oldest.
fn enqueue<T>(queue: &mut ThinVec<T>, item: T) -> Option<T> {
    let oldest = (queue.len() == MAX_WAITING).then(|| queue.remove(0));
    queue.push(item);
    oldest
}

fn take_placed<T, O>(queue: &mut ThinVec<T>, owner: impl Fn(&T) -> Option<O>) -> Vec<(O, T)> {
    let mut placed = Vec::new();
    for item in std::mem::take(queue) {
        match owner(&item) {
            Some(owner) => placed.push((owner, item)),
            None => queue.push(item),
        }
    }
    placed
}
