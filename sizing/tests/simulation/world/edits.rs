//! HPAs and templates, which Headroom edits where the user has asked for that.

use headroom_model::{Millicores, Resource};
use headroom_sizing::{
    engine::Input,
    facts::{HpaTarget, Persisted, PodFacts, StoredRecord, TunableHpa, WorkloadId},
    outcome::Edit,
    record::{ContainerRecord, PodRecord},
};

use super::{Workload, World, invariants::qos_class, namespace::specs};

impl World {
    /// Opts the workload's HPA, on the CPU of its `app`, in or out of tuning.
    pub(crate) fn set_auto_tune(&mut self, index: usize, percent: u32, opted_in: bool) {
        let container = Some("app".into());
        let targets =
            vec![HpaTarget { resource: Resource::Cpu, container, percent, tuned_to: None }];
        let (name, has_stale_note) = ("hpa".into(), false);
        let hpa = TunableHpa {
            name,
            opted_in,
            targets,
            written_min: 1,
            lowered_min: None,
            has_stale_note,
        };
        self.workloads[index].tunable.get_or_insert(hpa).opted_in = opted_in;
        self.send_tunable(index);
    }

    /// The user writes the `minReplicas` of an HPA that has been opted in or out.
    pub(crate) fn set_min_replicas(&mut self, index: usize, min: u32) {
        let hpa = self.workloads[index].tunable.as_mut().unwrap();
        hpa.has_stale_note |= hpa.lowered_min.take().is_some();
        hpa.written_min = min;
        self.send_tunable(index);
    }

    pub(crate) fn min_replicas(&self, index: usize) -> u32 {
        self.workloads[index].tunable.as_ref().map_or(1, TunableHpa::min_replicas)
    }

    pub(super) fn send_tunable(&mut self, index: usize) {
        let Workload { id, tunable: Some(tuning), facts, .. } = &self.workloads[index] else {
            return;
        };
        let (id, tuning, shown) = (id.clone(), tuning.clone(), facts.hpa.clone());
        self.send(Input::TunableHpas(id, vec![tuning.clone()]));
        if let Some(mut hpa) = shown.filter(|hpa| hpa.tuning != tuning) {
            hpa.tuning = tuning;
            self.change_workload(index, |workload| workload.facts.hpa = Some(hpa));
        }
    }

    /// The mean usage that Headroom has given the workload's HPA as its target.
    pub(crate) fn tuned_to(&self, index: usize) -> Option<Millicores> {
        self.workloads[index].tunable.as_ref()?.targets[0].tuned_to.map(Millicores)
    }

    pub(super) fn check_edits(&self, id: &WorkloadId, edits: &[Edit]) {
        let index = self.workloads.iter().position(|workload| workload.id == *id).unwrap();
        let Workload { facts, settings, tunable, .. } = &self.workloads[index];
        let (mode, is_paused) = (settings.mode, settings.paused || self.facts.paused);
        for edit in edits {
            let mut gives_back = false;
            if let (Edit::Hpa { targets, min_replicas, .. }, Some(hpa)) = (edit, tunable) {
                let lowered = min_replicas.filter(|&min| min < hpa.min_replicas());
                gives_back =
                    lowered.is_none() && [None, hpa.targets[0].tuned_to].contains(&targets[0]);
                let least = settings.hpa_tuning.min_replicas.max(self.least_for_budget(index));
                assert!(
                    lowered.is_none_or(|min| settings.hpa_tuning.enabled && min >= least),
                    "minReplicas falls without leave, or under {least}: {edit:?}"
                );
            }
            assert!(gives_back || mode.changes_pods(), "an edit in {mode:?} mode");
            assert!(gives_back || !is_paused, "an edit passes a pause: {edit:?}");
            if let Edit::Template { change, sizes } = edit {
                assert!(!facts.rolling_out, "a template is edited in a rollout");
                let written = facts.persisted.as_ref().map(|persisted| persisted.change.clone());
                assert!(change.map(|id| id.to_string()) != written, "a change is written twice");
                assert!(change.is_none() || facts.scaling.is_empty(), "an HPA loses its requests");
                let pod = &self.pods[self.replicas(index)[0]];
                let (mut given, mut sized) = (pod.facts.clone(), pod.facts.clone());
                for (given, sized) in given.containers.iter_mut().zip(&mut sized.containers) {
                    (given.spec, sized.spec) = (
                        facts.template[&given.name].size,
                        sizes.get(&sized.name).copied().unwrap_or(sized.spec),
                    );
                }
                self.check_admission(&given, &sized);
                let [before, after] = [given, sized].map(|facts| qos_class(pod, &specs(&facts)));
                assert_eq!(before, after, "a template changes the QoS class");
            }
        }
    }

    /// An edit of a template replaces the workload's pods.
    pub(super) fn serve_edits(&mut self) {
        let asked = std::mem::take(&mut self.pending_edits);
        for (id, edits) in asked.into_iter().filter(|_| self.outage.is_none()).collect::<Vec<_>>() {
            let index = self.workloads.iter().position(|workload| workload.id == id).unwrap();
            for edit in edits {
                self.edits += 1;
                match edit {
                    Edit::Hpa { targets, min_replicas, .. } => {
                        let hpa = self.workloads[index].tunable.as_mut().unwrap();
                        hpa.targets[0].tuned_to = targets[0];
                        (hpa.lowered_min, hpa.has_stale_note) = (min_replicas, false);
                        self.send_tunable(index);
                    }
                    Edit::Template { change, sizes } => {
                        let persisted =
                            change.map(|id| Persisted { change: id.to_string(), sizes });
                        self.change_workload(index, |workload| {
                            workload.facts.persisted = persisted
                        });
                        for pod in self.replicas(index) {
                            self.delete_pod(pod);
                            self.add_pod(index, self.pods[pod].node);
                        }
                    }
                }
            }
        }
    }
}

/// Gives a new pod the sizes that were written into its template, and the note of its own.
pub(super) fn persist(pod: &mut PodFacts, persisted: &Persisted) {
    let containers = pod.containers.iter_mut().map(|container| {
        let (original, written) = (
            container.spec,
            persisted.sizes.get(&container.name).copied().unwrap_or(container.spec),
        );
        (container.spec, container.actual) = (written, Some(written));
        let record = ContainerRecord { original, ..ContainerRecord::untouched(written) };
        (container.name.clone(), record)
    });
    pod.record = StoredRecord::Found(Box::new(PodRecord {
        containers: containers.collect(),
        ..<_>::default()
    }));
}
