//! Rolls a planned change out: to one pod, to canaries or to all, a few at a time.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;
use headroom_model::{PodUid, Size, Timestamp};

use super::Step;
use crate::{
    Hold, SmallMap, Verdict,
    facts::WorkloadId,
    guard::Blame,
    plan::Offer,
    record::{Change, ChangeId, Slot, Symptom, Trial, TrialStage},
    settings::Mode,
    workload::{Survey, Workload},
};

/// One workload's rollout during one review.
pub(super) struct Rollout<'s, 'a> {
    step: &'s mut Step<'a>,
    id: &'s WorkloadId,
    pods: Vec<PodUid>,
    /// Why each pod that was passed over did not get a change.
    pub(super) held: Vec<(PodUid, Hold)>,
}

/// How far a round of enrolment got.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    /// Every pod that can have the change, or as many as were asked for, has it.
    Complete,
    /// More are to come when those that are resizing have finished.
    Busy,
}

impl<'s, 'a> Rollout<'s, 'a> {
    pub(super) fn new(step: &'s mut Step<'a>, id: &'s WorkloadId) -> Self {
        let pods = step.cluster.live_pods(id).map(|(pod, _)| pod.facts.id.uid.clone()).collect();
        Self { step, id, pods, held: Vec::new() }
    }

    /// Moves on as far as it can towards `next`, and names what keeps a wanted change waiting.
    pub(super) fn advance(&mut self, next: SmallMap<Slot, Size>) -> Option<Hold> {
        if self.step.continue_revert(self.id, &self.pods, self.free_slots()) {
            return None;
        }
        let now = self.step.now;
        let workload = self.step.cluster.workloads.get(self.id)?;
        let barred = self.step.cluster.permit(workload, now).planned;
        let (mode, record) = (workload.settings.mode, &workload.record);
        let cooling = workload
            .cooldown_end()
            .filter(|&until| until > now)
            .map(|until| Hold::Cooldown { until });
        let (trial, accepted) = (record.trial.clone(), record.accepted.clone());
        let newcomers_welcome = mode != Mode::OneShot && record.reverts == 0;
        if mode == Mode::Restore {
            self.restore();
            return None;
        }
        self.end_probations(trial.as_ref().map(|trial| trial.change.id));

        if let Some(trial) = trial {
            return barred.or_else(|| self.continue_trial(trial, mode));
        }
        let is_new = mode == Mode::OneShot
            || accepted.as_ref().is_none_or(|accepted| accepted.sizes != next);
        if let Some(hold) = barred.clone().or(cooling) {
            if let Some(accepted) = accepted.filter(|_| barred.is_none() && newcomers_welcome) {
                self.welcome_newcomers(&accepted);
            }
            return self.is_wanted(&next).then_some(hold);
        }

        let change = match accepted {
            Some(accepted) if !is_new => {
                self.enrol(&accepted, usize::MAX);
                return None;
            }
            _ if mode == Mode::OneShot => {
                Change { id: ChangeId(now), sizes: self.next_for_one_pod()? }
            }
            _ => Change { id: ChangeId(now), sizes: next },
        };
        let stage = if mode == Mode::Auto { TrialStage::Spreading } else { TrialStage::Canary };
        self.continue_trial(Trial { change, stage, observed: Duration::ZERO }, mode)
    }

    /// Sends the next few pods back to their original sizes.
    fn restore(&mut self) {
        let mut free = self.free_slots();
        for uid in &self.pods {
            let Some(scene) =
                self.step.scene(uid).filter(|scene| !scene.pod.wants_only_its_original())
            else {
                continue;
            };
            if let Some(hold) = scene.permit.growth {
                self.held.push((uid.clone(), hold));
            } else if free > 0 {
                scene.pod.restore(scene.now);
                self.step.apply(uid);
                free -= usize::from(!self.step.cluster.pods[uid].flight.is_idle());
            }
        }
    }

    /// How many more pods may begin to resize.
    fn free_slots(&self) -> usize {
        let cluster = &self.step.cluster;
        let most = cluster
            .workloads
            .get(self.id)
            .map_or(0, |workload| workload.settings.max_concurrent_resizes.get());
        (most as usize).saturating_sub(
            cluster.live_pods(self.id).filter(|(pod, _)| !pod.flight.is_idle()).count(),
        )
    }

    /// A new pod need not sit out the cooldown to get the size that the others have.
    fn welcome_newcomers(&mut self, accepted: &Change) {
        let everyone = self.pods.clone();
        self.pods.retain(|uid| self.step.cluster.pods[uid].change.is_none());
        self.enrol(accepted, usize::MAX);
        self.pods = everyone;
    }

    fn workload(&mut self) -> Option<&mut Workload> {
        self.step.cluster.workloads.get_mut(self.id).map(AsMut::as_mut)
    }

    fn continue_trial(&mut self, mut trial: Trial, mode: Mode) -> Option<Hold> {
        let cohort = match (trial.stage, mode) {
            (_, Mode::OneShot) => 1,
            (TrialStage::Canary, Mode::Canary(canary)) => {
                (self.pods.len() * usize::from(canary.percentage) / 100).max(1)
            }
            (TrialStage::AwaitingPromotion, Mode::Canary(canary)) if !canary.auto_promote => {
                return None;
            }
            _ => {
                trial.stage = TrialStage::Spreading;
                usize::MAX
            }
        };
        // The trial is in place first, because a pod's observation period depends on its stage.
        self.workload()?.record.trial = Some(trial.clone());
        let before = self.cohort(trial.change.id).len();
        let round = self.enrol(&trial.change, cohort);
        let members = self.cohort(trial.change.id);
        let observed = members.iter().filter_map(|uid| self.step.scene(uid)?.observed()).min();
        let sizes = self.sizes_tried(&trial.change, &members);

        let now = self.step.now;
        let workload = self.workload()?;
        if members.len() > before {
            workload.record.cooldown_from = Some(now);
        }
        if members.is_empty() {
            workload.record.trial = None;
            return None;
        }
        let period = workload.observation();
        trial.observed = observed.unwrap_or(period).min(period);
        let passed = round == Round::Complete && trial.observed == period;
        if let Some(hold) = workload.guardrail_hold(trial.change.id).filter(|_| passed) {
            workload.record.trial = Some(trial);
            return Some(hold);
        }
        match (mode, trial.stage) {
            _ if !passed => workload.record.trial = Some(trial),
            (Mode::Canary(canary), TrialStage::Canary) => {
                trial.stage = TrialStage::AwaitingPromotion;
                workload.record.trial = Some(trial.clone());
                return canary.auto_promote.then(|| self.continue_trial(trial, mode)).flatten();
            }
            _ => {
                workload.record.trial = None;
                workload.record.reverts = 0;
                workload.record.accepted =
                    (mode != Mode::OneShot).then_some(Change { sizes, ..trial.change });
                self.end_probations(None);
                return None;
            }
        }
        let cluster = &self.step.cluster;
        let unwatched = |uid: &PodUid| {
            cluster
                .nodes
                .get(&cluster.pods[uid].facts.node)
                .is_none_or(|node| !node.is_watched(now))
        };
        members.iter().any(unwatched).then_some(Hold::AgentSilent)
    }

    fn cohort(&self, change: ChangeId) -> Vec<PodUid> {
        self.pods
            .iter()
            .filter(|uid| self.step.cluster.pods[*uid].has_change(change))
            .cloned()
            .collect()
    }

    /// Gives the change to more pods, until `cohort` of them have it.
    fn enrol(&mut self, change: &Change, cohort: usize) -> Round {
        let mut free = self.free_slots();
        let mut enrolled = self.cohort(change.id).len();
        let mut round = Round::Complete;

        for uid in self.spread_over_nodes(change.id) {
            if enrolled >= cohort {
                return Round::Complete;
            }
            let Some(mut scene) = self.step.scene(&uid) else { continue };
            match scene.offer(&change.sizes) {
                Offer::Sizes { .. } if free == 0 => return Round::Busy,
                Offer::Sizes { .. } if !scene.pod.flight.is_idle() => round = Round::Busy,
                Offer::Sizes { wanted, baselines, .. } => {
                    scene.enrol(change, &wanted, baselines);
                    self.step.apply(&uid);
                    free -= 1;
                    enrolled += 1;
                }
                offer => match offer.refusals() {
                    holds if enrolled > 0 && holds.contains(&Hold::Restarting) => {
                        round = Round::Busy;
                    }
                    holds => self.pass_over(&uid, holds),
                },
            }
        }
        round
    }

    fn pass_over(&mut self, uid: &PodUid, holds: Vec<Hold>) {
        self.held.extend(holds.into_iter().map(|hold| (uid.clone(), hold)));
    }

    /// The pods to offer the change to: a first from each node before a second from any, so that
    /// canaries meet different neighbours.
    fn spread_over_nodes(&self, change: ChangeId) -> Vec<PodUid> {
        let pods = self.pods.iter().map(|uid| &self.step.cluster.pods[uid]);
        let (with, without): (Vec<_>, Vec<_>) = pods.partition(|pod| pod.has_change(change));
        let mut per_node = HashMap::default();
        let mut ranked = Vec::new();
        for pod in with.into_iter().chain(without) {
            let rank: &mut usize = per_node.entry(&pod.facts.node).or_default();
            *rank += 1;
            // One that has passed with part of the change may be able to take the rest by now.
            if !pod.has_change(change) || pod.probation.is_none() {
                ranked.push((*rank, &pod.facts.id.uid));
            }
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        ranked.into_iter().map(|(_, uid)| uid.clone()).collect()
    }

    /// OneShot's pods differ, so each steps from its own size: the one changed longest ago first.
    fn next_for_one_pod(&mut self) -> Option<SmallMap<Slot, Size>> {
        let cluster = &self.step.cluster;
        self.pods
            .sort_by_key(|uid| cluster.pods[uid].change.map_or(Timestamp::default(), |(_, at)| at));
        for uid in self.pods.clone() {
            let mut scene = self.step.scene(&uid)?;
            let mut survey = Survey::default();
            survey.add(scene.workload, scene.pod, scene.node);
            let sizes = scene
                .workload
                .sizes_after(&scene.workload.advise(&survey, scene.now).0, |it| it.next);
            match scene.offer(&sizes) {
                Offer::Sizes { .. } => {
                    self.pods = vec![uid];
                    return Some(sizes);
                }
                offer => self.pass_over(&uid, offer.refusals()),
            }
        }
        None
    }

    fn is_wanted(&mut self, sizes: &SmallMap<Slot, Size>) -> bool {
        self.pods.iter().any(|uid| {
            self.step.scene(uid).is_some_and(|scene| {
                scene.workload.baselines_for(scene.pod, scene.node, sizes) != scene.pod.baselines()
            })
        })
    }

    /// Only a size that some pod really had has passed.
    fn sizes_tried(&mut self, change: &Change, members: &[PodUid]) -> SmallMap<Slot, Size> {
        let mut spans = BTreeMap::<Slot, (Size, Size)>::new();
        for uid in members.iter().chain(&self.pods) {
            let Some(scene) = self.step.scene(uid) else { continue };
            for container in
                scene.pod.containers.iter().filter(|container| !container.record.pinned)
            {
                let baseline = container.record.baseline;
                let (smallest, largest) = spans
                    .entry(scene.workload.slot(&container.facts.name, scene.node))
                    .or_insert((baseline, baseline));
                (*smallest, *largest) = (smallest.at_most(baseline), largest.at_least(baseline));
            }
        }
        let tried = |(slot, &size): (&Slot, &Size)| {
            let &(smallest, largest) = spans.get(slot)?;
            Some((slot.clone(), size.at_least(smallest).at_most(largest)))
        };
        change.sizes.iter().filter_map(tried).collect()
    }

    /// A pod on trial stays under watch until the whole trial has passed.
    fn end_probations(&mut self, trial: Option<ChangeId>) {
        for uid in &self.pods {
            let Some(scene) = self.step.scene(uid) else { continue };
            let on_trial = trial.is_some_and(|trial| scene.pod.has_change(trial));
            if !on_trial && scene.observed() >= Some(scene.workload.settings.observation) {
                scene.pod.probation = None;
            }
        }
    }
}

impl Step<'_> {
    pub(super) fn judge(&mut self, id: &WorkloadId, change: ChangeId, verdict: Verdict) {
        let Some(workload) = self.cluster.workloads.get_mut(id) else { return };
        let reverts = verdict == Verdict::Breach
            && workload.settings.auto_revert
            && workload.record.trial.as_ref().is_some_and(|trial| trial.change.id == change);
        workload.verdict = Some((change, verdict, self.now));
        let first = self.cluster.live_pods(id).find(|(pod, _)| reverts && pod.has_change(change));
        if let Some(uid) = first.map(|(pod, _)| pod.facts.id.uid.clone()) {
            self.revert(
                &uid,
                Blame { symptom: Symptom::Guardrail, evidence: None, since: self.now },
            );
        }
        self.workloads.insert(id.clone());
    }

    pub(super) fn promote(&mut self, id: &WorkloadId, change: ChangeId) {
        let trial =
            self.cluster.workloads.get_mut(id).and_then(|workload| workload.record.trial.as_mut());
        if let Some(trial) = trial.filter(|trial| trial.change.id == change) {
            trial.stage = TrialStage::Spreading;
            self.workloads.insert(id.clone());
        }
    }
}
