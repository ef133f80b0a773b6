//! Pods that are yet to be created.

use headroom_model::{Amount, Resource, Size, Timestamp};

use super::{Container, Pod};
use crate::{
    facts::{
        ContainerFacts, NamespaceFacts, PodFacts, PodRef, Role, StoredRecord, TemplateContainer,
        Version,
    },
    record::ContainerRecord,
    state::Workload,
};

impl Pod {
    /// Whether the API server has stored the pod.
    pub(crate) fn exists(&self) -> bool {
        self.facts.version != Version::default()
    }

    /// Makes a pod like this one that has these sizes and has not run.
    pub(crate) fn unstarted(&self, sizes: Vec<Size>) -> Self {
        let container = |(old, spec): (&Container, Size)| {
            let facts = &old.facts;
            let facts = ContainerFacts {
                role: facts.role,
                own_values: facts.own_values,
                restart_on_cpu_resize: facts.restart_on_cpu_resize,
                restart_on_memory_resize: facts.restart_on_memory_resize,
                ..ContainerFacts::new(facts.name.clone(), spec)
            };
            let ContainerRecord { original, pinned, added, .. } = *old.record;
            let mut new = Container::new(facts, false);
            *new.record = ContainerRecord { original, pinned, added, ..*new.record };
            (new.ordinal, new.guaranteed) = (old.ordinal, old.guaranteed);
            new.untrusted.clone_from(&old.untrusted);
            new
        };
        let mut facts = self.facts.clone();
        (facts.ready, facts.resize, facts.record) = (false, None, StoredRecord::Absent);
        facts.version = Version::default();
        let containers = self.containers.iter().zip(sizes).map(container).collect();
        Self { containers, ..Self::new(facts, Timestamp::default()) }
    }

    /// Makes the pod that would be created in place of this one, before admission. Only a daemon's
    /// is tied to its node.
    pub(crate) fn successor(&self) -> Self {
        let mut successor = self.unstarted(self.originals());
        if !self.is_daemon() {
            successor.facts.node = "".into();
        }
        successor
    }

    /// Makes a pod like this unstarted one, in which the container at `index` has this request.
    pub(crate) fn with_request<A: Amount>(&self, index: usize, request: A) -> Self {
        let mut pod = self.unstarted(self.specs());
        let Container { facts, record, untrusted, .. } = &mut pod.containers[index];
        // The rest of the original stays, since a written template differs from it.
        let ContainerRecord { mut original, mut added, .. } = **record;
        let claimed = untrusted.as_deref_mut().map(|it| [&mut it.original, &mut it.spec]);
        for size in
            [&mut facts.spec, &mut original].into_iter().chain(claimed.into_iter().flatten())
        {
            A::of_mut(size).request = Some(request);
        }
        *(if A::RESOURCE == Resource::Cpu { &mut added.cpu } else { &mut added.memory }) = true;
        **record = ContainerRecord { original, added, ..ContainerRecord::untouched(facts.spec) };
        pod
    }

    /// Undoes Headroom's earlier admission of a pod that is being created. The pod's owner may have
    /// written the record, so it is trusted only if it matches the template or the spec.
    pub(crate) fn before_admission(self, workload: &Workload) -> Self {
        let is_plausible = |Container { facts, record, .. }: &Container| {
            let template = workload.facts.template.get(&facts.name).map(|written| written.size);
            let written = template.map(|size| facts.spec.at_most(size).at_least(size));
            [Some(facts.spec), written].contains(&Some(record.last_good))
        };
        if !self.containers.iter().all(is_plausible) {
            return self;
        }
        self.unstarted(self.containers.iter().map(|container| container.record.last_good).collect())
    }

    /// Makes a pod from the workload's template, with the defaults of the namespace's LimitRanges.
    pub(crate) fn from_template(
        workload: &Workload,
        namespace: Option<&NamespaceFacts>,
        now: Timestamp,
    ) -> Self {
        let defaults = namespace.map(|facts| facts.container_defaults).unwrap_or_default();
        let defaulted = |size: Size| size.union(defaults).at_most(size);
        let (id, template) = (&workload.id, &workload.facts.template);
        let pod = PodRef { uid: "".into(), namespace: id.namespace.clone(), name: id.name.clone() };
        let mut facts = PodFacts { workload: Some(id.clone()), ..PodFacts::new(pod, "".into()) };
        for (name, &TemplateContainer { role, size, .. }) in template {
            let spec = if role == Role::Pod { size } else { defaulted(size) };
            facts
                .containers
                .push(ContainerFacts { role, ..ContainerFacts::new(name.clone(), spec) });
        }
        facts.containers.sort_by_key(|container| container.role);
        Self::new(facts, now)
    }
}
