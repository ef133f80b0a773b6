//! What the watches have said, joined up: which workload owns each pod, and which policy covers
//! each workload. [`Index`] takes [`Change`]s from the watches, and gives the leader [`Update`]s.
//! It does no I/O, and the order in which objects arrive makes no difference.

mod autoscalers;
mod namespaces;
mod owners;
mod policies;
mod rights;
mod sizings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use autoscalers::AutoscalerKey;
use foldhash::HashMap;
use headroom_api::{ClusterSizingDefaults, Resolved, SizingDefaults, SizingPolicy, status::Right};
use headroom_model::{Namespace, NodeName};
use headroom_sizing::{
    engine::Input,
    facts::{ClusterFacts, NamespaceFacts, NodeFacts, PodFacts, WorkloadFacts, WorkloadId},
    record::Stored,
};

use autoscalers::Autoscalers;
use namespaces::Namespaces;
pub(crate) use namespaces::Part;
use owners::Owners;
use policies::{Labels, Policies};
pub(crate) use sizings::{Sizing, Sizings};

use headroom_api::native::{self, Autoscaler, ObjectKey, Workload};

/// An object as it now is, or `None` if it is gone.
pub(crate) enum Change {
    ServerVersion(u32),
    Node(NodeName, Option<NodeFacts>),
    /// Whether the ConfigMap that pauses the cluster exists.
    Pause(bool),
    /// Whether a new leader is waiting for fresh lists.
    CatchingUp(bool),
    Namespace(Namespace, Option<Box<(NamespaceFacts, Labels)>>),
    /// A LimitRange, a quota or a disruption budget.
    Bound(Namespace, Part, Option<Box<NamespaceFacts>>),
    Autoscaler(AutoscalerKey, Option<(WorkloadId, Autoscaler)>),
    Pod(ObjectKey, Option<Box<PodFacts>>),
    Workload(WorkloadId, Option<Box<Workload>>),
    Policy(ObjectKey, Option<Box<SizingPolicy>>),
    Defaults(ObjectKey, Option<Box<SizingDefaults>>),
    ClusterDefaults(Arc<str>, Option<Box<ClusterSizingDefaults>>),
    Sizing(ObjectKey, Option<Box<Sizing>>),
}

/// What a leader has to do about a change.
#[derive(Debug)]
pub(crate) enum Update {
    Input(Input),
    /// [`Index::coverage`] of this workload may have changed.
    Coverage(WorkloadId),
    /// This policy's status may be out of date.
    PolicyStatus(ObjectKey),
    /// This workload's `WorkloadSizing` may be out of date, or missing.
    SizingStatus(WorkloadId),
}

/// A workload and the policy that manages it.
pub(crate) struct Coverage<'a> {
    pub(crate) facts: WorkloadFacts,
    pub(crate) policy: &'a ObjectKey,
    pub(crate) resolved: &'a Resolved,
}

#[derive(Default)]
pub(crate) struct Index {
    cluster: ClusterFacts,
    nodes: HashMap<NodeName, NodeFacts>,
    paused_by_hand: bool,
    namespaces: Namespaces,
    pub(crate) autoscalers: Autoscalers,
    pub(crate) owners: Owners,
    pub(crate) policies: Policies,
    pub(crate) sizings: Sizings,
}

impl Index {
    pub(crate) fn new(minor_version: u32, recommend_only: bool, withheld: &[Right]) -> Self {
        Self {
            cluster: ClusterFacts { minor_version, ..ClusterFacts::default() },
            policies: Policies::new(recommend_only, withheld),
            ..Self::default()
        }
    }

    /// Stores a change. One that alters no fact, such as a node's heartbeat, gives no updates.
    pub(crate) fn apply(&mut self, change: Change) -> Vec<Update> {
        match change {
            Change::ServerVersion(minor_version) => {
                inputs(self.set_cluster(ClusterFacts { minor_version, ..self.cluster }))
            }
            Change::CatchingUp(catching_up) => {
                inputs(self.set_cluster(ClusterFacts { catching_up, ..self.cluster }))
            }
            Change::Pause(paused) => {
                self.paused_by_hand = paused;
                inputs(self.review_cluster())
            }
            Change::Node(name, facts) => inputs(self.set_node(name, facts)),
            Change::Namespace(name, namespace) => {
                let (facts, labels) = namespace.map(|boxed| *boxed).unzip();
                let mut updates =
                    inputs(self.namespaces.set(name.clone(), Part::Itself, facts.as_ref()));
                updates.extend(self.policies.set_labels(&name, labels, &self.owners));
                updates
            }
            Change::Bound(name, part, facts) => {
                inputs(self.namespaces.set(name, part, facts.as_deref()))
            }
            Change::Autoscaler(key, new) => {
                let (targets, tunable) = self.autoscalers.set(key, new);
                let scaled = targets.iter().flat_map(|target| self.scaled_through(target));
                scaled.chain(inputs(tunable)).collect()
            }
            Change::Pod(key, pod) => self.set_pod(&key, pod),
            Change::Workload(id, workload) => self.set_workload(&id, workload.map(|boxed| *boxed)),
            Change::Policy(key, policy) => self.policies.set(key, policy, &self.owners),
            Change::Defaults(key, defaults) => self.policies.set_defaults(key, defaults),
            Change::ClusterDefaults(name, defaults) => {
                let resolved = self.policies.set_cluster_defaults(name, defaults, &self.owners);
                let mut updates = inputs(self.review_cluster());
                updates.extend(resolved);
                updates
            }
            Change::Sizing(key, sizing) => self.sizings.set(key, sizing),
        }
    }

    fn review_cluster(&mut self) -> Option<Input> {
        let paused = self.paused_by_hand || self.policies.is_cluster_paused();
        let budget = self.policies.cluster_budget();
        self.set_cluster(ClusterFacts { paused, budget, ..self.cluster })
    }

    fn set_node(&mut self, name: NodeName, facts: Option<NodeFacts>) -> Option<Input> {
        let Some(facts) = facts else {
            return self.nodes.remove(&name).map(|_| Input::NodeGone(name));
        };
        let old = self.nodes.insert(name.clone(), facts.clone());
        (old.as_ref() != Some(&facts)).then_some(Input::Node(name, facts))
    }

    /// The covered workloads that an autoscaler with this target acts on.
    fn scaled_through(&self, target: &WorkloadId) -> Vec<Update> {
        let mut scaled = vec![target];
        if native::is_foreign(target) {
            let made = self.owners.workloads_in(&target.namespace).filter(|(_, workload)| {
                workload.top().is_some_and(|top| top.operator.as_ref() == Some(target))
            });
            scaled.extend(made.map(|(id, _)| id));
        }
        let covered = scaled.into_iter().filter(|id| self.policies.winner(id).is_some());
        covered.cloned().map(Update::Coverage).chain(self.review_rights(target)).collect()
    }

    fn set_pod(&mut self, key: &ObjectKey, pod: Option<Box<PodFacts>>) -> Vec<Update> {
        let owners =
            [self.owners.owner_of_pod(key), pod.as_ref().and_then(|pod| pod.workload.as_ref())];
        let foreign = foreign(owners);
        let mut updates = inputs(self.owners.set_pod(key.clone(), pod));
        for id in foreign {
            if self.owners.owns_pods(&id) != self.owners.workload(&id).is_some() {
                updates.extend(self.set_workload(&id, self.owners.infer(&id)));
            }
        }
        updates
    }

    fn set_cluster(&mut self, facts: ClusterFacts) -> Option<Input> {
        (std::mem::replace(&mut self.cluster, facts.clone()) != facts)
            .then_some(Input::Cluster(facts))
    }

    fn set_workload(&mut self, id: &WorkloadId, workload: Option<Workload>) -> Vec<Update> {
        if self.owners.workload(id) == workload.as_ref() {
            return Vec::new();
        }
        let foreign = foreign([self.owners.workload(id), workload.as_ref()].map(owners::owner));
        let mut updates = inputs(self.owners.set_workload(id, workload));
        updates.extend(self.policies.match_workload(id, self.owners.workload(id)));
        for id in foreign {
            updates.extend(self.set_workload(&id, self.owners.infer(&id)));
        }
        updates
    }

    /// Whether a new pod's owner has yet to be seen, where a policy might cover it.
    pub(crate) fn awaits_owner_of(&self, draft: &PodFacts) -> bool {
        draft.workload.as_ref().is_some_and(|direct| {
            !native::is_foreign(direct)
                && self.owners.workload(direct).is_none()
                && self.policies.has_any_in(&direct.namespace)
        })
    }

    pub(crate) fn coverage(&self, id: &WorkloadId) -> Option<Coverage<'_>> {
        let top = self.owners.workload(id)?.top()?;
        let (policy, resolved) = self.policies.in_force(id)?;
        let mut facts = top.facts.clone();
        let targets = [id].into_iter().chain(&top.operator);
        for (key, autoscaler) in targets.flat_map(|id| self.autoscalers.of(id)) {
            autoscaler.add_scaling_to(&mut facts);
            if let AutoscalerKey::Vertical(key) = key {
                facts.conflicting_vpa = Some(key.name.to_string());
            }
        }
        Some(Coverage { facts, policy, resolved })
    }

    pub(crate) fn namespace_labels(&self, name: &Namespace) -> Labels {
        self.policies.labels.get(name).cloned().unwrap_or_default()
    }

    pub(crate) fn node_count(&self) -> u32 {
        self.nodes.len().try_into().unwrap_or(u32::MAX)
    }

    pub(crate) const fn is_catching_up(&self) -> bool {
        self.cluster.catching_up
    }

    /// As much of [`Self::replay`] as bears on one new pod. `None` if no policy covers it.
    pub(crate) fn replay_for(
        &self,
        draft: &PodFacts,
    ) -> Option<impl Iterator<Item = Input> + use<>> {
        let id = draft.workload.clone()?;
        let Coverage { facts, resolved, .. } = self.coverage(&id)?;
        let record = self.sizings.get(&id).map(|sizing| sizing.object.stored().record);
        let stored = record.map(|record| Box::new(Stored { record, ..Stored::default() }));
        // Whether any node holds what the workload's did is settled by the largest.
        let largest =
            |size: fn(&NodeFacts) -> u64| self.nodes.iter().max_by_key(|(_, node)| size(node));
        let nodes = [
            self.nodes.get_key_value(&draft.node),
            largest(|node| node.allocatable.cpu.0),
            largest(|node| node.allocatable.memory.0),
        ];
        let nodes =
            nodes.into_iter().flatten().map(|(name, node)| Input::Node(name.clone(), node.clone()));
        let context: Vec<_> = nodes.chain(self.sizings.storms()).collect();
        let inputs = [
            Some(Input::Cluster(self.cluster.clone())),
            self.namespaces
                .get(&id.namespace)
                .map(|facts| Input::Namespace(id.namespace.clone(), facts)),
            Some(Input::Manage { id, facts, settings: Arc::clone(&resolved.settings), stored }),
            Some(Input::Synced),
        ];
        Some(context.into_iter().chain(inputs.into_iter().flatten()))
    }

    /// Everything that a new leader has to hear, ending with [`Input::Synced`].
    pub(crate) fn replay(&self) -> Vec<Update> {
        let nodes = self.nodes.clone().into_iter();
        std::iter::once(Input::Cluster(self.cluster.clone()))
            .chain(self.namespaces.replay())
            .chain(nodes.map(|(name, facts)| Input::Node(name, facts)))
            .chain(self.owners.replay())
            .chain(self.sizings.storms())
            .chain(self.autoscalers.replay())
            .map(Update::Input)
            .chain(self.policies.replay())
            .chain(self.sizings.workloads().map(|(id, _)| Update::SizingStatus(id)))
            .chain([Update::Input(Input::Synced)])
            .collect()
    }
}

fn foreign(owners: [Option<&WorkloadId>; 2]) -> Vec<WorkloadId> {
    owners.into_iter().flatten().filter(|id| native::is_foreign(id)).cloned().collect()
}

fn inputs(inputs: impl IntoIterator<Item = Input>) -> Vec<Update> {
    inputs.into_iter().map(Update::Input).collect()
}
