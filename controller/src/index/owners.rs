//! Follows owner references from each pod to its workload. The engine has the pods themselves.

use foldhash::{HashMap, HashSet};
use headroom_api::native::{ObjectKey, Revision, Workload};
use headroom_model::{Namespace, PodUid};
use headroom_sizing::{
    engine::Input,
    facts::{PodFacts, WorkloadId},
};

#[derive(Default)]
pub(crate) struct Owners {
    pods: HashMap<ObjectKey, Link>,
    workloads: HashMap<Namespace, HashMap<WorkloadId, Workload>>,
    pods_of: HashMap<WorkloadId, HashSet<PodUid>>,
}

/// A pod and its direct owner.
struct Link {
    uid: PodUid,
    owner: Option<WorkloadId>,
}

impl Link {
    fn of(pod: &PodFacts) -> Self {
        Self { uid: pod.id.uid.clone(), owner: pod.workload.clone() }
    }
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
        self.pods.get(key)?.owner.as_ref()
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

    pub(super) fn set_pod(&mut self, key: ObjectKey, mut pod: Option<Box<PodFacts>>) -> Vec<Input> {
        if let Some(pod) = &mut pod {
            pod.id.name = key.name.clone();
        }
        let (old, new) = (self.pods.remove(&key), pod.as_deref().map(Link::of));
        let is_same = old.as_ref().map(|old| (&old.uid, &old.owner))
            == new.as_ref().map(|new| (&new.uid, &new.owner));
        if is_same {
            self.pods.extend(old.map(|old| (key, old)));
            return pod.map(|pod| Input::Pod(self.resolve(pod))).into_iter().collect();
        }
        let mut inputs = Vec::new();
        if let Some(old) = old {
            self.unlink(&old);
            // A new list can show another pod under the same name, with no deletion between.
            if new.as_ref().is_none_or(|new| new.uid != old.uid) {
                inputs.push(Input::PodGone(old.uid));
            }
        }
        if let Some(new) = new {
            if let Some(owner) = &new.owner {
                self.pods_of.entry(owner.clone()).or_default().insert(new.uid.clone());
            }
            self.pods.insert(key, new);
        }
        inputs.extend(pod.map(|pod| Input::Pod(self.resolve(pod))));
        inputs
    }

    fn unlink(&mut self, Link { uid, owner }: &Link) {
        if let Some(owner) = owner
            && let Some(siblings) = self.pods_of.get_mut(owner)
            && siblings.remove(uid)
            && siblings.is_empty()
        {
            self.pods_of.remove(owner);
        }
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

        let top = owner(self.workload(id)).unwrap_or(id);
        let pods = self.pods_of.get(id).filter(|_| reowned).into_iter().flatten();
        pods.map(|uid| Input::Reowned(uid.clone(), top.clone())).collect()
    }
}

pub(super) fn owner(workload: Option<&Workload>) -> Option<&WorkloadId> {
    match workload? {
        Workload::Owned { by, .. } => Some(by),
        Workload::Top(_) => None,
    }
}
