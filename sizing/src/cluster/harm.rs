//! Takes each kill, episode and summary to the container that it is about.

use headroom_model::{Event, Evidence, OomScope, PodUid, Summary};

use super::{Scene, Step, inventory::SETTLE};
use crate::{
    facts::WorkloadId,
    guard::{Blame, LONGEST_STARTUP, Levels, Witness},
    node::{Dated, KernelView},
    notice::Cause,
    profile::Stage,
    record::{ChangeId, Symptom},
};

impl Step<'_> {
    /// Acts on the kills and summaries that the pod's status can now place.
    pub(super) fn claim_reports(&mut self, uid: &PodUid) {
        let Some(pod) = self.cluster.pods.get(uid) else { return };
        let node = self.cluster.nodes.get_mut(&pod.facts.node);
        let Some(kernel) = node.and_then(|node| node.kernel_mut(uid)) else { return };
        let kills = kernel.claim_kills(|kill| pod.subject_of(kill));
        let summaries = kernel.claim_summaries(|summary| {
            pod.containers.iter().position(|container| container.ran_as(&summary.report.container))
        });
        // While the status names every container that runs, it will never name the others.
        let is_running = |id| kernel.limits(id).is_some();
        if pod.containers.iter().all(|it| it.facts.id.as_ref().is_some_and(is_running)) {
            kernel.drop_summaries();
        }

        for (index, kill) in kills {
            let Some(pod) = self.cluster.pods.get_mut(uid) else { return };
            pod.containers[index].note_reported_kill();
            self.answer_kill(uid, index, &kill);
        }
        for (index, summary) in summaries {
            let Some(mut scene) = self.scene(uid) else { return };
            let spacing = scene.workload.settings.summary_interval();
            if let Some(blame) = scene.absorb(index, &summary) {
                self.revert(uid, blame);
            }
            self.review_owner(uid, spacing);
        }
    }

    pub(super) fn answer_missed_kills(&mut self, uid: &PodUid) {
        let containers = self.cluster.pods.get(uid).into_iter().flat_map(|pod| &pod.containers);
        let open = containers
            .enumerate()
            .filter(|(_, it)| it.witness.and_then(Witness::deadline).is_some());
        for index in open.map(|(index, _)| index).collect::<Vec<_>>() {
            if let Some(kill) = self.scene(uid).and_then(|mut scene| scene.take_missed_kill(index))
            {
                self.answer_kill(uid, index, &kill);
            }
        }
    }

    fn answer_kill(&mut self, uid: &PodUid, index: usize, kill: &Dated<Event>) {
        self.scene(uid).iter_mut().for_each(|scene| scene.remember_kill(index, kill));
        self.answer(uid, index, kill);
        self.review_owner(uid, SETTLE);
    }

    /// The workload's record keeps the deadline of a storm that its revert is part of.
    fn count_revert(&mut self, id: &WorkloadId) {
        let until = self.cluster.breaker.note_revert(id, self.now);
        if let Some(workload) = self.cluster.workloads.get_mut(id) {
            workload.record.storm_until = until.or(workload.record.storm_until);
        }
    }

    pub(super) fn answer_episodes(&mut self, uid: &PodUid) {
        let Some(Scene { pod, node, .. }) = self.scene(uid) else { return };
        let episodes = node.kernel(uid).into_iter().flat_map(KernelView::episodes);
        let placed: Vec<_> = episodes
            .filter_map(|episode| Some((pod.subject_of(episode)?, episode.clone())))
            .collect();
        for (index, episode) in placed {
            self.answer(uid, index, &episode);
        }
    }

    pub(super) fn answer(&mut self, uid: &PodUid, index: usize, event: &Dated<Event>) {
        let synced = self.cluster.synced;
        let Some(mut scene) = self.scene(uid).filter(|_| synced) else { return };
        let evidence = event.report.evidence;
        scene.judge_cache_raise(index, event);
        if scene.is_futile(index, evidence) {
            return scene.grow(index, event);
        }
        let container = &mut scene.pod.containers[index];
        container.calm.disturb(evidence.harm().resource());
        container.levels.note(evidence, event.happened());

        if let Some(blame) = scene.blame(index, evidence, event.happened()) {
            self.revert(uid, blame);
        }
        self.scene(uid).iter_mut().for_each(|scene| scene.grow(index, event));
    }

    /// Takes a change back from the pod that it harmed, then from every other that has it.
    pub(super) fn revert(&mut self, harmed: &PodUid, blame: Blame) {
        let now = self.now;
        let Some(Scene { pod, node, workload, .. }) = self.scene(harmed) else { return };
        let Some((change, _)) = pod.change else { return };
        for (index, container) in pod.containers.iter().enumerate() {
            if blame.evidence.is_none_or(|(subject, _)| subject == index) {
                let resource = blame.evidence.map(|(_, evidence)| evidence.harm().resource());
                workload.set_floor(
                    workload.slot(&container.facts.name, node),
                    &container.record,
                    resource,
                    now,
                );
            }
        }
        workload.fail(change, now);
        pod.roll_back(
            Cause::Revert(blame.symptom, blame.evidence.map(|(_, evidence)| evidence)),
            blame.since,
        );

        let id = workload.id.clone();
        self.count_revert(&id);
        self.pods.push_front(harmed.clone());
        for uid in self.member_list(&id) {
            if let Some(pod) = self.cluster.pods.get_mut(&uid).filter(|pod| pod.has_change(change))
            {
                pod.roll_back(Cause::Revert(blame.symptom, None), blame.since);
                self.pods.push_back(uid);
            }
        }
        self.workloads.insert(id);
    }

    /// Gives every pod of a workload at least the user's size, however many cuts that undoes.
    pub(super) fn undo_cuts(&mut self, failed: &PodUid, index: usize, symptom: Symptom) {
        let now = self.now;
        let Some(Scene { pod, node, workload, .. }) = self.scene(failed) else { return };
        let container = &pod.containers[index];
        if container.has_cut_limit()
            && let Some(profile) =
                workload.profiles.edit(workload.slot(&container.facts.name, node))
        {
            profile.failed_start = Some(now);
        }
        let accepted = workload.record.accepted.take();
        workload.fail(pod.change.map_or(ChangeId(now), |(change, _)| change), now);
        workload.accept_uncut(accepted, now);

        let id = workload.id.clone();
        self.count_revert(&id);
        for uid in [failed.clone()].into_iter().chain(self.member_list(&id)) {
            let Some(Scene { pod, node, workload, .. }) = self.scene(&uid) else { continue };
            for container in pod.containers.iter_mut().filter(|it| !it.record.pinned) {
                let record = &mut container.record;
                record.last_good = record.baseline.at_least(record.original);
                workload.keep_at_least(
                    workload.slot(&container.facts.name, node),
                    record.original,
                    now,
                );
            }
            pod.roll_back(Cause::FailedStart(symptom), now);
            self.pods.push_back(uid);
        }
        self.workloads.insert(id);
    }
}

impl Scene<'_> {
    /// The limit that a container died at is the least that it wanted.
    fn remember_kill(&mut self, index: usize, kill: &Dated<Event>) {
        let container = &mut self.pod.containers[index];
        container.killed_at = container.killed_at.max(Some(kill.happened()));
        let facts = &container.facts;
        let limits = kill.report.limits;
        let limit = if limits.container.memory.is_some() {
            limits.tightest()
        } else {
            facts.spec.memory.limit
        };
        let nodewide =
            matches!(kill.report.evidence, Evidence::OomKill { scope: OomScope::Node, .. });
        let slot = self.workload.slot(&facts.name, self.node);
        if let Some(limit) = limit.filter(|_| !nodewide) {
            self.workload.learn(slot, self.now, |it| it.record_oom(limit, kill.happened()));
        }
    }

    /// Adds usage to the history, and to the watch on the container.
    fn absorb(&mut self, index: usize, summary: &Dated<Summary>) -> Option<Blame> {
        let Summary { container: id, age, usage, pod: uid } = &summary.report;
        let end = summary.arrived - *age;
        let stage = self.stage(index, summary);
        if self.workload.settings.container(&self.pod.containers[index].facts.name).excluded {
            return None;
        }
        let mut usage = usage.clone();
        if let Some(split) = usage.memory.as_mut().and_then(|memory| memory.split.as_mut()) {
            self.weigh_cache(index, split, usage.span);
        }
        let (container, usage) = (&mut self.pod.containers[index], &usage);
        let slot = self.workload.slot(&container.facts.name, self.node);
        self.workload.learn(slot, self.now, |profile| profile.record(usage, end, stage));
        if container.facts.id.as_ref() != Some(id) {
            return None;
        }

        if container.needs_its_raise(usage) {
            container.needed_raise_at = Some(end);
        }
        container.memory_in_use =
            usage.memory.and_then(|memory| memory.current).map(|in_use| (in_use, end));
        container
            .calm
            .observe(usage, &self.workload.settings.container(&container.facts.name).tuning);
        let (planned, thresholds) = (container.record.baseline, self.workload.settings.thresholds);
        container.calm.contention.observe(
            usage,
            stage,
            planned.cpu.request,
            thresholds.cpu_pressure,
        );
        let mut ongoing = Vec::new();
        for episode in self.node.kernel(uid).into_iter().flat_map(KernelView::episodes) {
            let evidence = episode.report.evidence;
            if episode.report.container.as_ref().is_none_or(|subject| subject == id)
                && !self.workload.is_futile(container, self.node, evidence, self.now)
            {
                container.calm.disturb(evidence.harm().resource());
                ongoing.extend(Levels::sustained(evidence, usage, thresholds));
            }
        }
        for &evidence in &ongoing {
            container.levels.note(evidence, end);
        }
        let measured = usage.cpu.is_some() && usage.memory.is_some();
        if let Some(probation) =
            self.pod.probation.as_mut().filter(|_| measured && self.pod.flight.is_idle())
        {
            probation.observe(index, usage.span, end);
        }
        self.step_back(index);
        let began = end - usage.span;
        let blame = ongoing.iter().find_map(|&evidence| self.blame(index, evidence, began));
        // A starting container takes all the CPU that it can get, whatever its size.
        if blame.is_none() && stage != Stage::Startup {
            for evidence in ongoing {
                self.grow_further(index, evidence, began);
            }
        }
        blame
    }

    /// Start-up lasts until one summary interval after the pod turned Ready.
    fn stage(&self, index: usize, summary: &Dated<Summary>) -> Stage {
        if self.workload.id.kind.is_batch() {
            return Stage::Run;
        }
        let container = &self.pod.containers[index];
        let began = summary.arrived - summary.report.age - summary.report.usage.span;
        let ready =
            container.ready_since.map(|since| since + self.workload.settings.summary_interval());
        let overdue = container
            .facts
            .running_since
            .map(|since| since + LONGEST_STARTUP)
            .max(self.workload.boost_deadline(container));
        if ready.into_iter().chain(overdue).any(|over| began >= over) {
            Stage::Steady
        } else {
            Stage::Startup
        }
    }
}
