//! Plays a trace to the controller's state machine, in a cluster where nothing else goes wrong.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use headroom_api::{PolicyError, settings_of};
use headroom_model::{
    Bytes, Capacity, ContainerState, CpuUsage, Enforced, Limit, Limits, MemoryUsage, Millicores,
    NodeState, Report, Size, Summary, Timestamp, Usage,
};
use headroom_sizing::{
    engine::{Engine, Input},
    facts::{
        ClusterFacts, ContainerFacts, NodeFacts, PodFacts, PodPhase, PodRef, StoredRecord,
        TemplateContainer, Version, WorkloadFacts, WorkloadId, WorkloadKind,
    },
    outcome::{Effect, PodWrite, WriteOutcome},
    settings::Settings,
};
use serde_json::json;

use super::trace::{Sample, Trace};

/// The name of the namespace, node, workload, pod and container alike.
const NAME: &str = "backtest";
const KUBERNETES_MINOR_VERSION: u32 = 35;

/// A sample, and the size that was decided before it was known.
pub(crate) struct Row {
    pub(super) sample: Sample,
    pub(super) size: Size,
}

pub(crate) fn replay(trace: &Trace, start: Size) -> Result<Vec<Row>, PolicyError> {
    let Some(first) = trace.samples.first() else { return Ok(Vec::new()) };
    let policy = json!({"updateStrategy": {"type": "Auto"}, "memory": {"allowDecrease": true}});
    let mut cluster = IdealCluster::new(settings_of(policy)?, start, first.at - trace.interval);
    let mut rows = Vec::with_capacity(trace.samples.len());
    for replicas in trace.samples.chunk_by(|a, b| a.round == b.round) {
        rows.extend(replicas.iter().map(|&sample| Row { sample, size: cluster.size() }));
        let cpu = replicas.iter().filter_map(|sample| sample.cpu).max();
        let memory = replicas.iter().filter_map(|sample| sample.memory).max();
        let usage = Usage {
            span: trace.interval,
            cpu: cpu.map(|mean| CpuUsage { mean, peak: mean, ..CpuUsage::default() }),
            memory: memory.map(MemoryUsage::unreclaimable),
        };
        cluster.measure(usage, replicas[0].round);
    }
    Ok(rows)
}

/// One pod with no limits, on a node with endless room, whose every resize succeeds at once.
struct IdealCluster {
    engine: Engine,
    pod: PodFacts,
}

impl IdealCluster {
    fn new(settings: Arc<Settings>, size: Size, now: Timestamp) -> Self {
        let kind = WorkloadKind::Deployment;
        let id = WorkloadId { namespace: NAME.into(), kind, name: NAME.into() };
        let template = [(NAME.into(), TemplateContainer { size, ..TemplateContainer::default() })];
        let facts = WorkloadFacts { template: template.into(), ..WorkloadFacts::default() };
        let minor_version = KUBERNETES_MINOR_VERSION;
        let allocatable = Capacity { cpu: Millicores(u64::MAX), memory: Bytes(u64::MAX) };
        let node = NodeFacts { allocatable, minor_version, ..NodeFacts::default() };
        let unlimited = Limits { cpu: Some(Limit::Unlimited), memory: Some(Limit::Unlimited) };
        let containers = vec![ContainerState {
            pod: NAME.into(),
            container: NAME.into(),
            limits: Enforced { container: unlimited, pod: unlimited },
            has_foreign_high: false,
        }];

        let mut cluster = Self { engine: Engine::default(), pod: running_pod(id.clone(), size) };
        for input in [
            Input::Cluster(ClusterFacts { minor_version, ..ClusterFacts::default() }),
            Input::Node(NAME.into(), node),
            Input::Manage { id, facts, settings, stored: None },
            Input::Pod(Box::new(cluster.pod.clone())),
            Input::Synced,
            Input::AgentConnected { node: NAME.into(), has_psi: true },
            Input::Report(NAME.into(), Report::State(NodeState { containers, ..<_>::default() })),
        ] {
            cluster.take(input, now);
        }
        cluster
    }

    fn size(&self) -> Size {
        self.pod.containers[0].spec
    }

    /// Reports a sample. Time moves only with those, so a timer fires at the first one after it.
    fn measure(&mut self, usage: Usage, now: Timestamp) {
        let (pod, container) = (self.pod.id.uid.clone(), NAME.into());
        let summary = Summary { pod, container, age: Duration::ZERO, usage };
        self.take(Input::Report(self.pod.node.clone(), Report::Summary(summary)), now);
        if self.engine.next_wake().is_some_and(|due| due <= now) {
            self.take(Input::Wake, now);
        }
    }

    fn take(&mut self, input: Input, now: Timestamp) {
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            for effect in self.engine.step(input, now) {
                if let Effect::Write(write) = effect {
                    inputs.push_back(self.write(*write));
                }
            }
        }
    }

    fn write(&mut self, write: PodWrite) -> Input {
        self.pod.version.0 += 1;
        if let Some(record) = write.record {
            self.pod.record = StoredRecord::Found(Box::new(record));
        }
        for (container, resize) in self.pod.containers.iter_mut().zip(write.resize) {
            (container.spec, container.actual) = (resize.to, Some(resize.to));
        }
        Input::Written(write.pod.uid, WriteOutcome::Done(Box::new(self.pod.clone())))
    }
}

fn running_pod(workload: WorkloadId, size: Size) -> PodFacts {
    let container = ContainerFacts {
        actual: Some(size),
        id: Some(NAME.into()),
        running_since: Some(Timestamp::default()),
        ..ContainerFacts::new(NAME.into(), size)
    };
    let id = PodRef { uid: NAME.into(), namespace: NAME.into(), name: NAME.into() };
    PodFacts {
        version: Version(1),
        workload: Some(workload),
        phase: PodPhase::Running,
        ready: true,
        containers: vec![container],
        ..PodFacts::new(id, NAME.into())
    }
}
