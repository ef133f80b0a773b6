//! Stands by while another replica leads, and takes over from it.
//!
//! A standby hears the same facts and reports as the leader, and so has the same history. It takes
//! all decisions from what the leader stores, and its steps have no effects.

use std::time::Duration;

use headroom_model::{PodUid, Timestamp};

use super::{Reconciler, Timer};
use crate::{
    outcome::WriteOutcome,
    state::{Agent, Pod, SAME_KILL, UnmatchedKill},
};

/// How long before its end a leader may have missed a kill, or failed to store its answer.
const UNANSWERED_FOR: Duration = Duration::from_hours(1);
/// How far a watch may be behind the last leader's writes. A silent one is replaced after 20 s.
const WATCH_LAG: Duration = Duration::from_mins(1);

impl Reconciler<'_> {
    pub(super) fn stand_by(&mut self) {
        self.cluster.is_standby = true;
        self.cluster.permits = <_>::default();
        *self.unshown_edits = <_>::default();
        let unanswered = WriteOutcome::Unavailable("the term has ended".into());
        for uid in self.pods_where(|_| true) {
            self.cluster.settle_write(&uid, &unanswered, self.now);
            self.cluster.pods.get_mut(&uid).into_iter().for_each(|pod| pod.follow_leader(self.now));
            self.pods.push_back(uid);
        }
        self.cluster.workloads.values_mut().for_each(|workload| workload.published = None);
    }

    /// Answers at once the harm that the last leader may have left. All else follows in turn.
    pub(super) fn take_over(&mut self, vacant_for: Duration) {
        let now = self.now;
        (self.cluster.is_standby, self.cluster.inherits_until) = (false, now + WATCH_LAG);
        let all = self.cluster.managed(|_| true);
        for id in &all {
            self.resume(id);
        }
        let from = now - vacant_for - UNANSWERED_FOR;
        let is_urgent = |pod: &Pod| {
            let kernel =
                self.cluster.nodes.get(&pod.facts.node).and_then(|it| it.kernel(pod.uid()));
            kernel.is_some_and(|kernel| !kernel.episodes().is_empty())
                || !pod.resize.is_idle()
                || pod.containers.iter().any(|container| {
                    container.has_open_kill() || container.facts.spec.is_below(container.steady())
                })
        };
        for uid in self.pods_where(is_urgent) {
            self.answer_kills_since(&uid, from);
            self.answer_episodes(&uid);
            self.pods.push_back(uid);
        }
        for (name, _) in self.cluster.nodes.iter().filter(|(_, node)| node.agent != Agent::Absent) {
            self.timers.set(Timer::Directives(name.clone()), now);
        }
        for id in self.cluster.tunable_hpas.keys() {
            self.timers.set(Timer::Edits(id.clone()), now);
        }
        self.reconsider_in_turn(all);
    }

    fn answer_kills_since(&mut self, uid: &PodUid, from: Timestamp) -> Option<()> {
        self.cluster.managed_pod(uid).into_iter().for_each(|it| it.pod.verify_record(it.workload));
        for index in 0..self.cluster.pods.get(uid)?.containers.len() {
            let container = &mut self.cluster.pods.get_mut(uid)?.containers[index];
            // The status may show a raise before it shows the kill that the raise answered.
            let answered_until = container.resized_at + SAME_KILL;
            let is_raised = container.record.raise.memory.limit.is_some();
            container.take_unmatched_kill_if(|kill| {
                let UnmatchedKill::Status { seen, .. } = kill else { return false };
                seen < from || (is_raised && seen < answered_until)
            });
            if let Some(kill) = container.take_unanswered_kill().filter(|it| it.arrived >= from) {
                self.answer(uid, index, &kill);
                self.review_owner(uid, Duration::ZERO);
            }
        }
        Some(())
    }

    /// Lists pods in order, so that the same inputs always give the same effects.
    fn pods_where(&self, test: impl Fn(&Pod) -> bool) -> Vec<PodUid> {
        let chosen = self.cluster.pods.values().filter(|pod| test(pod));
        let mut uids: Vec<_> = chosen.map(|pod| pod.uid().clone()).collect();
        uids.sort_unstable();
        uids
    }
}
