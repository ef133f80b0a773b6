//! Reconciles one pod: takes in its reports, gathers the wishes for it, and resizes it.

use std::time::Duration;

use headroom_model::{Bytes, Event, Millicores, PodUid, Summary};

use super::{DEBOUNCE, Reconciler, Timer, timers};
use crate::{
    autoscale, boost, guard,
    outcome::WriteOutcome,
    plan::PodContext,
    resize::{self, AfterWrite},
    rollout,
    state::{Blame, KernelView, ManagedPod, Received, Sizable, Wish},
};

impl Reconciler<'_> {
    pub(super) fn reconcile(&mut self, uid: &PodUid) {
        let managed = self.cluster.synced.then(|| self.cluster.managed_pod(uid)).flatten();
        if let Some(ManagedPod { pod, workload, .. }) = managed {
            pod.verify_record(workload);
        }
        self.update_ledger(uid);
        if self.cluster.synced {
            self.update_boosts(uid);
            self.place_reports(uid);
        }
        if self.cluster.decides() {
            self.answer_missed_kills(uid);
            self.check_health(uid);
            self.resize(uid);
            self.permit_brakes(uid);
            self.queue_for_a_permit(uid);
        }
        self.cluster.share_records(uid);
        self.forget_deleted_pod(uid);
    }

    /// Moves a pod towards the size that is wanted for it.
    pub(super) fn resize(&mut self, uid: &PodUid) -> Option<()> {
        let (pod, now) = (self.context(uid)?.pod, self.now);
        let before = (pod.resize.is_idle(), pod.holds.clone());
        let was_writing = pod.resize.write.is_some();

        while resize::confirm(self.cluster.managed_pod(uid)?, now, &mut self.effects) {
            self.nudge::<Bytes>(uid);
            self.nudge::<Millicores>(uid);
            self.wish_for_each(uid, autoscale::wish::<Millicores>);
            self.wish_for_each(uid, autoscale::wish::<Bytes>);

            let decision = resize::decide(&self.context(uid)?);
            let pod = self.cluster.pods.get_mut(uid)?;
            if decision.lacks_room_on_the_node() {
                self.cluster.nodes.get_mut(&pod.facts.node)?.waiting.insert(uid.clone());
            }
            if resize::write(pod, decision, now, &mut self.effects) == AfterWrite::Wait {
                break;
            }
        }

        let PodContext { pod, workload, .. } = self.context(uid)?;
        let has_moved = (pod.resize.is_idle(), &pod.holds) != (before.0, &before.1);
        if let Some(at) = timers::next_for_pod(pod, workload, now) {
            self.timers.set(Timer::Pod(uid.clone()), at);
        }
        self.note_holds(uid);
        self.update_ledger(uid);
        if !was_writing {
            self.cluster.charge_write(uid, now);
        }
        if has_moved {
            self.review_owner(uid, Duration::ZERO);
        }
        Some(())
    }

    pub(super) fn on_written(&mut self, uid: &PodUid, outcome: WriteOutcome) {
        self.cluster.settle_write(uid, &outcome, self.now);
        let write = self.cluster.pods.get_mut(uid).and_then(|pod| pod.resize.write.take());
        if let Some((write, managed)) = write.zip(self.cluster.managed_pod(uid)) {
            let ManagedPod { pod, workload, .. } = managed;
            resize::conclude(pod, workload, (*write, &outcome), self.now, &mut self.effects);
        }
        match outcome {
            WriteOutcome::Done(facts) | WriteOutcome::Conflict(facts) => self.set_pod(*facts),
            WriteOutcome::Gone => self.remove_pod(uid),
            WriteOutcome::Rejected(_) | WriteOutcome::Unavailable(_) => {}
        }
        self.pods.push_back(uid.clone());
        self.review_owner(uid, Duration::ZERO);
    }

    /// Answers an event about the container at `index`: first with a revert, then with a raise.
    pub(super) fn answer(
        &mut self,
        uid: &PodUid,
        index: usize,
        event: &Received<Event>,
    ) -> Option<()> {
        let managed = self.cluster.synced.then(|| self.cluster.managed_pod(uid))??;
        let index = managed.pod.short_of(index, event.report.evidence);
        let has_a_remedy = guard::observe_event(managed, index, event, self.now);
        self.record(uid, index, event);
        if self.cluster.is_standby {
            return None;
        }
        if has_a_remedy {
            let (evidence, at) = (event.report.evidence, event.happened());
            if let Some(blame) = guard::blame_for_harm(&self.context(uid)?, index, evidence, at) {
                self.revert(uid, blame);
            }
        }
        self.wish(uid, index, guard::raise(&self.context(uid)?, index, event)?)
    }

    /// Answers again all the harm that is going on in the pod.
    pub(super) fn answer_episodes(&mut self, uid: &PodUid) {
        let Some(PodContext { pod, node, .. }) = self.context(uid) else { return };
        let episodes = node.kernel(uid).into_iter().flat_map(KernelView::episodes);
        let placed =
            episodes.filter_map(|episode| Some((pod.subject_of(episode)?, episode.clone())));
        for (index, episode) in placed.collect::<Vec<_>>() {
            self.answer(uid, index, &episode);
        }
    }

    /// Takes the pod's planned change back from every pod that has it.
    pub(super) fn revert(&mut self, harmed: &PodUid, blame: Blame) {
        if let Some(others) = rollout::revert(self.cluster, harmed, blame, self.now) {
            self.pods.push_front(harmed.clone());
            self.pods.extend(others);
            self.review_owner(harmed, Duration::ZERO);
        }
    }

    pub(super) fn update_ledger(&mut self, uid: &PodUid) {
        self.pods.extend(self.cluster.update_ledger(uid, self.now));
    }

    fn wish(&mut self, uid: &PodUid, index: usize, wish: Wish) -> Option<()> {
        if let Wish::Declined(size, cause, outcome) = &wish {
            self.note_refusal((uid, index), (*size, *cause), outcome.clone());
        }
        self.effects.extend(wish.record(self.cluster.managed_pod(uid)?, index, self.now));
        Some(())
    }

    fn wish_for_each(
        &mut self,
        uid: &PodUid,
        mut ask: impl FnMut(&PodContext<'_>, usize) -> Option<Wish>,
    ) {
        let Some(context) = self.context(uid) else { return };
        let all = 0..context.pod.containers.len();
        let wishes = all.filter_map(|index| Some((index, ask(&context, index)?)));
        for (index, wish) in wishes.collect::<Vec<_>>() {
            self.wish(uid, index, wish);
        }
    }

    fn nudge<A: Sizable>(&mut self, uid: &PodUid) -> Option<()> {
        let (hold, wish) = guard::nudge::<A>(&self.context(uid)?)?;
        self.cluster.pods.get_mut(uid)?.holds.push(hold);
        wish.and_then(|(index, wish)| self.wish(uid, index, wish))
    }

    fn update_boosts(&mut self, uid: &PodUid) {
        let mut has_ended = false;
        self.wish_for_each(uid, |context, index| {
            boost::wish(context, index).inspect(|wish| has_ended |= matches!(wish, Wish::EndBoost))
        });
        // Throttling is not answered during a boost.
        if has_ended {
            self.answer_episodes(uid);
        }
    }

    /// Acts on the kills and summaries whose container the pod's status now names.
    fn place_reports(&mut self, uid: &PodUid) -> Option<()> {
        let pod = self.cluster.pods.get(uid)?;
        let kernel = self.cluster.nodes.get_mut(&pod.facts.node)?.kernel_mut(uid)?;
        let (kills, summaries) = (kernel.take_kills(pod), kernel.take_summaries(pod));
        // While the status names every container that runs, it will never name the others.
        let is_running = |id| kernel.limits(id).is_some();
        if pod.lasting().all(|container| container.facts.id.as_ref().is_some_and(is_running)) {
            kernel.drop_summaries();
        }

        for (index, kill) in kills {
            self.cluster.pods.get_mut(uid)?.containers[index].note_reported_kill();
            self.answer_kill(uid, index, &kill);
        }
        for (index, summary) in summaries {
            let spacing = self.context(uid)?.workload.settings.summary_interval();
            self.answer_summary(uid, index, &summary);
            if let Some((shared, sum)) = self.cluster.pods.get_mut(uid)?.add_up(index, &summary) {
                self.answer_summary(uid, shared, &sum);
            }
            self.review_owner(uid, spacing);
        }
        Some(())
    }

    fn answer_missed_kills(&mut self, uid: &PodUid) -> Option<()> {
        for index in 0..self.cluster.pods.get(uid)?.containers.len() {
            let ManagedPod { pod, node, .. } = self.cluster.managed_pod(uid)?;
            if let Some(kill) = guard::take_missed_kill(pod, index, node, self.now) {
                self.answer_kill(uid, index, &kill);
            }
        }
        Some(())
    }

    fn answer_kill(&mut self, uid: &PodUid, index: usize, kill: &Received<Event>) {
        if let Some(managed) = self.cluster.managed_pod(uid) {
            let index = managed.pod.short_of(index, kill.report.evidence);
            guard::observe_kill(managed, index, kill, self.now);
            self.answer(uid, index, kill);
            self.review_owner(uid, DEBOUNCE);
        }
    }

    fn answer_summary(
        &mut self,
        uid: &PodUid,
        index: usize,
        summary: &Received<Summary>,
    ) -> Option<()> {
        let now = self.now;
        let harm = guard::observe_usage(self.cluster.managed_pod(uid)?, index, summary, now)?;
        let may_reduce = self.context(uid)?.constraints().reduction.is_none();
        let wish = guard::step_back(self.cluster.managed_pod(uid)?, index, may_reduce, now);
        // A standby has asked only so that its periods of calm end when the leader's do.
        if self.cluster.is_standby {
            return None;
        }
        if let Some(wish) = wish {
            self.wish(uid, index, wish);
        }

        let context = self.context(uid)?;
        let blame = |&evidence| guard::blame_for_harm(&context, index, evidence, harm.since);
        if let Some(blame) = harm.evidence.iter().find_map(blame) {
            self.revert(uid, blame);
        } else if !harm.is_starting {
            for evidence in harm.evidence {
                let wish = guard::raise_again(&self.context(uid)?, index, evidence, harm.since);
                if let Some(wish) = wish {
                    self.wish(uid, index, wish);
                }
            }
        }
        Some(())
    }

    /// Reverts for a failed start, for restarts and for unreadiness.
    fn check_health(&mut self, uid: &PodUid) -> Option<()> {
        if let Some(failure) = guard::failed_start(&self.context(uid)?) {
            self.pods.extend(rollout::undo_cuts(self.cluster, uid, failure, self.now)?);
            self.review_owner(uid, Duration::ZERO);
        }
        self.revert(uid, guard::blame_for_health(&self.context(uid)?)?);
        Some(())
    }
}
