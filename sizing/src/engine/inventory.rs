//! Tracks namespaces, nodes, pods and workloads as they appear, change and go.

use std::{iter::repeat_n, sync::Arc, time::Duration};

use headroom_model::{Directive, Namespace, NodeName, PodUid};

use super::{DEBOUNCE, Reconciler, Timer, timers::BATCH_SIZE};
use crate::{
    facts::{
        ClusterFacts, NamespaceFacts, NodeFacts, PodFacts, PodPhase, StoredRecord, WorkloadFacts,
        WorkloadId,
    },
    guard,
    outcome::Effect,
    record::Stored,
    resize, rollout,
    settings::Settings,
    state::{ManagedPod, Pod, Workload},
};

/// How long a deleted pod's last kills and usage may take to arrive.
const LATE_REPORTS: Duration = Duration::from_mins(2);

impl Reconciler<'_> {
    pub(super) fn start(&mut self) {
        self.cluster.synced = true;
        let bounded = self.cluster.namespaces.iter().filter(|(_, facts)| !facts.quotas.is_empty());
        for name in bounded.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.cluster.count_quotas(&name, self.now);
        }
        let all = self.cluster.managed(|_| true);
        for id in &all {
            self.enlist(id);
        }
        self.reconsider_in_turn(all);
    }

    pub(super) fn set_cluster(&mut self, facts: ClusterFacts) {
        if self.cluster.facts != facts {
            self.cluster.facts = facts;
            self.reconsider_in_turn(self.cluster.managed(|_| true));
        }
    }

    pub(super) fn set_namespace(&mut self, name: &Namespace, facts: Option<NamespaceFacts>) {
        let new = facts.clone().unwrap_or_default();
        let old = match facts {
            Some(facts) => self.cluster.namespaces.insert(name.clone(), facts),
            None => self.cluster.namespaces.remove(name),
        };
        let old = old.unwrap_or_default();
        if old.quotas != new.quotas {
            self.cluster.count_quotas(name, self.now);
        }
        if old != new {
            self.reconsider_in_turn(self.cluster.managed(|id| id.namespace == *name));
        }
    }

    pub(super) fn set_node(&mut self, name: &NodeName, facts: Option<NodeFacts>) {
        let node = self.cluster.nodes.entry(name.clone()).or_default();
        if node.facts != facts {
            let allocatable = facts.as_ref().map(|facts| facts.allocatable).unwrap_or_default();
            let resized =
                std::mem::replace(&mut node.ledger.allocatable, allocatable) != allocatable;
            node.facts = facts;
            for uid in &node.pods {
                // What was infeasible may fit now.
                if resized && let Some(pod) = self.cluster.pods.get_mut(uid) {
                    pod.containers.iter_mut().for_each(|container| container.refusal = None);
                }
                self.pods.push_back(uid.clone());
            }
        }
        self.cluster.drop_node_if_unused(name);
    }

    pub(super) fn set_owner(&mut self, uid: &PodUid, owner: WorkloadId) {
        if let Some(pod) = self.cluster.pods.get(uid) {
            self.set_pod(PodFacts { workload: Some(owner), ..pod.to_facts() });
        }
    }

    pub(super) fn set_pod(&mut self, facts: PodFacts) {
        let uid = facts.id.uid.clone();
        let known = self.cluster.pods.get(&uid);
        if known.is_some_and(|pod| pod.deleted.is_some() || pod.facts.version > facts.version) {
            return;
        }
        let told = self.directive(&uid);
        let old_owner = known.and_then(|pod| pod.facts.workload.clone());
        let moved = old_owner != facts.workload;
        if moved {
            self.leave(old_owner, &uid);
            if let Some(owner) = facts.workload.clone() {
                self.cluster.members.entry(owner).or_default().insert(uid.clone());
            }
        }
        self.cluster.nodes.entry(facts.node.clone()).or_default().pods.insert(uid.clone());

        let (mut renamed, mut reenrolled, mut applied) = (false, false, None);
        let (mut followed, is_standby) = (None, self.cluster.is_standby);
        let may_inherit = self.cluster.facts.catching_up || self.now < self.cluster.inherits_until;
        match self.cluster.pods.get_mut(&uid) {
            Some(pod) if self.cluster.synced => {
                let ids = pod.containers.iter().map(|container| &container.facts.id);
                renamed = !ids.eq(facts.containers.iter().map(|container| &container.id));
                let (inherits, from) =
                    (may_inherit && pod.is_written_by_another(&facts), pod.specs());
                applied = pod.update(facts, self.now);
                if is_standby {
                    pod.follow_leader(self.now);
                    followed = Some(from);
                } else if inherits {
                    reenrolled = pod.inherit_record(self.now);
                }
            }
            // Until the lists are in, another controller may still be writing its record.
            known => {
                let claimed = known.map(|pod| pod.claimed).unwrap_or_default();
                let pod = Pod { claimed, ..Pod::new(facts, self.now) };
                self.cluster.pods.insert(uid.clone(), Box::new(pod));
            }
        }
        self.update_ledger(&uid);

        let (is_new, now) = (moved && self.cluster.decides(), self.now);
        if let Some(from) = followed {
            self.cluster.charge_resize(&uid, &from, now);
        }
        if let Some(ManagedPod { pod, node, workload }) = self.cluster.managed_pod(&uid) {
            if is_new {
                rollout::resume_observation(pod, workload, now);
                rollout::inherit_raises(pod, node, workload, None, now);
                rollout::note_new_pod(workload, pod.facts.record != StoredRecord::Absent);
            }
            if let Some(write) = applied {
                resize::announce(pod, workload, &write, now, &mut self.effects);
            }
            if reenrolled {
                rollout::resume_observation(pod, workload, now);
            }
        }
        if reenrolled && let Some(others) = rollout::resume_revert(self.cluster, &uid, now) {
            self.pods.extend(others);
        }
        if moved || renamed {
            self.answer_episodes(&uid);
        }
        self.direct(&uid, told.as_ref());
        self.pods.push_back(uid.clone());
        self.review_owner(&uid, DEBOUNCE);
    }

    pub(super) fn remove_pod(&mut self, uid: &PodUid) {
        let Some(pod) = self.cluster.pods.get_mut(uid).filter(|pod| pod.deleted.is_none()) else {
            return;
        };
        pod.deleted = Some(self.now);
        pod.facts.phase = PodPhase::Finished;
        let (node, owner) = (pod.facts.node.clone(), pod.facts.workload.clone());
        self.leave(owner, uid);
        self.tell(&node, Directive::Forget(uid.clone()));
        self.pods.push_back(uid.clone());
    }

    /// Forgets a deleted pod once its last reports have had time to arrive.
    pub(super) fn forget_deleted_pod(&mut self, uid: &PodUid) {
        let Some(pod) = self.cluster.pods.get(uid) else { return };
        let Some(due) = pod.deleted.map(|at| at + LATE_REPORTS) else { return };
        if self.now < due {
            return self.timers.set(Timer::Pod(uid.clone()), due);
        }
        let node = pod.facts.node.clone();
        self.cluster.pods.remove(uid);
        let unplaced = self.cluster.nodes.get_mut(&node).map_or(0, |node| node.remove(uid));
        self.effects.extend(repeat_n(Effect::Unplaced(node.clone(), uid.clone()), unplaced));
        self.cluster.drop_node_if_unused(&node);
    }

    fn leave(&mut self, owner: Option<WorkloadId>, uid: &PodUid) {
        let Some(owner) = owner else { return };
        if let Some(members) = self.cluster.members.get_mut(&owner) {
            members.remove(uid);
            if members.is_empty() {
                self.cluster.members.remove(&owner);
            }
        }
        self.review_spaced(owner, DEBOUNCE);
    }

    pub(super) fn manage(
        &mut self,
        id: &WorkloadId,
        facts: WorkloadFacts,
        settings: Arc<Settings>,
        stored: Option<Box<Stored>>,
    ) {
        let told = self.directives(id);
        if let Some(workload) = self.cluster.workloads.get_mut(id) {
            workload.update(facts, settings, self.now);
            self.reconsider(id);
        } else {
            let workload =
                Workload::new(id.clone(), facts, settings, *stored.unwrap_or_default(), self.now);
            self.cluster.workloads.insert(id.clone(), Box::new(workload));
            self.adopt(id);
        }
        for old in &told {
            self.direct(&old.uid, Some(old));
        }
    }

    pub(super) fn inherit(&mut self, id: &WorkloadId, stored: Stored) {
        let Some(workload) = self.cluster.workloads.get_mut(id) else { return };
        let is_a_new_revert = stored.record.reverted > workload.record.reverted;
        if self.cluster.is_standby {
            workload.follow_leader(stored, self.now);
        } else {
            workload.inherit(stored, self.now);
        }
        if is_a_new_revert {
            self.cluster.storms.note_revert(id, self.now);
        }
        if self.cluster.decides() {
            self.adopt(id);
        }
    }

    pub(super) fn release(&mut self, id: &WorkloadId) {
        let told = self.directives(id);
        self.checkpoint(id);
        self.cluster.workloads.remove(id);
        self.edit_soon(id);
        for old in &told {
            self.direct(&old.uid, Some(old));
            self.permit_brakes(&old.uid);
        }
    }

    fn adopt(&mut self, id: &WorkloadId) {
        if self.cluster.synced {
            self.enlist(id);
            self.reconsider(id);
        }
    }

    /// Takes on pods of whose past this controller knows only what is stored.
    fn enlist(&mut self, id: &WorkloadId) {
        for uid in self.cluster.members(id) {
            if let Some(ManagedPod { pod, workload, .. }) = self.cluster.managed_pod(&uid) {
                guard::forget_earlier_kills(pod, &workload.settings);
            }
        }
        if !self.cluster.is_standby {
            self.resume(id);
        }
    }

    /// Resumes the reverts, observations and raises that an earlier leader began.
    pub(super) fn resume(&mut self, id: &WorkloadId) {
        let members = self.cluster.members(id);
        for uid in &members {
            rollout::resume_revert(self.cluster, uid, self.now);
        }
        for uid in members {
            if let Some(ManagedPod { pod, node, workload }) = self.cluster.managed_pod(&uid) {
                rollout::resume_observation(pod, workload, self.now);
                rollout::inherit_raises(pod, node, workload, pod.running_since(), self.now);
            }
        }
    }

    /// Reconsiders many workloads over several steps. A pause still applies at once, since the
    /// constraints are gathered again for every write.
    pub(super) fn reconsider_in_turn(&mut self, ids: Vec<WorkloadId>) {
        let mut ids = ids.into_iter();
        ids.by_ref().take(BATCH_SIZE).for_each(|id| self.reconsider(&id));
        ids.for_each(|id| self.timers.set(Timer::Backlog(id), self.now));
    }

    /// Queues a workload and its pods, and answers ongoing harm again, since a hold may have ended.
    pub(super) fn reconsider(&mut self, id: &WorkloadId) {
        for uid in self.cluster.members(id) {
            self.answer_episodes(&uid);
            self.pods.push_back(uid);
        }
        self.workloads.insert(id.clone());
        let workload = self.cluster.workloads.get(id);
        if let Some(at) = workload.and_then(|workload| workload.facts.metrics_lag_until(self.now)) {
            self.timers.set(Timer::Backlog(id.clone()), at);
        }
    }
}
