//! What each agent is told about its pods.

use headroom_model::{Directive, NodeName, PodDirective, PodUid};

use super::Step;
use crate::{Effect, facts::WorkloadId, node::Agent};

impl Step<'_> {
    pub(super) fn directive(&self, uid: &PodUid) -> Option<PodDirective> {
        let pod = self.cluster.pods.get(uid).filter(|pod| pod.deleted.is_none())?;
        let workload = pod.facts.workload.as_ref().and_then(|id| self.cluster.workloads.get(id));
        Some(pod.directive(workload.map(|workload| &*workload.settings)))
    }

    pub(super) fn directives(&self, id: &WorkloadId) -> Vec<PodDirective> {
        self.cluster.members(id).filter_map(|uid| self.directive(uid)).collect()
    }

    /// Tells the pod's agent about it, if that differs from what it was `told`.
    pub(super) fn direct(&mut self, uid: &PodUid, told: Option<&PodDirective>) {
        let directive = self.directive(uid).filter(|directive| Some(directive) != told);
        if let Some((directive, pod)) = directive.zip(self.cluster.pods.get(uid)) {
            self.tell(&pod.facts.node.clone(), Directive::Pod(directive));
        }
    }

    pub(super) fn tell(&mut self, node: &NodeName, directive: Directive) {
        if self.cluster.nodes.get(node).is_some_and(|node| node.agent != Agent::Absent) {
            self.effects.push(Effect::Direct(node.clone(), directive));
        }
    }
}
