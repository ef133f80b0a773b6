//! Pods that are yet to be created.

use headroom_model::{Size, Timestamp};

use super::{Container, Pod};
use crate::{
    facts::{ContainerFacts, NamespaceFacts, PodFacts, PodRef, StoredRecord},
    record::ContainerRecord,
    state::Workload,
};

impl Pod {
    /// Makes a pod like this one that has these sizes and has not run.
    pub(crate) fn unstarted(&self, sizes: Vec<Size>) -> Self {
        let container = |(old, spec): (&Container, Size)| {
            let facts = &old.facts;
            let facts = ContainerFacts {
                sidecar: facts.sidecar,
                restart_on_cpu_resize: facts.restart_on_cpu_resize,
                restart_on_memory_resize: facts.restart_on_memory_resize,
                ..ContainerFacts::new(facts.name.clone(), spec)
            };
            let ContainerRecord { original, pinned, .. } = old.record;
            let mut new = Container::new(facts, false);
            (new.record.original, new.record.pinned) = (original, pinned);
            new.ordinal = old.ordinal;
            new.untrusted.clone_from(&old.untrusted);
            new
        };
        let mut facts = self.facts.clone();
        (facts.ready, facts.resize, facts.record) = (false, None, StoredRecord::Absent);
        let containers = self.containers.iter().zip(sizes).map(container).collect();
        Self { containers, ..Self::new(facts, Timestamp::default()) }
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
        let mut facts = PodFacts {
            workload: Some(id.clone()),
            init_containers: workload.facts.init_containers.clone(),
            ..PodFacts::new(pod, "".into())
        };
        facts.init_containers.iter_mut().for_each(|init| init.size = defaulted(init.size));
        for (name, written) in template {
            facts.containers.push(ContainerFacts::new(name.clone(), defaulted(written.size)));
        }
        Self::new(facts, now)
    }
}
