//! Containers that cannot start, or cannot stay up.
//!
//! A program may size itself from its limit, and needs most as it starts. So a cut that passed its
//! trial on a running process has yet to show that the next one can come up under it.

use std::time::Duration;

use headroom_model::Timestamp;

use crate::{
    cluster::Scene,
    facts::{Exit, PodPhase},
    pod::{Container, Pod},
    record::Symptom,
    workload::Workload,
};

/// A container that never turns Ready is not starting up for ever.
pub(crate) const LONGEST_STARTUP: Duration = Duration::from_mins(10);
/// A run that ends sooner than this, after another has ended, is part of a loop.
const SHORT_RUN: Duration = Duration::from_hours(1);
/// The API cuts the times in a container's status down to their second.
const SECOND: Duration = Duration::from_secs(1);

impl Scene<'_> {
    /// A container that has less than the user gave it, and has just failed to come up.
    pub(crate) fn failed_start(&self) -> Option<(usize, Symptom)> {
        let settings = &self.workload.settings;
        if !settings.auto_revert || !settings.mode.sizes_pods() || self.pod.deleted.is_some() {
            return None;
        }
        if self.pod.unstarted_deadline().is_some_and(|at| self.now >= at) {
            let is_cut = |it: &Container| it.has_cut_limit() && !it.record.pinned;
            return self
                .pod
                .containers
                .iter()
                .position(is_cut)
                .map(|index| (index, Symptom::NotReady));
        }
        let is_batch = self.workload.id.kind.is_batch();
        self.pod.containers.iter().enumerate().find_map(|(index, container)| {
            let record = &container.record;
            // A Job's pod ends with its container. Any other that has ended was stopped.
            let has_ended_by_itself = is_batch
                && self.pod.facts.phase == PodPhase::Finished
                && container.has_cut_limit()
                && !container.facts.sidecar;
            if record.pinned
                || !record.baseline.is_below(record.original)
                || !(self.pod.is_live() || has_ended_by_itself)
            {
                return None;
            }
            // What is older came before the cut, or was judged at the time.
            let cut_at = self.pod.change.map_or(container.resized_at, |(_, at)| at);
            let is_news = |started: Timestamp, failed: Timestamp| {
                started + SECOND >= cut_at && (failed..failed + LONGEST_STARTUP).contains(&self.now)
            };
            let exited = container.own_exit().is_some_and(|exit| {
                (exit.failed || (container.exited_unready && !is_batch))
                    && exit.ran < LONGEST_STARTUP
                    && is_news(exit.at - exit.ran, exit.at.min(self.now))
            });
            let overdue = !is_batch
                && container.startup_deadline().is_some_and(|at| is_news(at - LONGEST_STARTUP, at));
            let symptom = exited.then_some(Symptom::Restarts);
            Some((index, symptom.or(overdue.then_some(Symptom::NotReady))?))
        })
    }
}

impl Pod {
    /// When a pod that the runtime has not started counts as one that it cannot start.
    pub(crate) fn unstarted_deadline(&self) -> Option<Timestamp> {
        let since = self.facts.unstarted_since.filter(|_| self.facts.phase == PodPhase::Pending)?;
        Some(since + LONGEST_STARTUP)
    }
}

impl Container {
    /// When a run that has not been Ready counts as one that cannot come up.
    pub(crate) fn startup_deadline(&self) -> Option<Timestamp> {
        let started = self.facts.running_since.filter(|_| self.ready_since.is_none())?;
        Some(started + LONGEST_STARTUP)
    }

    pub(crate) fn has_cut_limit(&self) -> bool {
        let (has, given) = (self.record.baseline, self.record.original);
        has.cpu.limit < given.cpu.limit || has.memory.limit < given.memory.limit
    }

    /// It counts until a run has lasted twice as long as the last one.
    pub(crate) fn keeps_exiting(&self, workload: &Workload, now: Timestamp) -> bool {
        let facts = &self.facts;
        let exits = facts.restarts.saturating_add(facts.running_since.is_none().into());
        self.own_exit().is_some_and(|exit| {
            let proof = (exit.ran * 2).max(workload.settings.observation);
            exits >= 2
                && exit.ran < SHORT_RUN
                && (exit.failed || !workload.id.kind.is_batch())
                && facts.running_since.is_none_or(|since| now.since(since) < proof)
        })
    }

    /// The last exit, unless a resize was bound to cause it.
    fn own_exit(&self) -> Option<&Exit> {
        let facts = &self.facts;
        let restarts = facts.may_restart();
        facts.last_exit.as_ref().filter(|exit| !(restarts && exit.at - exit.ran < self.resized_at))
    }
}
