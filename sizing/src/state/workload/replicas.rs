//! What a workload's HPA means for its requests, and the state of a lowered `minReplicas`.

use headroom_model::{Allotment, Amount, ContainerName, Resource, Size, Timestamp};

use super::Workload;
use crate::{
    facts::Hpa,
    recommend::busy_cpu,
    record::{ChangeId, LoweredMin, MinPhase, Slot},
};

impl Workload {
    /// Returns the HPA, if the policy tunes it and its replica count no longer depends on requests.
    pub(crate) fn tuned_hpa(&self) -> Option<&Hpa> {
        let is_asked = self.settings.hpa_tuning.enabled && self.settings.mode.spreads();
        self.facts.hpa.as_deref().filter(|hpa| is_asked && hpa.tuning.is_tuned())
    }

    /// Returns the container's peak usage in the history window, as an HPA would have read it.
    pub(crate) fn peak_for_hpa<A: Amount>(
        &self,
        name: &ContainerName,
        now: Timestamp,
    ) -> Option<A> {
        let from = now - self.settings.container(name).tuning.history.window;
        let profile = self.profiles.get(&Slot::all(name.clone()))?;
        Some(A::new(match A::RESOURCE {
            Resource::Cpu => profile.cpu.steady_peak_since(from)?.get(),
            Resource::Memory => profile.memory.charged.since(from)?.get(),
        }))
    }

    /// Returns the least requests that keep a container within the policy's utilisation: at the
    /// HPA's target or, if it stays below that, in a busy hour once there are only `min` replicas.
    pub(crate) fn least_for_hpa(
        &self,
        (name, original): (&ContainerName, Size),
        min: u32,
        now: Timestamp,
    ) -> Size {
        Size {
            cpu: Allotment { request: self.least_request(name, original, min, now), limit: None },
            memory: Allotment {
                request: self.least_request(name, original, min, now),
                limit: None,
            },
        }
    }

    fn least_request<A: Amount>(
        &self,
        name: &ContainerName,
        original: Size,
        min: u32,
        now: Timestamp,
    ) -> Option<A> {
        let hpa = self.facts.hpa.as_ref().filter(|_| !self.facts.role(name).is_init())?;
        let targets = hpa.tuning.targets.iter().filter(|target| {
            target.resource == A::RESOURCE && target.container.as_ref().is_none_or(|it| it == name)
        });
        let (percent, written) = (targets.map(|it| it.percent).min()?, A::of(&original).request?);
        let crowding = f64::from(hpa.tuning.min_replicas()) / f64::from(min.max(1));
        let (slot, history) =
            (Slot::all(name.clone()), self.settings.container(name).tuning.history);
        let busy = match A::RESOURCE {
            Resource::Cpu => A::new(busy_cpu(self.profiles.get(&slot)?, history, now)?.get()),
            Resource::Memory => self.peak_for_hpa(name, now)?,
        };
        let usage = written.scale(f64::from(percent) / 100.0).min(busy.scale(crowding.max(1.0)));
        Some(usage.scale(self.settings.hpa_tuning.max_utilization.fraction().recip()).min(written))
    }

    /// Makes the wanted lower `minReplicas` a part of this new change.
    pub(crate) fn plan_lower_min(&mut self, change: ChangeId) -> Option<()> {
        let (from, to) = (self.facts.hpa.as_ref()?.tuning.min_replicas(), self.next_min?);
        let lowered = LoweredMin { change, from, to, phase: MinPhase::Planned };
        self.record.hpa.as_mut()?.lowered = Some(lowered);
        Some(())
    }

    /// Gives the HPA the user's `minReplicas`, and starts the watch again.
    pub(crate) fn restore_min(&mut self, now: Timestamp) {
        if let Some(record) = self.record.hpa.as_mut().filter(|record| record.lowered.is_some()) {
            (record.lowered, record.watched_from) = (None, now);
        }
    }
}
