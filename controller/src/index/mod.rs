//! What the watches have said, joined up: which workload owns each pod, and which policy covers
//! each workload. It does no I/O, and the order in which objects arrive makes no difference.

mod owners;
mod policies;
mod sizings;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, hash::Hash, sync::Arc};

use headroom_api::{ClusterSizingDefaults, Resolved, SizingDefaults, SizingPolicy};
use headroom_model::{Namespace, NodeName};
use headroom_sizing::{
    Input,
    facts::{ClusterFacts, NamespaceFacts, NodeFacts, PodFacts, WorkloadFacts, WorkloadId},
};
use owners::Owners;
use policies::Policies;
pub(crate) use sizings::{Sizing, Sizings};

use crate::facts::{ObjectKey, Workload};

/// An object as it now is, or `None` if it is gone.
pub(crate) enum Change {
    ServerVersion(u32),
    Node(NodeName, Option<NodeFacts>),
    Namespace(Namespace, Option<NamespaceFacts>),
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
    pub(crate) facts: &'a WorkloadFacts,
    pub(crate) policy: &'a ObjectKey,
    pub(crate) resolved: &'a Resolved,
}

pub(crate) struct Index {
    cluster: ClusterFacts,
    nodes: HashMap<NodeName, NodeFacts>,
    namespaces: HashMap<Namespace, NamespaceFacts>,
    pub(crate) owners: Owners,
    pub(crate) policies: Policies,
    pub(crate) sizings: Sizings,
}

impl Index {
    pub(crate) fn new(minor_version: u32) -> Self {
        Self {
            cluster: ClusterFacts { minor_version, ..ClusterFacts::default() },
            nodes: HashMap::new(),
            namespaces: HashMap::new(),
            owners: Owners::default(),
            policies: Policies::default(),
            sizings: Sizings::default(),
        }
    }

    /// A change that alters no fact, such as a heartbeat or a status of our own, gives no updates.
    pub(crate) fn apply(&mut self, change: Change) -> Vec<Update> {
        match change {
            Change::ServerVersion(minor_version) => {
                inputs(self.set_cluster(ClusterFacts { minor_version, ..self.cluster }))
            }
            Change::Node(name, facts) => {
                inputs(store(&mut self.nodes, name, facts, Input::Node, Input::NodeGone))
            }
            Change::Namespace(name, facts) => {
                let (present, gone) = (Input::Namespace, Input::NamespaceGone);
                inputs(store(&mut self.namespaces, name, facts, present, gone))
            }
            Change::Pod(key, pod) => inputs(self.owners.set_pod(key, pod)),
            Change::Workload(id, workload) => self.set_workload(&id, workload.map(|it| *it)),
            Change::Policy(key, policy) => self.policies.set(key, policy, &self.owners),
            Change::Defaults(key, defaults) => self.policies.set_defaults(key, defaults),
            Change::ClusterDefaults(name, defaults) => {
                let resolved = self.policies.set_cluster_defaults(name, defaults);
                let paused = self.policies.is_cluster_paused();
                let mut updates = inputs(self.set_cluster(ClusterFacts { paused, ..self.cluster }));
                updates.extend(resolved);
                updates
            }
            Change::Sizing(key, sizing) => self.sizings.set(key, sizing).into_iter().collect(),
        }
    }

    fn set_cluster(&mut self, facts: ClusterFacts) -> Option<Input> {
        (std::mem::replace(&mut self.cluster, facts.clone()) != facts)
            .then_some(Input::Cluster(facts))
    }

    fn set_workload(&mut self, id: &WorkloadId, workload: Option<Workload>) -> Vec<Update> {
        if self.owners.workload(id) == workload.as_ref() {
            return Vec::new();
        }
        // Pods first, so that they are exempt by the time that a skipped workload is managed.
        let mut updates = inputs(self.owners.set_workload(id, workload));
        updates.extend(self.policies.match_workload(id, self.owners.workload(id)));
        updates
    }

    pub(crate) const fn minor_version(&self) -> u32 {
        self.cluster.minor_version
    }

    /// Whether a new pod's owner has yet to be seen, where a policy might cover it.
    pub(crate) fn awaits_owner_of(&self, draft: &PodFacts) -> bool {
        draft.workload.as_ref().is_some_and(|direct| {
            self.owners.workload(direct).is_none() && self.policies.has_any_in(&direct.namespace)
        })
    }

    pub(crate) fn coverage(&self, id: &WorkloadId) -> Option<Coverage<'_>> {
        let Workload::Top { facts, .. } = self.owners.workload(id)? else { return None };
        let (policy, resolved) = self.policies.in_force(id)?;
        Some(Coverage { facts, policy, resolved })
    }

    /// Everything that a new leader has to hear, ending with [`Input::Synced`].
    pub(crate) fn replay(&self) -> Vec<Update> {
        let namespaces = self.namespaces.clone().into_iter();
        let nodes = self.nodes.clone().into_iter();
        std::iter::once(Input::Cluster(self.cluster.clone()))
            .chain(namespaces.map(|(name, facts)| Input::Namespace(name, facts)))
            .chain(nodes.map(|(name, facts)| Input::Node(name, facts)))
            .chain(self.owners.replay())
            .map(Update::Input)
            .chain(self.policies.replay())
            .chain(self.sizings.workloads().map(|(id, _)| Update::SizingStatus(id)))
            .chain([Update::Input(Input::Synced)])
            .collect()
    }
}

fn inputs(inputs: impl IntoIterator<Item = Input>) -> Vec<Update> {
    inputs.into_iter().map(Update::Input).collect()
}

fn store<K: Clone + Eq + Hash, V: Clone + PartialEq>(
    known: &mut HashMap<K, V>,
    key: K,
    facts: Option<V>,
    present: fn(K, V) -> Input,
    gone: fn(K) -> Input,
) -> Option<Input> {
    let Some(facts) = facts else { return known.remove(&key).map(|_| gone(key)) };
    let before = known.insert(key.clone(), facts.clone());
    (before.as_ref() != Some(&facts)).then(|| present(key, facts))
}
