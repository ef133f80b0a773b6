//! The observation of a pod that has just had a planned change.

use std::time::Duration;

use headroom_model::Timestamp;

use super::{Container, Pod};
use crate::record::{Health, Symptom};

const RESTART_SPIKE: u32 = 2;
/// How long a pod may be NotReady, since one failed probe is not yet the change's fault.
const UNREADY_GRACE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Observation {
    /// The time from which usage counts.
    pub(crate) since: Timestamp,
    /// One entry for each of the pod's containers, in their order.
    pub(crate) containers: Vec<ContainerObservation>,
    /// Whether the pod has been Ready. Until then it is starting, which is not a symptom.
    was_ready: bool,
    unready_since: Option<Timestamp>,
    unready_grace: Duration,
}

#[derive(Debug)]
pub(crate) struct ContainerObservation {
    /// Time that the agent has measured. The clock alone never ends an observation.
    pub(crate) observed: Duration,
    pub(crate) before: Health,
}

impl Container {
    /// Returns how the container fares, as it is about to be resized to its baseline.
    pub(crate) fn health(&self, now: Timestamp) -> Health {
        let is_restarted = self.is_restarted_by(self.record.baseline);
        self.levels.health(self.facts.restarts.saturating_add(is_restarted.into()), now)
    }
}

impl Observation {
    pub(crate) fn begin(containers: &[Container], period: Duration, now: Timestamp) -> Self {
        let restarts = |container: &Container| container.is_restarted_by(container.record.baseline);
        let watch = |container: &Container| ContainerObservation {
            observed: Duration::ZERO,
            before: container.record.health_before_change.unwrap_or_else(|| container.health(now)),
        };
        let any_restarts = containers.iter().any(restarts);
        Self {
            since: now,
            containers: containers.iter().map(watch).collect(),
            was_ready: (containers.iter().filter(|container| container.facts.role.lasts()))
                .all(|container| container.ready_since.is_some()),
            unready_since: None,
            // A pod that the resize restarts is bound to be unready for a while.
            unready_grace: if any_restarts { period } else { UNREADY_GRACE.min(period) },
        }
    }

    /// Counts the part of a measured span that came after the change.
    pub(crate) fn observe(&mut self, container: usize, span: Duration, end: Timestamp) {
        if let (Some(watch), true, None) =
            (self.containers.get_mut(container), self.was_ready, self.unready_since)
        {
            watch.observed += span.min(end.since(self.since));
        }
    }

    pub(super) fn note_readiness(&mut self, ready: bool, now: Timestamp) {
        self.was_ready |= ready;
        self.unready_since =
            if ready || !self.was_ready { None } else { self.unready_since.or(Some(now)) };
    }

    /// Returns the time at which being NotReady becomes a symptom.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.unready_since.map(|since| since + self.unready_grace)
    }

    pub(crate) fn symptom(&self, containers: &[Container], now: Timestamp) -> Option<Symptom> {
        let spiked = |(watch, container): (&ContainerObservation, &Container)| {
            container.facts.role.lasts()
                && container.facts.restarts >= watch.before.restarts.saturating_add(RESTART_SPIKE)
        };
        if self.containers.iter().zip(containers).any(spiked) {
            return Some(Symptom::Restarts);
        }
        self.deadline().filter(|&deadline| now >= deadline).map(|_| Symptom::NotReady)
    }
}

impl Pod {
    /// Returns how long the pod has been healthy since its change, or `None` if it is not observed.
    pub(crate) fn observed(&self, now: Timestamp) -> Option<Duration> {
        let observation = self.observation.as_ref()?;
        if !self.resize.is_idle() {
            return Some(Duration::ZERO);
        }
        let watched = observation.containers.iter().zip(&self.containers);
        let reduced = watched.filter(|(_, container)| container.was_reduced_at_all());
        // If nothing was reduced, there is no harm for an agent to miss, so wall time counts.
        Some(reduced.map(|(watch, _)| watch.observed).min().unwrap_or(now.since(observation.since)))
    }
}
