//! Reviews one workload: asks for advice, moves its rollout on, and publishes a changed status.

use std::{collections::BTreeSet, time::Duration};

use headroom_model::{PodUid, Size, SmallMap, Timestamp};

use super::{
    DEBOUNCE, Reconciler, Timer, admission::note_node_room, forecast::forecast, status::status,
};
use crate::{
    autoscale,
    facts::{GuardrailResult, WorkloadId},
    outcome::{Activity, Advice, Effect, Hold, WorkloadStatus},
    plan::{Constraints, RESIZES_ALL_ROLES},
    profile::Profile,
    record::{ChangeId, Revert, Slot},
    rollout::{self, Progress, Rollout},
    settings::Mode,
    state::{Cluster, ManagedPod, PodSizes, Workload},
};

/// How often a waiting workload is reviewed even when no usage arrives.
const WAITING_POLL: Duration = Duration::from_mins(1);

impl Reconciler<'_> {
    pub(super) fn review(&mut self, id: &WorkloadId) -> Option<()> {
        let now = self.now;
        let workload = self.cluster.workloads.get_mut(id)?;
        workload.reviewed_at = now;
        workload.expire(now);
        workload.compare_ordinals(now);
        autoscale::review(self.cluster, id, now);

        let workload = self.cluster.workloads.get(id)?;
        let (mut advice, collecting) = match workload.settings.mode {
            Mode::Observe | Mode::Restore => (SmallMap::default(), None),
            _ => workload.advise(&PodSizes::of(workload, self.cluster.live_pods(id)), now),
        };
        let mut progress = Progress::default();
        if workload.plans_changes() {
            let next = workload.sizes_after(&advice, |recommendation| recommendation.next);
            progress = self.roll_out(id, &next);
        }
        self.size_new_pods(id, &advice);
        // Pods that the rollout just moved have asked for this very review.
        self.workloads.remove(id);
        // New pods get a raise for as long as the running ones show that it is needed.
        let raises =
            self.cluster.workloads.get(id)?.raises_to_renew(self.cluster.live_pods(id), now);
        self.cluster.workloads.get_mut(id)?.record.raises.extend(raises);
        note_node_room(self.cluster, id);
        self.edit_soon(id);

        let workload = self.cluster.workloads.get(id)?;
        forecast(self.cluster, workload, &mut advice, now);
        self.publish(status(self.cluster, workload, (advice, collecting), progress, now));
        Some(())
    }

    /// Accepts the sizes that no running pod can try.
    fn size_new_pods(&mut self, id: &WorkloadId, advice: &SmallMap<Slot, Advice>) -> Option<()> {
        let workload = self.cluster.workloads.get(id)?;
        let may_reduce =
            Constraints::on_workload(self.cluster, workload, self.now).reduction.is_none();
        let has_no_trials = is_sized_between_runs(self.cluster, workload);
        let workload = self.cluster.workloads.get_mut(id).filter(|_| may_reduce)?;
        if has_no_trials {
            workload.step_between_runs(advice, self.now);
        }
        workload.accept_for_new_pods(advice, self.now);
        Some(())
    }

    fn roll_out(&mut self, id: &WorkloadId, next: &SmallMap<Slot, Size>) -> Progress {
        let mut rollout = Rollout::begin(self.cluster, id, next.clone(), self.now);
        while let Some(uid) = rollout.next_pod(self.cluster, &mut self.effects) {
            self.resize(&uid);
        }
        let mut progress = rollout.progress;
        match rollout::evict(self.cluster, id, next, &progress.passed_over, self.now) {
            Ok(pod) => self.effects.extend(pod.map(Effect::Evict)),
            Err(hold) => progress.waiting = Some(hold),
        }
        progress
    }

    pub(super) fn on_evicted(&mut self, uid: &PodUid, result: Result<(), String>) {
        let Some(ManagedPod { pod, workload, .. }) = self.cluster.managed_pod(uid) else { return };
        let Some(eviction) = &mut workload.eviction else { return };
        self.effects.extend(rollout::note_eviction(pod, eviction, result));
        self.review_owner(uid, Duration::ZERO);
    }

    pub(super) fn on_guardrails(
        &mut self,
        id: &WorkloadId,
        change: ChangeId,
        results: Vec<GuardrailResult>,
    ) {
        let breach = rollout::note_guardrails(self.cluster, id, (change, results), self.now);
        if let Some((uid, blame)) = breach {
            self.revert(&uid, blame);
        }
        self.workloads.insert(id.clone());
    }

    pub(super) fn promote(&mut self, id: &WorkloadId, change: ChangeId) {
        let workload = self.cluster.workloads.get_mut(id);
        if workload.is_some_and(|workload| rollout::promote(workload, change)) {
            self.workloads.insert(id.clone());
        }
    }

    pub(super) fn ask_to_revert(&mut self, id: &WorkloadId, revert: Revert) {
        if let Some(workload) = self.cluster.workloads.get_mut(id) {
            workload.revert = Some(revert);
            self.workloads.insert(id.clone());
        }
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
        let timer = Timer::Workload(status.id.clone());

        if saving || workload.published.as_ref().is_none_or(|old| status.is_news_after(old)) {
            workload.published = Some(Box::new(status.clone()));
            let status = if saving { with_checkpoints(workload, status, now) } else { status };
            self.effects.push(Effect::Publish(Box::new(status)));
        }
        if let Some(at) = look_again {
            self.timers.set(timer, at);
        }
    }

    /// Publishes whatever would be lost if the workload were forgotten now.
    pub(super) fn checkpoint(&mut self, id: &WorkloadId) {
        // A new leader may have history for a workload that it has yet to review.
        let workload = self.cluster.workloads.get(id).filter(|_| self.cluster.decides());
        if workload.is_some_and(|it| it.published.is_none() && it.has_unsaved()) {
            self.review(id);
        }
        let Some(workload) = self.cluster.workloads.get_mut(id) else { return };
        let published = workload.published.as_deref().filter(|_| workload.has_unsaved());
        if let Some(published) = published.cloned() {
            let status = WorkloadStatus {
                record: workload.record.clone(),
                has_new_record: workload.has_new_record(),
                recordings: workload.recordings.clone(),
                ..published
            };
            workload.published = Some(Box::new(status.clone()));
            self.effects
                .push(Effect::Publish(Box::new(with_checkpoints(workload, status, self.now))));
        }
    }

    pub(super) fn import(&mut self, id: &WorkloadId, slot: &Slot, imported: &Profile) {
        let Some(workload) = self.cluster.workloads.get(id) else { return };
        let pod_sizes = PodSizes::of(workload, self.cluster.live_pods(id));
        let is_meant = |used: &Slot| Slot::all(used.container.clone()) == *slot;
        let mut slots: BTreeSet<_> = pod_sizes.slots().map(Slot::shared).filter(is_meant).collect();
        if slots.is_empty() {
            slots.insert(slot.clone());
        }
        let Some(workload) = self.cluster.workloads.get_mut(id) else { return };
        for slot in slots {
            if let Some(profile) = workload.profiles.edit(slot) {
                profile.absorb(imported.clone());
            }
        }
        self.review_spaced(id.clone(), DEBOUNCE);
    }
}

/// Whether none of the workload's running pods can try a planned change.
pub(super) fn is_sized_between_runs(cluster: &Cluster, workload: &Workload) -> bool {
    workload.id.kind.is_batch()
        || workload.facts.has_pod_level_resources()
            && cluster.facts.minor_version < RESIZES_ALL_ROLES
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
            Some(now + WAITING_POLL.min(workload.observation_period().max(DEBOUNCE)))
        }
        _ => None,
    };
    checkpoint.into_iter().chain(progress).min()
}
