//! Gives one pod a planned change.

use std::time::Duration;

use headroom_model::{Size, Timestamp};

use crate::{
    Hold, SmallMap,
    cluster::Scene,
    facts::StoredRecord,
    notice::{Cause, Outcome},
    plan::Offer,
    pod::Probation,
    record::{Change, Slot},
};

impl Scene<'_> {
    /// What the change would do to the pod. It says what would hold all of it back.
    pub(crate) fn offer(&mut self, sizes: &SmallMap<Slot, Size>) -> Offer {
        if sizes.is_empty() {
            return Offer::Nothing;
        }
        let wanted = self.workload.baselines_for(self.pod, self.node, sizes);
        let offer = self.planner().offer(wanted.clone());
        if matches!(offer, Offer::Held(_) | Offer::Barred(Hold::QosClass)) {
            for (index, &wanted) in wanted.iter().enumerate() {
                for hold in offer.holds(index) {
                    self.remark(index, wanted, Cause::Planned, Outcome::Held(hold.clone()));
                }
            }
        }
        offer
    }

    pub(crate) fn enrol(&mut self, change: &Change, wanted: &[Size], baselines: Vec<Size>) {
        // A pod that gets the rest of a change keeps the way back from the whole of it.
        let first_part = !self.pod.has_change(change.id);
        for ((container, &wanted), baseline) in
            self.pod.containers.iter_mut().zip(wanted).zip(baselines)
        {
            if first_part {
                container.record.last_good = container.record.baseline;
            }
            if wanted != container.record.baseline {
                container.record.baseline = baseline;
                container.want(Cause::Planned, self.now);
            }
        }
        self.pod.change = Some((change.id, self.now));
        self.pod.probation =
            Some(Probation::begin(&self.pod.containers, self.workload.observation(), self.now));
    }

    /// Goes on watching a pod that was changed before this controller saw it.
    pub(crate) fn resume_probation(&mut self) {
        let Some((change, changed_at)) = self.pod.change else { return };
        if self.workload.record.reverted == Some(change) {
            return self.pod.roll_back(Cause::Remembered, self.now);
        }
        // The pod is written first, so a crash can leave the workload with no word of the change.
        let cooldown_from = &mut self.workload.record.cooldown_from;
        *cooldown_from = Some(change.0).max(*cooldown_from);
        let trial = self.workload.record.trial.as_ref().filter(|trial| trial.change.id == change);
        let period = self.workload.observation();
        if trial.is_some() || self.now.since(changed_at) < period {
            let mut probation = Probation::begin(&self.pod.containers, period, self.now);
            // The stored figure may be older than this pod's change.
            let observed = trial
                .map_or(Duration::ZERO, |trial| trial.observed.min(self.now.since(changed_at)));
            probation.containers.iter_mut().for_each(|watch| watch.observed = observed);
            self.pod.probation = Some(probation);
        }
    }

    /// For a pod that admission did not size. `started` is `None` for one that is new now.
    pub(crate) fn inherit_raises(&mut self, started: Option<Timestamp>) {
        if self.pod.facts.record == StoredRecord::Absent
            && self.workload.settings.mode.changes_pods()
        {
            self.workload.pass_on_raises(self.pod, self.node, started, self.now);
        }
    }

    /// How long the pod has been well since its change; `None` once it is off probation.
    pub(crate) fn observed(&self) -> Option<Duration> {
        let probation = self.pod.probation.as_ref()?;
        if !self.pod.flight.is_idle() {
            return Some(Duration::ZERO);
        }
        let watched = probation.containers.iter().zip(&self.pod.containers);
        let reduced = watched.filter(|(_, container)| container.was_reduced_at_all());
        // Where nothing was taken away, there is no harm for an agent to miss, and the clock will do.
        Some(
            reduced
                .map(|(watch, _)| watch.observed)
                .min()
                .unwrap_or(self.now.since(probation.since)),
        )
    }
}
