//! Looks at a workload as a whole, and publishes its status when there is news.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::repeat,
    time::Duration,
};

use headroom_model::{PodUid, Size, Timestamp};

use super::{Alarm, Step, brakes, inventory::SETTLE, rollout::Rollout};
use crate::{
    Effect, Hold, SmallMap,
    facts::WorkloadId,
    profile::Profile,
    record::Slot,
    settings::Mode,
    status::{Activity, HeldPods, PodCounts, WorkloadStatus},
    workload::{Survey, Workload},
};

/// A waiting workload is looked at this often even when no usage arrives.
const WAITING_POLL: Duration = Duration::from_mins(1);

impl Step<'_> {
    pub(super) fn review(&mut self, id: &WorkloadId) {
        let now = self.now;
        let Some(workload) = self.cluster.workloads.get_mut(id) else { return };
        workload.reviewed_at = now;
        workload.expire(now);

        let workload = &self.cluster.workloads[id];
        let mode = workload.settings.mode;
        let (mut advice, collecting) = match mode {
            Mode::Observe | Mode::Restore => (SmallMap::new(), None),
            _ => workload.advise(&self.survey(workload), now),
        };
        let next = workload.plans_changes().then(|| workload.sizes_after(&advice, |it| it.next));
        let (waiting, passed_over) = match next {
            Some(next) => self.roll_out(id, &next),
            None => (None, Vec::new()),
        };
        if id.kind.is_batch()
            && self.cluster.permit(&self.cluster.workloads[id], now).reduction.is_none()
        {
            self.cluster
                .workloads
                .entry(id.clone())
                .and_modify(|workload| workload.step_between_runs(&advice, now));
        }
        // Pods that the rollout just moved have asked for this very review.
        self.workloads.remove(id);
        self.renew_raises(id);
        self.cluster.note_node_room(id);

        let workload = &self.cluster.workloads[id];
        self.cluster.forecast(workload, &mut advice, now);
        let pods = self.count_pods(workload);
        let passed_over = || passed_over.iter().map(|(uid, hold)| (uid, hold));
        let holds = || {
            let own = self
                .cluster
                .live_pods(id)
                .flat_map(|(pod, _)| repeat(&pod.facts.id.uid).zip(&pod.holds));
            own.chain(passed_over())
        };
        let activity = match (waiting, collecting) {
            _ if pods.running == 0 && !id.kind.is_batch() => Activity::NoPods,
            _ if mode == Mode::Observe => Activity::Gathering,
            (Some(hold), _) => Activity::Waiting(hold),
            _ if mode == Mode::Restore && pods.resized > 0 => {
                least(holds()).map_or(Activity::RollingOut, Activity::Waiting)
            }
            _ if workload.record.trial.is_some() => Activity::RollingOut,
            (None, Some(collecting)) => Activity::Collecting(collecting),
            _ if advice.is_empty() && pods.running == 0 => Activity::NoPods,
            _ if !workload.plans_changes() => Activity::Recommending,
            _ => least(passed_over()).map_or(Activity::Steady, Activity::Waiting),
        };
        let unbraked = self.cluster.live_pods(id).filter_map(|(pod, node)| {
            let obstacle = brakes::obstacle(&workload.settings, pod, node);
            Some((&pod.facts.id.uid, obstacle.filter(|_| node.is_watched(now))?))
        });
        let holds = holds().chain(unbraked);
        let status = WorkloadStatus {
            id: id.clone(),
            activity,
            degraded: workload.is_degraded(),
            backoff: workload.backoff(),
            pods,
            held: tally(holds),
            advice,
            record: workload.record.clone(),
            checkpoints: BTreeMap::new(),
            expired: Vec::new(),
            unreadable: workload.profiles.unreadable.clone(),
        };
        self.publish(status);
    }

    /// Names what a wanted change is waiting for, and why each pod that was passed over was.
    fn roll_out(
        &mut self,
        id: &WorkloadId,
        next: &SmallMap<Slot, Size>,
    ) -> (Option<Hold>, Vec<(PodUid, Hold)>) {
        let mut rollout = Rollout::new(self, id);
        let waiting = rollout.advance(next.clone());
        let passed_over = rollout.held;
        let blocked = self.recreate(id, next, &passed_over);
        (blocked.or(waiting), passed_over)
    }

    /// New pods get a raise for as long as the running ones show that it is needed.
    fn renew_raises(&mut self, id: &WorkloadId) -> Option<()> {
        let workload = self.cluster.workloads.get(id)?;
        let needed = workload.raises_to_renew(self.cluster.live_pods(id), self.now);
        self.cluster.workloads.get_mut(id)?.record.raises.extend(needed);
        Some(())
    }

    fn survey(&self, workload: &Workload) -> Survey {
        let mut survey = Survey::default();
        for (pod, node) in self.cluster.live_pods(&workload.id) {
            survey.add(workload, pod, node);
        }
        survey
    }

    fn count_pods(&self, workload: &Workload) -> PodCounts {
        let trial = workload.record.trial.as_ref().map(|trial| trial.change.id);
        let mut counts = PodCounts::default();
        for (pod, node) in self.cluster.live_pods(&workload.id) {
            let resized = pod
                .containers
                .iter()
                .any(|container| container.facts.spec != container.record.original);
            counts.running += 1;
            counts.resized += u32::from(resized);
            counts.on_trial += u32::from(trial.is_some_and(|trial| pod.has_change(trial)));
            counts.unguarded += u32::from(!node.is_watched(self.now));
            counts.crash_looping +=
                u32::from(pod.containers.iter().any(|it| it.keeps_exiting(workload, self.now)));
        }
        counts
    }

    fn publish(&mut self, status: WorkloadStatus) {
        let now = self.now;
        let Some(workload) = self.cluster.workloads.get_mut(&status.id) else { return };
        let checkpoint_due = now >= workload.checkpoint_due;
        if checkpoint_due {
            workload.schedule_checkpoint(now);
        }
        let saving = checkpoint_due && workload.profiles.has_unsaved();
        let look_again = next_review(workload, &status, saving, now);
        let alarm = Alarm::Workload(status.id.clone());

        if saving
            || workload.published.as_ref().is_none_or(|published| status.is_news_after(published))
        {
            workload.published = Some(status.clone());
            let status = if saving { with_checkpoints(workload, status, now) } else { status };
            self.effects.push(Effect::Publish(Box::new(status)));
        }
        if let Some(at) = look_again {
            self.cluster.timers.set(alarm, at);
        }
    }

    /// Publishes whatever would be lost if the workload were forgotten now.
    pub(super) fn checkpoint(&mut self, id: &WorkloadId) {
        let Some(workload) = self.cluster.workloads.get_mut(id) else { return };
        let Some(published) = workload.published.clone() else { return };
        if workload.profiles.has_unsaved() || published.record != workload.record {
            let status = WorkloadStatus { record: workload.record.clone(), ..published };
            self.effects
                .push(Effect::Publish(Box::new(with_checkpoints(workload, status, self.now))));
        }
    }

    pub(super) fn checkpoint_all(&mut self) {
        for id in self.managed(|_| true) {
            self.checkpoint(&id);
        }
    }

    pub(super) fn import(&mut self, id: &WorkloadId, slot: &Slot, imported: &Profile) {
        let Some(workload) = self.cluster.workloads.get(id) else { return };
        let survey = self.survey(workload);
        let classes =
            survey.slots().filter(|used| slot.class.is_none() && used.container == slot.container);
        let mut slots: Vec<_> = classes.cloned().collect();
        if slots.is_empty() {
            slots.push(slot.clone());
        }
        for slot in slots {
            if let Some(profile) =
                self.cluster.workloads.get_mut(id).and_then(|workload| workload.profiles.edit(slot))
            {
                profile.absorb(imported.clone());
            }
        }
        self.review_spaced(id.clone(), SETTLE);
    }
}

fn with_checkpoints(
    workload: &mut Workload,
    status: WorkloadStatus,
    now: Timestamp,
) -> WorkloadStatus {
    let expired = workload.profiles.expire(now);
    WorkloadStatus { checkpoints: workload.profiles.take_checkpoints(), expired, ..status }
}

fn next_review(
    workload: &Workload,
    status: &WorkloadStatus,
    saving: bool,
    now: Timestamp,
) -> Option<Timestamp> {
    let checkpoint =
        (workload.profiles.has_unsaved() && !saving).then_some(workload.checkpoint_due);
    let progress = match status.activity {
        Activity::Waiting(Hold::Cooldown { until }) => Some(until),
        Activity::Waiting(_) | Activity::RollingOut => {
            Some(now + WAITING_POLL.min(workload.observation().max(SETTLE)))
        }
        _ => None,
    };
    checkpoint.into_iter().chain(progress).min()
}

fn least<'a>(holds: impl Iterator<Item = (&'a PodUid, &'a Hold)>) -> Option<Hold> {
    holds.map(|(_, hold)| hold).min().cloned()
}

/// A pod counts once for a reason, however many of its containers and resources that holds.
fn tally<'a>(holds: impl Iterator<Item = (&'a PodUid, &'a Hold)>) -> Vec<HeldPods> {
    let (mut by_reason, mut counted) = (BTreeMap::new(), BTreeSet::new());
    for (_, hold) in holds.filter(|&(uid, hold)| counted.insert((uid, hold.reason()))) {
        by_reason
            .entry(hold.reason())
            .or_insert_with(|| HeldPods { hold: hold.clone(), count: 0 })
            .count += 1;
    }
    by_reason.into_values().collect()
}
