//! Init containers. Most have finished by the time that a test sees their pod.

use std::time::Duration;

use headroom_model::{
    ContainerId, Enforced, Event, Limit, Limits, Phase, Report, Size, Summary, Timestamp,
};
use headroom_sizing::facts::{ContainerFacts, Exit, PodPhase, Role, TemplateContainer};

use super::{KILL, Run, World};

const NAME: &str = "migrate";
const RUN: Duration = Duration::from_secs(5);

pub(super) fn exit(id: ContainerId, at: Timestamp, killed: bool) -> Exit {
    Exit { id, killed, out_of_memory: killed, failed: killed, at, ran: RUN }
}

impl World {
    /// Adds one to the template, for the pods that are made from now on.
    pub(crate) fn add_init_container(&mut self, workload: usize, size: Size) {
        let init =
            TemplateContainer { role: Role::Init { after_sidecars: 0 }, size, ..<_>::default() };
        self.change_workload(workload, |workload| {
            workload.facts.template.insert(NAME.into(), init)
        });
    }

    pub(crate) fn init(&self, pod: usize) -> &ContainerFacts {
        self.pods[pod].facts.containers.iter().find(|container| container.role.is_init()).unwrap()
    }

    /// Reports what the pod's init container used.
    pub(crate) fn measure_init(&mut self, index: usize, cpu: &str, memory: &str) {
        let (cpu_wanted, memory_wanted) = (cpu.parse().unwrap(), memory.parse().unwrap());
        let usage = Run { cpu_wanted, memory_wanted, ..Run::default() }.usage(RUN);
        let (pod, container) =
            (self.pods[index].facts.id.uid.clone(), self.init(index).id.clone().unwrap());
        let summary = Summary { pod, container, age: Duration::ZERO, usage };
        self.report(self.pods[index].node, Report::Summary(summary));
    }

    /// Creates a pod that gets no further than its init container, which is killed at its limit.
    pub(crate) fn create_pod_killed_in_init(&mut self) -> usize {
        let now = self.now;
        let index = self.add_pod_with(0, 0, |pod| {
            (pod.ready, pod.phase) = (false, PodPhase::Pending);
            (pod.containers[0].id, pod.containers[0].running_since) = (None, None);
            pod.containers[1].last_exit = None;
        });
        let (id, limit) = (self.init(index).id.clone(), self.init(index).spec.memory.limit);
        let container = Limits { cpu: None, memory: limit.map(Limit::At) };
        let kill = Event {
            pod: self.pods[index].facts.id.uid.clone(),
            container: id.clone(),
            phase: Phase::Began,
            evidence: KILL,
            limits: Enforced { container, ..Enforced::default() },
            age: Duration::ZERO,
            samples: <_>::default(),
        };
        self.report(0, Report::Event(kill));
        self.change_pod(index, |pod| {
            pod.containers[1].last_exit = id.map(|id| exit(id, now + RUN, true).into())
        });
        index
    }
}
