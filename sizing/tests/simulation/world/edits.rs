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
        let hpa = TunableHpa { name: "hpa".into(), opted_in, targets, has_stale_note: false };
        self.workloads[index].tunable.get_or_insert(hpa).opted_in = opted_in;
        self.send_tunable(index);
    }

    pub(super) fn send_tunable(&mut self, index: usize) {
        if let Workload { id, tunable: Some(hpa), .. } = &self.workloads[index] {
            self.send(Input::TunableHpas(id.clone(), vec![hpa.clone()]));
        }
    }

    /// The mean usage that Headroom has given the workload's HPA as its target.
    pub(crate) fn tuned_to(&self, index: usize) -> Option<Millicores> {
        self.workloads[index].tunable.as_ref()?.targets[0].tuned_to.map(Millicores)
    }

    pub(super) fn check_edits(&self, id: &WorkloadId, edits: &[Edit]) {
        let index = self.workloads.iter().position(|workload| workload.id == *id).unwrap();
        let Workload { facts, settings, .. } = &self.workloads[index];
        let (mode, is_paused) = (settings.mode, settings.paused || self.facts.paused);
        for edit in edits {
            let gives_back = matches!(edit, Edit::Hpa { targets, .. } if *targets == [None]);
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
                    Edit::Hpa { targets, .. } => {
                        self.workloads[index].tunable.as_mut().unwrap().targets[0].tuned_to =
                            targets[0];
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
    pod.record =
        StoredRecord::Found(Box::new(PodRecord { containers: containers.collect(), change: None }));
}
