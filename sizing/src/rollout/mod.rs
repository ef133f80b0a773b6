//! Decides which of a workload's pods get a planned change, and takes back one that did harm.
//!
//! A [`Rollout`] lasts for one review, and makes rounds of the pods. A round carries out a
//! [`UserRequest`], or is an [`Enrolment`] in the change that the [`Goal`] names. A new change is
//! on trial until every pod that has it has been observed. The rollout only sets baselines, and the
//! engine resizes each pod that it returns.

mod enrol;
mod eviction;
mod goal;
mod guardrails;
mod request;
mod revert;
mod trial;

use std::time::Duration;

use headroom_model::{PodUid, Size, SmallMap, Timestamp};

use enrol::Enrolment;
pub(crate) use enrol::{inherit_raises, resume_observation};
pub(crate) use eviction::{evict, note_eviction, note_new_pod};
pub(crate) use goal::Goal;
pub(crate) use guardrails::note_guardrails;
use request::UserRequest;
pub(crate) use revert::{resume_revert, revert, undo_cuts};
pub(crate) use trial::promote;

use crate::{
    facts::WorkloadId,
    outcome::{Effect, Hold},
    plan::{Offer, PodContext},
    record::{Change, ChangeId, RolloutPhase, Slot, Trial},
    settings::Mode,
    state::{Cluster, PodSizes},
};

pub(crate) struct Rollout {
    id: WorkloadId,
    /// The recommender's next step.
    next: SmallMap<Slot, Size>,
    pods: Vec<PodUid>,
    now: Timestamp,
    round: Option<Round>,
    pub(crate) progress: Progress,
}

#[derive(Default)]
pub(crate) struct Progress {
    /// What a wanted change is waiting for.
    pub(crate) waiting: Option<Hold>,
    pub(crate) passed_over: PassedOver,
}

/// The pods that did not get a change, each with a reason.
type PassedOver = Vec<(PodUid, Hold)>;

enum Round {
    Start,
    UserRequest(UserRequest),
    /// Gives the last accepted change to the pods that lack it. The hold is on a newer change.
    Accepted(Enrolment, Option<Hold>),
    Trial(Enrolment, Trial),
}

impl Rollout {
    pub(crate) fn begin(
        cluster: &mut Cluster,
        id: &WorkloadId,
        next: SmallMap<Slot, Size>,
        now: Timestamp,
    ) -> Self {
        let pods: Vec<_> = cluster.live_pods(id).map(|(pod, _)| pod.facts.id.uid.clone()).collect();
        let request = UserRequest::of(cluster, id, &pods, now);
        let round = Some(request.map_or(Round::Start, Round::UserRequest));
        Self { id: id.clone(), next, pods, now, round, progress: Progress::default() }
    }

    /// Changes one more pod's baselines, and returns it. The caller must resize it before asking
    /// again, because the next pod's offer depends on the room that this one takes.
    pub(crate) fn next_pod(
        &mut self,
        cluster: &mut Cluster,
        effects: &mut Vec<Effect>,
    ) -> Option<PodUid> {
        while let Some(round) = &mut self.round {
            let changed = match round {
                Round::Start => None,
                Round::UserRequest(request) => {
                    request.next_pod(cluster, &mut self.progress.passed_over, self.now)
                }
                Round::Accepted(enrolment, _) | Round::Trial(enrolment, _) => {
                    enrolment.next_pod(cluster, &mut self.progress.passed_over, self.now, effects)
                }
            };
            if changed.is_some() {
                return changed;
            }
            self.round = match self.round.take()? {
                Round::UserRequest(request) if request.is_open() => None,
                Round::Start | Round::UserRequest(_) => self.first_enrolment(cluster, effects),
                Round::Accepted(_, hold) => self.wait_if_wanted(cluster, hold),
                Round::Trial(enrolment, trial) => self.assess_trial(cluster, &enrolment, trial),
            };
        }
        None
    }

    /// Begins the round that the [`Goal`] calls for.
    fn first_enrolment(
        &mut self,
        cluster: &mut Cluster,
        effects: &mut Vec<Effect>,
    ) -> Option<Round> {
        let (workload, now) = (cluster.workloads.get(&self.id)?, self.now);
        let (goal, mode) = (Goal::of(cluster, workload, &self.next, now), workload.settings.mode);
        let on_trial = workload.record.trial.as_ref().map(|trial| trial.change.id);
        self.end_observations(cluster, on_trial);

        let enrol =
            |pods: &[PodUid], change| Enrolment::new(cluster, &self.id, pods, change, usize::MAX);
        match goal {
            Goal::Trial(trial, None) => return self.begin_trial(cluster, trial),
            Goal::Trial(_, hold) => {
                self.progress.waiting = hold;
                return None;
            }
            Goal::Held(hold, None) => return self.wait_if_wanted(cluster, Some(hold)),
            Goal::Held(hold, Some(accepted)) => {
                let new = self.pods.iter().filter(|uid| cluster.pods[*uid].change.is_none());
                let new: Vec<_> = new.cloned().collect();
                return Some(Round::Accepted(enrol(&new, accepted), Some(hold)));
            }
            Goal::Accepted(accepted) => {
                return Some(Round::Accepted(enrol(&self.pods, accepted), None));
            }
            Goal::Next => {}
        }
        let (sizes, stage) = match mode {
            Mode::OneShot => (self.choose_one_pod(cluster, effects)?, RolloutPhase::Canary),
            Mode::Auto => (self.next.clone(), RolloutPhase::Spreading),
            _ => (self.next.clone(), RolloutPhase::Canary),
        };
        let change = Change { id: ChangeId(now), sizes };
        cluster.workloads.get_mut(&self.id)?.plan_lower_min(change.id);
        self.begin_trial(cluster, Trial { change, stage, observed: Duration::ZERO })
    }

    /// Ends the rollout, and reports `hold` only if the next step would change some pod.
    fn wait_if_wanted(&mut self, cluster: &Cluster, hold: Option<Hold>) -> Option<Round> {
        let pods = self.pods.iter().filter_map(|uid| PodContext::new(cluster, uid, self.now));
        let mut changed = pods.filter(|PodContext { pod, node, workload, .. }| {
            workload.baselines_for(pod, node, &self.next) != pod.baselines()
        });
        self.progress.waiting = hold.filter(|_| changed.next().is_some());
        None
    }

    /// Narrows the rollout to one pod, and returns its next sizes. OneShot's pods differ, so each
    /// steps from its own size, and the one that was changed longest ago goes first.
    fn choose_one_pod(
        &mut self,
        cluster: &mut Cluster,
        effects: &mut Vec<Effect>,
    ) -> Option<SmallMap<Slot, Size>> {
        self.pods
            .sort_by_key(|uid| cluster.pods[uid].change.map_or(Timestamp::default(), |(_, at)| at));
        for uid in self.pods.clone() {
            let PodContext { pod, node, workload, .. } = PodContext::new(cluster, &uid, self.now)?;
            let (advice, _) = workload.advise(&PodSizes::of(workload, [(pod, node)]), self.now);
            let sizes = workload.sizes_after(&advice, |recommendation| recommendation.next);
            let offer = enrol::offer(cluster, &uid, &sizes, self.now, effects)?;
            if matches!(offer, Offer::Sizes { .. }) {
                self.pods = vec![uid];
                return Some(sizes);
            }
            let holds = offer.refusals().into_iter();
            self.progress.passed_over.extend(holds.map(|hold| (uid.clone(), hold)));
        }
        None
    }
}

/// How many more of the workload's pods may begin to resize.
fn resizes_left(cluster: &Cluster, id: &WorkloadId) -> usize {
    let workload = cluster.workloads.get(id);
    let most = workload.map_or(0, |workload| workload.settings.max_concurrent_resizes.get());
    let resizing = cluster.live_pods(id).filter(|(pod, _)| !pod.resize.is_idle());
    (most as usize).saturating_sub(resizing.count())
}
