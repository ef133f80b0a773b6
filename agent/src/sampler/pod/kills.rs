//! Whose OOM kill it was, and whose limit.
//!
//! A container's cgroup can be gone before it is read. The pod's counter then still shows the kill,
//! which is reported with no container.

use std::time::{Duration, Instant};

use headroom_model::{Evidence, OomScope, PodUid};

use super::{Pod, Shell};
use crate::sampler::Sweep;

/// The kernel notifies at most every 10 ms, so this gathers a group's deaths into one count.
const GATHER: Duration = Duration::from_millis(20);
/// How long the pod's counter waits for a container to own up.
const AWAIT_CONTAINER: Duration = Duration::from_millis(100);

impl Shell {
    fn read_kills(&mut self, sweep: &mut Sweep) -> u64 {
        let Some(events) = self.cgroup.memory_events(sweep.reader) else { return 0 };
        let deaths = self.kills.observe(events, None, sweep.now);
        self.kills.place_hits(|| self.cgroup.own_hits(sweep.reader));
        deaths
    }
}

impl Pod {
    pub(super) fn is_notified_of_kills(&self) -> bool {
        self.shell.as_ref().is_none_or(|shell| shell.cgroup.notifies())
            && self.containers.iter().all(|container| container.cgroup.notifies())
    }

    /// The kernel counts a kill in the container first. Reading in the other order means that the
    /// pod never shows one that a living container does not.
    pub(in crate::sampler) fn read_kills(&mut self, sweep: &mut Sweep) {
        let now = sweep.now;
        self.kills_read = now;
        let in_pod = self.shell.as_mut().map_or(0, |shell| shell.read_kills(sweep));
        let hit_above = self.shell.as_ref().and_then(|shell| shell.kills.limit_hit(now));
        let in_containers = self.containers.iter_mut().map(|one| one.read_kills(hit_above, sweep));
        let in_containers = in_containers.fold(0, u64::saturating_add);
        if let Some(shell) = &mut self.shell {
            shell.kills.claim(in_containers, in_pod, now);
        }
        self.has_kills = self.first_kill_due().is_some();
    }

    pub(in crate::sampler) fn victims(&self) -> Option<(PodUid, u64)> {
        let shell = self.shell.as_ref().filter(|shell| shell.kills.total() > 0)?;
        Some((shell.episodes.subject.pod.clone()?, shell.kills.total()))
    }

    /// When the next kill is to be reported.
    pub(in crate::sampler) fn kill_due(&self) -> Option<Instant> {
        self.has_kills.then(|| self.first_kill_due())?
    }

    fn first_kill_due(&self) -> Option<Instant> {
        let shell =
            self.shell.iter().filter_map(|shell| Some(shell.kills.pending()? + AWAIT_CONTAINER));
        let containers =
            self.containers.iter().filter_map(|one| Some(one.kills.pending()? + GATHER));
        shell.chain(containers).min()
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
        let pending = self.shell.as_ref().and_then(|shell| shell.kills.pending());
        if pending.is_some_and(|began| began + AWAIT_CONTAINER <= now) {
            self.report_shell_kill(sweep);
        }
    }

    pub(super) fn report_container_kill(&mut self, at: usize, sweep: &mut Sweep) {
        let container = &mut self.containers[at];
        let Some(began) = container.kills.pending() else { return };
        let scope = if container.kills.hit_own_limit(began) {
            OomScope::Container
        } else if self.shell.as_ref().is_some_and(|shell| shell.kills.hit_own_limit(began)) {
            OomScope::Pod
        } else if container.kills.limit_hit(began).is_some() {
            OomScope::Nested
        } else {
            OomScope::Node
        };
        let evidence = Evidence::OomKill { scope, processes: container.kills.take() };
        container.episodes.begin(evidence, container.limits(), began, sweep);
    }

    pub(super) fn report_shell_kill(&mut self, sweep: &mut Sweep) {
        let Some(shell) = &mut self.shell else { return };
        let Some(began) = shell.kills.pending() else { return };
        let scope = match shell.kills.limit_hit(began) {
            Some(_) if shell.kills.hit_own_limit(began) => OomScope::Pod,
            Some(_) => OomScope::Container,
            None => OomScope::Node,
        };
        let evidence = Evidence::OomKill { scope, processes: shell.kills.take() };
        shell.episodes.begin(evidence, shell.limits(), began, sweep);
    }
}
