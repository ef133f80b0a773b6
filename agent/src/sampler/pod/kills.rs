//! Attributes an OOM kill to a container or its pod, and to the limit that caused it.
//!
//! A container's cgroup can be gone before it is read. The pod's counter then still shows the kill,
//! which is reported with no container.

use std::time::{Duration, Instant};

use headroom_model::{Evidence, OomScope, PodUid};

use super::{Pod, PodCgroup};
use crate::sampler::Sweep;

/// The kernel notifies at most every 10 ms, so this gathers a group's deaths into one count.
const GATHER: Duration = Duration::from_millis(20);
/// How long a kill in the pod's counter waits to show in a container's.
const AWAIT_CONTAINER: Duration = Duration::from_millis(100);

impl PodCgroup {
    fn read_kills(&mut self, sweep: &mut Sweep) -> u64 {
        let Some(events) = self.cgroup.memory_events(sweep.reader) else { return 0 };
        let deaths = self.kills.observe(events, None, sweep.now);
        self.kills.place_hits(|| self.cgroup.own_hits(sweep.reader));
        deaths
    }
}

impl Pod {
    pub(super) fn is_notified_of_kills(&self) -> bool {
        self.own.as_ref().is_none_or(|own| own.cgroup.notifies())
            && self.containers.iter().all(|container| container.cgroup.notifies())
    }

    /// Reads the pod's counter and then its containers'. The kernel counts in the other order, so the
    /// pod never shows a kill that a living container does not.
    pub(in crate::sampler) fn read_kills(&mut self, sweep: &mut Sweep) {
        let now = sweep.now;
        self.kills_read = now;
        let in_pod = self.own.as_mut().map_or(0, |own| own.read_kills(sweep));
        let hit_above = self.own.as_ref().and_then(|own| own.kills.limit_hit(now));
        let in_containers =
            self.containers.iter_mut().map(|container| container.read_kills(hit_above, sweep));
        let in_containers = in_containers.fold(0, u64::saturating_add);
        if let Some(own) = &mut self.own {
            own.kills.claim(in_containers, in_pod, now);
            own.episodes.recorder.take_if(|_| own.kills.pending().is_none());
        }
        self.has_kills = self.first_kill_due().is_some();
    }

    pub(in crate::sampler) fn victims(&self) -> Option<(PodUid, u64)> {
        let own = self.own.as_ref().filter(|own| own.kills.total() > 0)?;
        Some((own.episodes.subject.pod.clone()?, own.kills.total()))
    }

    /// When the next kill is to be reported.
    pub(in crate::sampler) fn kill_due(&self) -> Option<Instant> {
        self.has_kills.then(|| self.first_kill_due())?
    }

    fn first_kill_due(&self) -> Option<Instant> {
        let own = self.own.iter().filter_map(|own| Some(own.kills.pending()? + AWAIT_CONTAINER));
        let containers = self
            .containers
            .iter()
            .filter_map(|container| Some(container.kills.pending()? + GATHER));
        own.chain(containers).min()
    }

    pub(in crate::sampler) fn report_due_kills(&mut self, sweep: &mut Sweep) {
        let now = sweep.now;
        if self.kill_due().is_none_or(|due| due > now) {
            return;
        }
        self.read_kills(sweep);
        for at in 0..self.containers.len() {
            if self.containers[at].kills.pending().is_some_and(|began| began + GATHER <= now) {
                self.report_container_kill(at, sweep);
            }
        }
        let pending = self.own.as_ref().and_then(|own| own.kills.pending());
        if pending.is_some_and(|began| began + AWAIT_CONTAINER <= now) {
            self.report_pod_kill(sweep);
        }
    }

    pub(super) fn report_container_kill(&mut self, at: usize, sweep: &mut Sweep) {
        let container = &mut self.containers[at];
        let Some(began) = container.kills.pending() else { return };
        let scope = if container.kills.hit_own_limit(began) {
            OomScope::Container
        } else if self.own.as_ref().is_some_and(|own| own.kills.hit_own_limit(began)) {
            OomScope::Pod
        } else if container.kills.limit_hit(began).is_some() {
            OomScope::Nested
        } else {
            OomScope::Node
        };
        let evidence = Evidence::OomKill { scope, processes: container.kills.take() };
        container.episodes.begin(evidence, container.limits(), began, sweep);
    }

    pub(super) fn report_pod_kill(&mut self, sweep: &mut Sweep) {
        let Some(own) = &mut self.own else { return };
        let Some(began) = own.kills.pending() else { return };
        let scope = match own.kills.limit_hit(began) {
            Some(_) if own.kills.hit_own_limit(began) => OomScope::Pod,
            Some(_) => OomScope::Container,
            None => OomScope::Node,
        };
        let evidence = Evidence::OomKill { scope, processes: own.kills.take() };
        own.episodes.begin(evidence, own.limits(), began, sweep);
        own.episodes.recorder = None;
    }
}
