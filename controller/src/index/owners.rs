//! Follows owner references from each pod to its workload.

use foldhash::{HashMap, HashSet};
use headroom_api::native::{ObjectKey, Revision, Workload};
use headroom_model::Namespace;
use headroom_sizing::{
    engine::Input,
    facts::{PodFacts, WorkloadId},
};

#[derive(Default)]
pub(crate) struct Owners {
    /// Each with its direct owner as `workload`.
    pods: HashMap<ObjectKey, Box<PodFacts>>,
    workloads: HashMap<Namespace, HashMap<WorkloadId, Workload>>,
    pods_of: HashMap<WorkloadId, HashSet<ObjectKey>>,
}

impl Owners {
    pub(crate) fn workload(&self, id: &WorkloadId) -> Option<&Workload> {
        self.workloads.get(&id.namespace)?.get(id)
    }

    pub(super) fn workloads_in(
        &self,
        namespace: &Namespace,
    ) -> impl Iterator<Item = (&WorkloadId, &Workload)> {
        self.workloads.get(namespace).into_iter().flatten()
    }

    /// Replaces the pod's direct owner by that one's own, if it has one. No built-in chain is longer.
    pub(crate) fn resolve(&self, mut pod: Box<PodFacts>) -> Box<PodFacts> {
        if let Some(top) = owner(pod.workload.as_ref().and_then(|direct| self.workload(direct))) {
            pod.workload = Some(top.clone());
        }
        pod
    }

    pub(super) fn owner_of_pod(&self, key: &ObjectKey) -> Option<&WorkloadId> {
        self.pods.get(key)?.workload.as_ref()
    }

    pub(super) fn owns_pods(&self, id: &WorkloadId) -> bool {
        self.pods_of.contains_key(id)
    }

    /// Describes an owner whose kind is not watched. It exists for as long as it owns something.
    pub(super) fn infer(&self, id: &WorkloadId) -> Option<Workload> {
        let revisions: Vec<(_, &Revision)> = self
            .workloads_in(&id.namespace)
            .filter_map(|(link, workload)| match workload {
                Workload::Owned { by, revision } if by == id => Some((link, revision.as_deref()?)),
                _ => None,
            })
            .collect();
        (self.owns_pods(id) || !revisions.is_empty()).then(|| Workload::foreign(&revisions))
    }

    pub(super) fn set_pod(&mut self, key: ObjectKey, pod: Option<Box<PodFacts>>) -> Vec<Input> {
        if self.pods.get(&key) == pod.as_ref() {
            return Vec::new();
        }
        let mut inputs = Vec::new();
        if let Some(old) = self.remove_pod(&key)
            // A new list can show another pod under the same name, with no deletion between.
            && pod.as_ref().is_none_or(|new| new.id.uid != old.id.uid)
        {
            inputs.push(Input::PodGone(old.id.uid));
        }
        if let Some(pod) = pod {
            if let Some(owner) = &pod.workload {
                self.pods_of.entry(owner.clone()).or_default().insert(key.clone());
            }
            inputs.push(Input::Pod(self.resolve(pod.clone())));
            self.pods.insert(key, pod);
        }
        inputs
    }

    fn remove_pod(&mut self, key: &ObjectKey) -> Option<Box<PodFacts>> {
        let pod = self.pods.remove(key)?;
        if let Some(owner) = &pod.workload
            && let Some(siblings) = self.pods_of.get_mut(owner)
            && siblings.remove(key)
            && siblings.is_empty()
        {
            self.pods_of.remove(owner);
        }
        Some(pod)
    }

    /// Stores the workload, and returns the pods whose facts this changes.
    pub(super) fn set_workload(&mut self, id: &WorkloadId, new: Option<Workload>) -> Vec<Input> {
        let reowned = owner(self.workload(id)) != owner(new.as_ref());

        let neighbours = self.workloads.entry(id.namespace.clone()).or_default();
        match new {
            Some(new) => neighbours.insert(id.clone(), new),
            None => neighbours.remove(id),
        };
        if neighbours.is_empty() {
            self.workloads.remove(&id.namespace);
        }

        let keys = self.pods_of.get(id).filter(|_| reowned).into_iter().flatten();
        let pods = keys.filter_map(|key| self.pods.get(key));
        pods.map(|pod| Input::Pod(self.resolve(pod.clone()))).collect()
    }

    pub(super) fn replay(&self) -> impl Iterator<Item = Input> {
        self.pods.values().map(|pod| Input::Pod(self.resolve(pod.clone())))
    }
}

pub(super) fn owner(workload: Option<&Workload>) -> Option<&WorkloadId> {
    match workload? {
        Workload::Owned { by, .. } => Some(by),
        Workload::Top(_) => None,
    }
}
