//! Puts nodes, workloads and pods into the world.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use headroom_model::{Allotment, Amount, Bytes, Millicores, Runtime, Size, Timestamp};
use headroom_sizing::{
    Cluster, Input,
    facts::{
        Capacity, ClusterFacts, ContainerFacts, NamespaceFacts, NodeFacts, PodFacts, PodPhase,
        PodRef, StoredRecord, TemplateContainer, Version, WorkloadFacts, WorkloadId, WorkloadKind,
    },
    recommend::{Claims, History},
    record::Stored,
    settings::{Mode, Settings},
};

use super::{
    Node, Owner, Pod, Run, Workload, World, brake::Brake, kubelet::pod_cgroup, leader::Leader,
};

/// `size("100m/200m", "64Mi/-")`, as notices write it.
pub(crate) fn size(cpu: &str, memory: &str) -> Size {
    fn allotment<A: Amount>(text: &str) -> Allotment<A> {
        let value = |text: &str| (text != "-").then(|| text.parse().unwrap());
        let (request, limit) = text.split_once('/').unwrap();
        Allotment { request: value(request), limit: value(limit) }
    }
    Size { cpu: allotment(cpu), memory: allotment(memory) }
}

pub(crate) fn container(name: &str, spec: Size) -> ContainerFacts {
    ContainerFacts {
        name: name.into(),
        sidecar: false,
        spec,
        actual: Some(spec),
        restart_on_cpu_resize: false,
        restart_on_memory_resize: false,
        probes_allow: None,
        id: None,
        running_since: None,
        restarts: 0,
        last_exit: None,
    }
}

/// Settings under which a planned change comes within a minute.
pub(crate) fn quick(mode: Mode) -> Settings {
    let mut settings = Settings {
        mode,
        cooldown: Duration::from_mins(2),
        observation: Duration::from_secs(40),
        ..Settings::default()
    };
    settings.containers.tuning.history =
        History { window: Duration::from_mins(5), step: Duration::from_secs(5), minimum_points: 6 };
    settings
}

impl World {
    pub(crate) fn new(nodes: usize) -> Self {
        let mut world = Self {
            now: Timestamp::from_unix_seconds(1_800_000_000),
            facts: ClusterFacts { minor_version: 34, ..ClusterFacts::default() },
            namespace: NamespaceFacts::default(),
            nodes: Vec::new(),
            workloads: Vec::new(),
            pods: Vec::new(),
            faults: VecDeque::new(),
            writes_per_second: None,
            notices: Vec::new(),
            writes: Vec::new(),
            publications: 0,
            refusals: 0,
            unplaced_kills: 0,
            landings: 0,
            late_landings: 0,
            evictions: Vec::new(),
            events: Vec::new(),
            controller: Cluster::default(),
            leader: Leader::default(),
            pending: VecDeque::new(),
            late: Vec::new(),
            outage: None,
            version: 0,
        };
        let node = |index| Node {
            name: format!("node-{index}").into(),
            facts: NodeFacts {
                allocatable: Capacity { cpu: Millicores(8000), memory: Bytes::gib(16) },
                minor_version: 34,
                ..NodeFacts::default()
            },
            hidden: Capacity::default(),
            broken: false,
            forgetful: false,
            connected: true,
            mute: false,
            was_mute: false,
            outbox: None,
            heard: Timestamp::default(),
            can_brake: true,
        };
        world.nodes.extend((0..nodes).map(node));
        world.restart_controller();
        world
    }

    /// One node and one Deployment with this many pods of one container.
    pub(crate) fn with(settings: Settings, spec: Size, replicas: usize) -> Self {
        let mut world = Self::new(1);
        world.deploy(WorkloadKind::Deployment, settings, &[container("app", spec)]);
        for _ in 0..replicas {
            world.add_pod(0, 0);
        }
        world
    }

    /// One pod in Auto mode, with hours to go before any planned change.
    pub(crate) fn guarded(spec: Size) -> Self {
        Self::with(Settings { mode: Mode::Auto, ..Settings::default() }, spec, 1)
    }

    pub(crate) fn deploy(
        &mut self,
        kind: WorkloadKind,
        settings: Settings,
        containers: &[ContainerFacts],
    ) -> usize {
        let index = self.workloads.len();
        let template = containers.iter().map(|container| {
            let template = TemplateContainer {
                image: "app:1".into(),
                size: container.spec,
                claims: Claims::default(),
            };
            (container.name.clone(), template)
        });
        self.workloads.push(Workload {
            id: WorkloadId {
                namespace: "shop".into(),
                kind,
                name: format!("workload-{index}").into(),
            },
            facts: WorkloadFacts { template: template.collect(), ..WorkloadFacts::default() },
            settings,
            status: None,
            stored: Stored::default(),
            scaled: None,
            warranted: Bytes(0),
        });
        self.change_workload(index, |_| {});
        index
    }

    pub(crate) fn add_pod(&mut self, workload: usize, node: usize) -> usize {
        self.add_pod_with(workload, node, |_| {})
    }

    /// It starts out nearly idle.
    pub(crate) fn add_pod_with(
        &mut self,
        workload: usize,
        node: usize,
        change: impl FnOnce(&mut PodFacts),
    ) -> usize {
        let index = self.pods.len();
        let name = format!("pod-{index:03}");
        let Workload { id, facts, .. } = &self.workloads[workload];
        let containers = facts.template.iter().map(|(container_name, template)| ContainerFacts {
            id: Some(format!("{name}-{container_name}-0").into()),
            running_since: Some(self.now),
            ..container(container_name.as_str(), template.size)
        });
        let mut facts = PodFacts {
            id: PodRef {
                uid: name.as_str().into(),
                namespace: id.namespace.clone(),
                name: name.as_str().into(),
            },
            version: Version(0),
            node: self.nodes[node].name.clone(),
            workload: Some(id.clone()),
            phase: PodPhase::Running,
            ready: true,
            exempt: None,
            resize: None,
            containers: containers.collect(),
            init_containers: Vec::new(),
            overhead: Capacity::default(),
            record: StoredRecord::Absent,
        };
        change(&mut facts);
        let owner = if facts.record == StoredRecord::Absent { Owner::Idle } else { Owner::Forged };
        let originals: Vec<_> = facts.containers.iter().map(|container| container.spec).collect();
        if !facts.ready {
            self.admit(&mut facts);
        }
        let run = |(container, original): (&ContainerFacts, Size)| Run {
            cpu_wanted: Millicores(20),
            memory_wanted: Bytes::mib(20),
            leak: Bytes(0),
            page_cache: Bytes(0),
            reads: Bytes(0),
            runtime: Runtime::default(),
            needs_to_start: Bytes(0),
            is_starting: false,
            contended: false,
            enforced: container.spec,
            former: Vec::new(),
            original,
            brake: Brake::default(),
            episodes: BTreeMap::new(),
        };
        self.pods.push(Pod {
            runs: facts.containers.iter().zip(originals).map(run).collect(),
            cgroup: pod_cgroup(&facts),
            facts,
            workload,
            node,
            deleted: false,
            slow_to_start: false,
            owner,
            write_failed: Timestamp::default(),
            in_doubt: Vec::new(),
            revert_overdue: 0,
            accepted: Vec::new(),
            summary_interval: Duration::from_mins(1),
            summarised: self.now,
        });
        // The kernel knows of a container before the API does.
        self.report_limits(index);
        self.change_pod(index, |_| {});
        index
    }

    /// A pod of the first workload that comes through the webhook, and is not Ready yet.
    pub(crate) fn create_pod(&mut self) -> usize {
        self.add_pod_with(0, 0, |pod| pod.ready = false)
    }

    fn admit(&self, pod: &mut PodFacts) {
        let mut draft = PodFacts { phase: PodPhase::Pending, node: "".into(), ..pod.clone() };
        draft.containers = pod
            .containers
            .iter()
            .map(|running| ContainerFacts {
                actual: None,
                restart_on_cpu_resize: running.restart_on_cpu_resize,
                ..container(running.name.as_str(), running.spec)
            })
            .collect();
        let admission = self.leaders_time().and_then(|now| self.controller.admit(draft, now));
        let Some(admission) = admission else { return };
        for resize in admission.resize {
            let container =
                pod.containers.iter_mut().find(|container| container.name == resize.name).unwrap();
            (container.spec, container.actual) = (resize.to, Some(resize.to));
        }
        pod.record = StoredRecord::Found(Box::new(admission.record));
    }

    pub(crate) fn delete_pod(&mut self, index: usize) {
        self.pods[index].deleted = true;
        self.send(Input::PodGone(self.pods[index].facts.id.uid.clone()));
    }

    /// The user resizes the pod's first container in place.
    pub(crate) fn edit(&mut self, index: usize, spec: Size) {
        let (was, original) = (self.spec(index), &mut self.pods[index].runs[0].original);
        if spec.cpu != was.cpu {
            original.cpu = spec.cpu;
        }
        if spec.memory != was.memory {
            original.memory = spec.memory;
        }
        self.pods[index].owner = Owner::Resized;
        self.change_pod(index, |pod| pod.containers[0].spec = spec);
    }

    /// The user writes the pod's annotation.
    pub(crate) fn forge(&mut self, index: usize, record: StoredRecord) {
        self.pods[index].owner = Owner::Forged;
        self.change_pod(index, |pod| pod.record = record);
    }
}
