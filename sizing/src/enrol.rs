//! Gives one pod a planned change.

use std::time::Duration;

use headroom_model::{Resource, Size, Timestamp};

use crate::{
    Hold, SmallMap,
    cluster::Scene,
    facts::{ResizeCondition, StoredRecord},
    notice::{Cause, Outcome},
    plan::{QosClass, qos},
    pod::Probation,
    record::{Change, Slot},
};

/// What a change would do to one pod.
pub(crate) enum Offer {
    /// It has that size already, or is in no state to be changed.
    Nothing,
    Held(Hold),
    Sizes {
        wanted: Vec<Size>,
        granted: Vec<Size>,
    },
}

impl Scene<'_> {
    pub(crate) fn offer(&mut self, sizes: &SmallMap<Slot, Size>) -> Offer {
        let mut wanted = self.workload.baselines_for(self.pod, self.node, sizes);
        if self.pod.qos_class(&wanted) == QosClass::BestEffort && !sizes.is_empty() {
            self.remark(0, wanted[0], Cause::Planned, Outcome::Held(Hold::QosClass));
            return Offer::Held(Hold::QosClass);
        }
        if wanted == self.pod.baselines() {
            let pinned = self.pod.containers.iter().any(|container| container.record.pinned);
            return if pinned { Offer::Held(Hold::UserEdit) } else { Offer::Nothing };
        }
        if let Some(hold) = self.pod.off_limits() {
            return Offer::Held(hold);
        }
        // Trouble in a pod that is not well to begin with would say nothing about the change.
        if !self.pod.facts.ready {
            return Offer::Held(Hold::NotReady);
        }
        // One that keeps being killed would have every reduction reverted for its restarts.
        let lately = self.workload.settings.observation;
        if self.pod.containers.iter().any(|it| it.was_killed_within(lately, self.now)) {
            for (wanted, baseline) in wanted.iter_mut().zip(self.pod.baselines()) {
                *wanted = wanted.at_least(baseline);
            }
            if wanted == self.pod.baselines() {
                return Offer::Held(Hold::Harmed(Resource::Memory));
            }
        }

        if self.pod.flight.is_idle()
            && self
                .pod
                .facts
                .resize
                .as_ref()
                .is_some_and(|condition| *condition != ResizeCondition::InProgress)
        {
            return Offer::Held(Hold::Stuck(
                "the kubelet has an earlier resize that it cannot apply".into(),
            ));
        }

        // A revert that is waiting for room must not be planned over.
        if self
            .pod
            .containers
            .iter()
            .any(|container| container.facts.spec.is_below(container.record.baseline))
        {
            return self.pod.holds.first().cloned().map_or(Offer::Nothing, Offer::Held);
        }

        let planner = self.planner();
        let (plan, without) = (planner.plan(&wanted), planner.plan(&self.pod.baselines()));
        // A small cut only rides along with a change that is due, and not with one that is held.
        let is_small_cut = |(new, old): (&Size, &Size)| !old.is_below(*new) && old.is_near(*new);
        let is_held = plan
            .holds
            .iter()
            .zip(&without.holds)
            .any(|(new, old)| new.iter().any(|it| !old.contains(it)));
        let rides_alone = is_held && plan.sizes.iter().zip(&without.sizes).all(is_small_cut);
        // The plans may differ only in how the raises share a budget.
        let moves = self.baselines_after(&wanted, &plan.sizes) != self.pod.baselines();
        if plan.sizes != without.sizes && moves && !rides_alone {
            return Offer::Sizes { wanted, granted: plan.sizes };
        }
        let mut first = None;
        for (index, holds) in plan.holds.into_iter().enumerate() {
            for hold in holds.into_iter().filter(|hold| !without.holds[index].contains(hold)) {
                self.remark(index, wanted[index], Cause::Planned, Outcome::Held(hold.clone()));
                first.get_or_insert(hold);
            }
        }
        first.map_or(Offer::Nothing, Offer::Held)
    }

    fn baselines_after(&self, wanted: &[Size], granted: &[Size]) -> Vec<Size> {
        let guaranteed = self.pod.is_guaranteed();
        let each = self.pod.containers.iter().zip(wanted).zip(granted);
        each.map(|((container, &wanted), &granted)| {
            if wanted == container.record.baseline {
                return wanted;
            }
            container.baseline_for(if guaranteed { joined(wanted) } else { wanted }, granted)
        })
        .collect()
    }

    pub(crate) fn enrol(&mut self, change: &Change, wanted: &[Size], granted: &[Size]) {
        // A pod that gets the rest of a change keeps the way back from the whole of it.
        let first_part = !self.pod.has_change(change.id);
        let baselines = self.baselines_after(wanted, granted);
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

/// A Guaranteed pod gets the larger of a request and its limit as both.
fn joined(size: Size) -> Size {
    Size { cpu: qos::join(size.cpu), memory: qos::join(size.memory) }
}
