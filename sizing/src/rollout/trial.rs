//! A change is on trial until every pod that has it has been observed unharmed.

use std::collections::BTreeMap;

use headroom_model::{Size, SmallMap, Timestamp};

use super::{Enrolment, Rollout, Round, guardrails};
use crate::{
    outcome::Hold,
    plan::PodContext,
    record::{Change, ChangeId, MinPhase, RolloutPhase, Slot, Trial},
    settings::Mode,
    state::{Cluster, ManagedPod, Workload},
};

impl Rollout {
    /// Offers the change to as many pods as its phase allows.
    pub(super) fn begin_trial(&self, cluster: &mut Cluster, mut trial: Trial) -> Option<Round> {
        let workload = cluster.workloads.get_mut(&self.id)?;
        let cohort = match (trial.stage, workload.settings.mode) {
            (_, Mode::OneShot) => 1,
            (RolloutPhase::Canary, Mode::Canary(canary)) => {
                (self.pods.len() * usize::from(canary.percentage) / 100).max(1)
            }
            (RolloutPhase::AwaitingPromotion, Mode::Canary(canary)) if !canary.auto_promote => {
                return None;
            }
            _ => {
                trial.stage = RolloutPhase::Spreading;
                usize::MAX
            }
        };
        // The trial is in place first, because a pod's observation period depends on its phase.
        workload.record.trial = Some(trial.clone());
        let enrolment = Enrolment::new(cluster, &self.id, &self.pods, trial.change.clone(), cohort);
        Some(Round::Trial(enrolment, trial))
    }

    /// Accepts the change if it has passed. Automatically promoted canaries begin another round.
    pub(super) fn assess_trial(
        &mut self,
        cluster: &mut Cluster,
        enrolment: &Enrolment,
        mut trial: Trial,
    ) -> Option<Round> {
        let now = self.now;
        let members = self.pods.iter().filter(|uid| cluster.pods[*uid].has_change(trial.change.id));
        let members: Vec<_> = members.cloned().collect();
        let observed = members.iter().filter_map(|uid| cluster.pods[uid].observed(now)).min();
        let sizes = self.sizes_tried(cluster, &trial.change);

        let are_all_resized = trial.stage == RolloutPhase::Spreading
            && members.len() == self.pods.len()
            && members.iter().all(|uid| cluster.pods[uid].resize.is_idle());

        let workload = cluster.workloads.get_mut(&self.id)?;
        if members.len() > enrolment.before {
            workload.record.cooldown_from = Some(now);
        }
        if members.is_empty() {
            workload.record.trial = None;
            return None;
        }
        let period = workload.observation_period();
        trial.observed = observed.unwrap_or(period).min(period);
        let awaits_hpa = try_lower_min(workload, trial.change.id, are_all_resized, now);
        let passed = enrolment.is_complete && trial.observed == period && !awaits_hpa;
        self.progress.waiting = guardrails::hold(workload, trial.change.id).filter(|_| passed);
        match (workload.settings.mode, trial.stage) {
            _ if self.progress.waiting.is_some() => workload.record.trial = Some(trial),
            _ if !passed => {
                workload.record.trial = Some(trial);
                let node = |uid| cluster.nodes.get(&cluster.pods[uid].facts.node);
                let is_watched = |uid| node(uid).is_some_and(|node| node.is_watched(now));
                self.progress.waiting =
                    (!members.iter().all(is_watched)).then_some(Hold::AgentSilent);
            }
            (Mode::Canary(_), RolloutPhase::Canary) => {
                trial.stage = RolloutPhase::AwaitingPromotion;
                workload.record.trial = Some(trial.clone());
                return self.begin_trial(cluster, trial);
            }
            (mode, _) => {
                workload.record.trial = None;
                workload.record.reverts = 0;
                accept_lower_min(workload, trial.change.id);
                workload.record.accepted =
                    (mode != Mode::OneShot).then_some(Change { sizes, ..trial.change });
                self.end_observations(cluster, None);
            }
        }
        None
    }

    /// Returns the change's sizes, clamped to those that some pod really had, and so passed.
    fn sizes_tried(&self, cluster: &Cluster, change: &Change) -> SmallMap<Slot, Size> {
        let mut spans = BTreeMap::<Slot, (Size, Size)>::new();
        let pods = self.pods.iter().filter_map(|uid| PodContext::new(cluster, uid, self.now));
        for PodContext { pod, node, workload, .. } in pods {
            for container in
                pod.containers.iter().filter(|it| !it.record.pinned && !it.facts.role.is_init())
            {
                let baseline = container.record.baseline;
                let slot = workload.slot(container, node);
                let (smallest, largest) = spans.entry(slot).or_insert((baseline, baseline));
                (*smallest, *largest) = (smallest.at_most(baseline), largest.at_least(baseline));
            }
        }
        let tried = |(slot, &size): (&Slot, &Size)| {
            let &(smallest, largest) = spans.get(slot)?;
            Some((slot.clone(), size.at_least(smallest).at_most(largest)))
        };
        // A replica that is being restarted keeps its own size, and so does an init container.
        let workload = &cluster.workloads[&self.id];
        let earlier = workload.record.accepted.iter().flat_map(|accepted| &accepted.sizes);
        let away = earlier.filter(|(slot, _)| {
            !spans.contains_key(slot)
                && (slot.ordinal().is_some() || workload.facts.role(&slot.container).is_init())
        });
        let away = away.map(|(slot, &size)| (slot.clone(), size));
        change.sizes.iter().filter_map(tried).chain(away).collect()
    }

    /// Stops observing the pods that have been well for long enough. A pod that has the change on
    /// `trial` is observed until the whole trial has passed.
    pub(super) fn end_observations(&self, cluster: &mut Cluster, trial: Option<ChangeId>) {
        for uid in &self.pods {
            let Some(ManagedPod { pod, workload, .. }) = cluster.managed_pod(uid) else { continue };
            let on_trial = trial.is_some_and(|trial| pod.has_change(trial));
            if !on_trial && pod.observed(self.now) >= Some(workload.settings.observation) {
                pod.observation = None;
            }
        }
    }
}

/// Lets the change lower the HPA's minimum once every pod has its size. Returns whether the pods
/// have yet to go a whole observation period with the load that this gives them.
fn try_lower_min(
    workload: &mut Workload,
    change: ChangeId,
    are_all_resized: bool,
    now: Timestamp,
) -> bool {
    let record = &mut workload.record;
    let lowered = record.hpa.as_mut().and_then(|hpa| hpa.lowered.as_mut());
    let Some(min) = lowered.filter(|min| min.change == change) else { return false };
    if min.phase == MinPhase::Planned && are_all_resized {
        (min.phase, record.cooldown_from) = (MinPhase::OnTrial, Some(now));
    }
    // The cooldown starts again when the HPA shows the edit.
    let since = record.cooldown_from.unwrap_or(now);
    min.phase == MinPhase::OnTrial && now.since(since) < workload.settings.observation
}

/// Keeps the change's minimum if the HPA has had it. Otherwise it has not been tried.
fn accept_lower_min(workload: &mut Workload, change: ChangeId) -> Option<()> {
    let shown = workload.facts.hpa.as_ref()?.tuning.lowered_min;
    let min = workload.record.hpa.as_mut()?.lowered.as_mut()?;
    (min.change == change && shown == Some(min.to)).then(|| min.phase = MinPhase::Passed)
}

/// Promotes a canary change to every pod. Returns false if that change is not on trial.
pub(crate) fn promote(workload: &mut Workload, change: ChangeId) -> bool {
    let trial = workload.record.trial.as_mut().filter(|trial| trial.change.id == change);
    trial.map(|trial| trial.stage = RolloutPhase::Spreading).is_some()
}
