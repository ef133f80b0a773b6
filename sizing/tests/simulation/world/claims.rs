//! What a workload's status claims, beside what its nodes count.

use headroom_model::{Capacity, Size};
use headroom_sizing::{
    engine::{Engine, Input},
    outcome::{Advice, Grade, PodPreview},
};

use super::{
    Workload, World,
    kubelet::requests,
    namespace::{specs, total},
};

/// Millicores and bytes. Growth is negative.
type Freed = [i64; 2];

fn freed(changes: impl Iterator<Item = (Capacity, Capacity)>) -> Freed {
    let less = |from: u64, to: u64| from.cast_signed() - to.cast_signed();
    changes.fold([0, 0], |[cpu, memory], (from, to)| {
        [cpu + less(from.cpu.0, to.cpu.0), memory + less(from.memory.0, to.memory.0)]
    })
}

impl World {
    fn advice(&self, workload: usize) -> impl Iterator<Item = &Advice> {
        self.workloads[workload].status.iter().flat_map(|status| status.advice.values())
    }

    pub(crate) fn first_advice(&self) -> &Advice {
        self.advice(0).next().unwrap()
    }

    pub(crate) fn claimed(&self, workload: usize) -> Freed {
        let requests = self.advice(workload).map(|advice| advice.reach.requests);
        freed(requests.map(|requests| (requests.original, requests.reachable)))
    }

    /// Returns the requests that the workload has freed, as the scheduler counts its pods.
    pub(crate) fn freed(&self, workload: usize) -> Freed {
        freed(self.replicas(workload).into_iter().map(|index| {
            let pod = &self.pods[index];
            let originals: Vec<Size> = pod.runs.iter().map(|run| run.original).collect();
            // A request that was added counts as it was given, and so towards no saving.
            let template = &self.workloads[workload].facts.template;
            let [from, to] = [originals, specs(&pod.facts)].map(|sizes| {
                let each = pod.facts.containers.iter().zip(sizes).enumerate();
                let written = each.map(|(at, (container, size))| {
                    let size = template[&container.name].size.at_most(size).at_least(size);
                    pod.runs.get(at).map_or(size, |run| run.original.at_most(size).union(size))
                });
                total(&pod.facts, &written.collect::<Vec<_>>())
            });
            (requests([from].into_iter()), requests([to].into_iter()))
        }))
    }

    /// Makes an engine as the plugin does, with only what the API server shows.
    pub(crate) fn plugins_engine(&self, index: usize) -> Engine {
        let Workload { id, facts, settings, stored, .. } = &self.workloads[index];
        let manage = Input::Manage {
            id: id.clone(),
            facts: facts.clone(),
            settings: settings.clone().into(),
            stored: Some(stored.clone().into()),
        };
        let namespace = Input::Namespace(id.namespace.clone(), self.rules.facts.clone());
        let pods = self.replicas(index).into_iter();
        let pods = pods.map(|pod| Input::Pod(self.pods[pod].facts.clone().into()));
        let mut engine = Engine::default();
        for input in [Input::Cluster(self.facts.clone()), namespace, manage].into_iter().chain(pods)
        {
            engine.step(input, self.now);
        }
        engine
    }

    pub(crate) fn preview(&self, index: usize) -> Vec<PodPreview> {
        let (Workload { id, status, .. }, engine) =
            (&self.workloads[index], self.plugins_engine(index));
        let advice = status.iter().flat_map(|status| status.advice.iter());
        let advised = advice.map(|(slot, advice)| (slot.clone(), advice.recommendation.next));
        engine.preview(id, &advised.collect(), self.now)
    }

    pub(crate) fn out_of_reach(&self, workload: usize) -> Vec<&'static str> {
        self.advice(workload).flat_map(|advice| advice.reach.reasons()).collect()
    }

    pub(crate) fn grade(&self) -> Option<Grade> {
        self.first_advice().reach.grade
    }

    /// Whether no pod's owner has resized it or written its record.
    pub(crate) fn is_left_to_headroom(&self, workload: usize) -> bool {
        self.replicas(workload).into_iter().all(|pod| self.pods[pod].owner == super::Owner::Idle)
    }
}
