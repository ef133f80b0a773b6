//! Resizes that restart a container, which takes the pod out of service until it is Ready again.

use headroom_model::{Size, Timestamp};

use super::{Container, LONGEST_STARTUP, PendingResize, Pod, resize::status_shows};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Restart {
    /// The pod's restart count before the resize, or `None` if the restart has happened already.
    after: Option<u32>,
    /// When to stop waiting, so that a pod that never comes back does not block the others.
    until: Timestamp,
}

impl Container {
    /// Whether a resize between the spec and `other`, in either direction, restarts the container.
    pub(crate) fn is_restarted_by(&self, other: Size) -> bool {
        self.restarts_between(self.facts.spec, other)
    }

    fn restarts_between(&self, from: Size, to: Size) -> bool {
        (self.facts.restart_on_cpu_resize && from.cpu != to.cpu)
            || (self.facts.restart_on_memory_resize && from.memory != to.memory)
    }
}

impl PendingResize {
    pub(crate) fn restarts(&self, pod: &Pod) -> bool {
        let mut each = pod.containers.iter().zip(&self.from);
        each.any(|(container, &from)| container.is_restarted_by(from))
    }
}

impl Pod {
    pub(crate) fn may_restart(&self) -> bool {
        self.containers.iter().any(|container| container.facts.may_restart())
    }

    /// Whether a resize that restarts the pod has been sent, and the pod is not yet Ready again.
    pub(crate) fn is_restarting(&self, now: Timestamp) -> bool {
        let mut writes = self.resize.write.iter().chain(&self.resize.in_doubt);
        let is_asked = writes.any(|write| {
            let mut each = self.containers.iter().zip(write.from.iter().zip(&write.to));
            each.any(|(container, (&from, &to))| container.restarts_between(from, to))
        });
        self.is_live()
            && (is_asked || self.resize.restart.is_some_and(|restart| now < restart.until))
    }

    /// Detects a restart for a resize that came before the pod was first seen.
    pub(super) fn find_restart(&mut self, now: Timestamp) {
        let before = |container: &Container| {
            let actual = container.facts.actual.filter(|_| !status_shows(container));
            actual.unwrap_or(container.record.before)
        };
        self.follow_restart(&self.containers.iter().map(before).collect::<Vec<_>>(), now);
    }

    /// Updates the restart state after new facts, in which the specs changed `from` these sizes.
    pub(super) fn follow_restart(&mut self, from: &[Size], now: Timestamp) {
        let restarts = self.containers.iter().map(|container| container.facts.restarts);
        let restarts = restarts.fold(0, u32::saturating_add);
        let each = self.containers.iter().zip(from);
        let mut resized = each.filter(|&(container, &from)| container.is_restarted_by(from));
        if let Some((container, _)) = resized.next() {
            let after = (container.facts.actual != Some(container.facts.spec)).then_some(restarts);
            self.resize.restart = Some(Restart { after, until: now + LONGEST_STARTUP });
        }
        let is_back = || self.facts.ready && self.containers.iter().all(status_shows);
        self.resize.restart.take_if(|restart| Some(restarts) > restart.after && is_back());
    }
}
