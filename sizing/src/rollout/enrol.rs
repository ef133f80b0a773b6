//! Gives a planned change to pods, a few at a time.

use std::{time::Duration, vec};

use foldhash::HashMap;
use headroom_model::{PodUid, Size, SmallMap, Timestamp};

use super::{PassedOver, resizes_left};
use crate::{
    facts::{StoredRecord, WorkloadId},
    outcome::{Cause, Effect, Hold, Outcome},
    plan::{Offer, Plan, PodContext},
    record::{Change, ChangeId, Slot},
    state::{Cluster, ManagedPod, Node, Observation, Pod, Workload},
};

/// One round of offering a change to a workload's pods.
pub(super) struct Enrolment {
    change: Change,
    candidates: vec::IntoIter<PodUid>,
    /// How many pods had the change before this round, have it now, and should have it.
    pub(super) before: usize,
    enrolled: usize,
    wanted: usize,
    resizes_left: usize,
    /// Whether the round is done. If not, more pods follow once the current resizes finish.
    pub(super) is_complete: bool,
}

impl Enrolment {
    pub(super) fn new(
        cluster: &Cluster,
        id: &WorkloadId,
        pods: &[PodUid],
        change: Change,
        wanted: usize,
    ) -> Self {
        let before = pods.iter().filter(|uid| cluster.pods[*uid].has_change(change.id)).count();
        Self {
            candidates: spread_over_nodes(cluster, pods, change.id).into_iter(),
            change,
            before,
            enrolled: before,
            wanted,
            resizes_left: resizes_left(cluster, id),
            is_complete: true,
        }
    }

    /// Gives the change to the next pod that can take it.
    pub(super) fn next_pod(
        &mut self,
        cluster: &mut Cluster,
        passed_over: &mut PassedOver,
        now: Timestamp,
        effects: &mut Vec<Effect>,
    ) -> Option<PodUid> {
        for uid in self.candidates.by_ref() {
            if self.enrolled >= self.wanted {
                self.is_complete = true;
                return None;
            }
            let offer = offer(cluster, &uid, &self.change.sizes, now, effects)?;
            let ManagedPod { pod, workload, .. } = cluster.managed_pod(&uid)?;
            // A pod that keeps its size is on trial all the same, for the load that it takes over.
            let takes_load = workload.record.untried_min(self.change.id).is_some()
                && !pod.has_change(self.change.id)
                && pod.facts.ready
                && pod.off_limits(workload).is_none();
            let offer = match offer {
                Offer::Nothing | Offer::Held(_) | Offer::Barred(_) if takes_load => {
                    let plan = Plan { sizes: pod.specs(), holds: Vec::new() };
                    Offer::Sizes { wanted: pod.baselines(), baselines: pod.baselines(), plan }
                }
                offer => offer,
            };
            match offer {
                Offer::Sizes { .. } if self.resizes_left == 0 => {
                    self.is_complete = false;
                    return None;
                }
                Offer::Sizes { .. } if !pod.resize.is_idle() => self.is_complete = false,
                Offer::Sizes { wanted, baselines, .. } => {
                    enrol(pod, self.change.id, &wanted, baselines, now);
                    let period = workload.observation_period();
                    pod.observation = Some(Observation::begin(&pod.containers, period, now).into());
                    self.resizes_left -= 1;
                    self.enrolled += 1;
                    return Some(uid);
                }
                offer => match offer.refusals() {
                    holds if self.enrolled > 0 && holds.contains(&Hold::Restarting) => {
                        self.is_complete = false;
                    }
                    holds => passed_over.extend(holds.into_iter().map(|hold| (uid.clone(), hold))),
                },
            }
        }
        None
    }
}

/// Orders the pods to offer the change to: a first from each node before a second from any, so that
/// canaries meet different neighbours.
fn spread_over_nodes(cluster: &Cluster, pods: &[PodUid], change: ChangeId) -> Vec<PodUid> {
    let pods = pods.iter().map(|uid| &cluster.pods[uid]);
    let (with, without): (Vec<_>, Vec<_>) = pods.partition(|pod| pod.has_change(change));
    let mut per_node = HashMap::default();
    let mut ranked = Vec::new();
    for pod in with.into_iter().chain(without) {
        let rank: &mut usize = per_node.entry(&pod.facts.node).or_default();
        *rank += 1;
        // A pod that has passed with part of the change may be able to take the rest by now.
        if !pod.has_change(change) || pod.observation.is_none() {
            ranked.push((*rank, pod.uid()));
        }
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, uid)| uid.clone()).collect()
}

/// Asks the planner what the change would do to the pod, and reports it if all of it is held.
pub(super) fn offer(
    cluster: &mut Cluster,
    uid: &PodUid,
    sizes: &SmallMap<Slot, Size>,
    now: Timestamp,
    effects: &mut Vec<Effect>,
) -> Option<Offer> {
    if sizes.is_empty() {
        return Some(Offer::Nothing);
    }
    let context = PodContext::new(cluster, uid, now)?;
    let wanted = context.workload.baselines_for(context.pod, context.node, sizes);
    let offer = context.planner().offer(wanted.clone());
    if matches!(offer, Offer::Held(_) | Offer::Barred(Hold::QosClass)) {
        let pod = cluster.pods.get_mut(uid)?;
        for (index, &wanted) in wanted.iter().enumerate() {
            for hold in offer.holds(index) {
                let outcome = Outcome::Held(hold.clone());
                effects.extend(pod.notice_once(index, (wanted, Cause::Planned), outcome, now));
            }
        }
    }
    Some(offer)
}

fn enrol(pod: &mut Pod, change: ChangeId, wanted: &[Size], baselines: Vec<Size>, now: Timestamp) {
    // A pod that gets the rest of a change keeps the last good size from before all of it.
    let first_part = !pod.has_change(change);
    for ((container, &wanted), baseline) in pod.containers.iter_mut().zip(wanted).zip(baselines) {
        if first_part {
            container.record.last_good = container.record.baseline;
        }
        if wanted != container.record.baseline {
            container.record.baseline = baseline;
            container.want(Cause::Planned, now);
        }
        container.record.health_before_change = Some(container.health(now));
    }
    (pod.change, pod.reverted) = (Some((change, now)), None);
}

/// Goes on observing, or reverting, a pod that was changed before this controller saw it.
pub(crate) fn resume_observation(pod: &mut Pod, workload: &mut Workload, now: Timestamp) {
    let Some((change, changed_at)) = pod.change else { return pod.resume_roll_back(now) };
    if workload.record.reverted == Some(change) {
        return pod.roll_back(Cause::RememberedRevert, now);
    }
    // The pod is written first, so after a crash the workload's record may lack the change.
    let cooldown_from = &mut workload.record.cooldown_from;
    *cooldown_from = Some(change.0).max(*cooldown_from);
    let trial = workload.record.trial.as_ref().filter(|trial| trial.change.id == change);
    let period = workload.observation_period();
    if trial.is_some() || now.since(changed_at) < period {
        let mut observation = Observation::begin(&pod.containers, period, now);
        // The stored figure may be older than this pod's change.
        let observed =
            trial.map_or(Duration::ZERO, |trial| trial.observed.min(now.since(changed_at)));
        observation.containers.iter_mut().for_each(|watch| watch.observed = observed);
        pod.observation = Some(observation.into());
    }
}

/// Gives its workload's raises to a pod that admission did not size. `started` is `None` for a pod
/// that is new now.
pub(crate) fn inherit_raises(
    pod: &mut Pod,
    node: &Node,
    workload: &Workload,
    started: Option<Timestamp>,
    now: Timestamp,
) {
    if pod.facts.record == StoredRecord::Absent && workload.settings.mode.changes_pods() {
        workload.pass_on_raises(pod, node, started, now);
    }
}
