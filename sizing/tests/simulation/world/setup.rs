//! Puts nodes, workloads and pods into the world.

use std::time::Duration;

use headroom_api::built_in_settings;
use headroom_model::{
    Allotment, Amount, Bytes, Capacity, ContainerId, Millicores, Size, Timestamp,
};
use headroom_sizing::{
    engine::Input,
    facts::{
        ContainerFacts, NodeFacts, PodFacts, PodPhase, PodRef, Role, StoredRecord,
        TemplateContainer, WorkloadFacts, WorkloadId, WorkloadKind,
    },
    recommend::{Claims, History},
    record::{OwnValues, Stored},
    settings::{Mode, Settings},
};

use super::{
    Node, Owner, Pod, Run, Workload, World, auto, edits, init, kubelet::pod_cgroup, namespace::SHOP,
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
    ContainerFacts { actual: Some(spec), ..ContainerFacts::new(name.into(), spec) }
}

/// Settings under which a planned change comes within a minute.
pub(crate) fn quick(mode: Mode) -> Settings {
    let mut settings = Settings {
        mode,
        cooldown: Duration::from_mins(2),
        observation: Duration::from_secs(40),
        ..built_in_settings()
    };
    settings.containers.tuning.history = History {
        window: Duration::from_mins(5),
        step: Duration::from_secs(5),
        minimum_points: 6,
        lifetime: headroom_sizing::recommend::Lifetime::NextHour,
    };
    settings
}

impl World {
    pub(crate) fn new(nodes: usize) -> Self {
        let mut world = Self::default();
        world.now = Timestamp::from_unix_seconds(1_800_000_000);
        world.facts.minor_version = 34;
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
            has_swap: false,
            pins_cores: false,
            has_psi: true,
            connected: true,
            mute: false,
            was_mute: false,
            outbox: None,
            heard: Timestamp::default(),
            can_brake: true,
            has_memory_reclaim: true,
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
        Self::with(auto(), spec, 1)
    }

    pub(crate) fn deploy(
        &mut self,
        kind: WorkloadKind,
        settings: Settings,
        containers: &[ContainerFacts],
    ) -> usize {
        self.deploy_in(SHOP, kind, settings, containers)
    }

    pub(crate) fn deploy_in(
        &mut self,
        namespace: &str,
        kind: WorkloadKind,
        settings: Settings,
        containers: &[ContainerFacts],
    ) -> usize {
        let index = self.workloads.len();
        let template = containers.iter().map(|container| {
            let (image, size) = ("app:1".into(), container.spec);
            let template =
                TemplateContainer { role: container.role, image, size, claims: Claims::default() };
            (container.name.clone(), template)
        });
        let name = format!("workload-{index}");
        let (pod_labels, name) = ([("app".into(), name.as_str().into())].into(), name.into());
        self.workloads.push(Workload {
            id: WorkloadId { namespace: namespace.into(), kind, name },
            facts: WorkloadFacts {
                template: template.collect(),
                pod_labels,
                ..WorkloadFacts::default()
            },
            settings,
            status: None,
            stored: Stored::default(),
            scaled: None,
            tunable: None,
        });
        self.change_workload(index, |_| {});
        index
    }

    pub(crate) fn add_pod(&mut self, workload: usize, node: usize) -> usize {
        self.add_pod_with(workload, node, |_| {})
    }

    /// Adds a running pod that is nearly idle, and returns its index.
    pub(crate) fn add_pod_with(
        &mut self,
        workload: usize,
        node: usize,
        change: impl FnOnce(&mut PodFacts),
    ) -> usize {
        let index = self.pods.len();
        let name = format!("pod-{index:03}");
        let Workload { id, facts, .. } = &self.workloads[workload];
        let containers = facts.template.iter().map(|(container_name, template)| {
            let role = template.role;
            let id: ContainerId = if role == Role::Pod {
                container_name.as_str().into()
            } else {
                format!("{name}-{container_name}-0").into()
            };
            ContainerFacts {
                role,
                last_exit: role.is_init().then(|| init::exit(id.clone(), self.now, false).into()),
                id: Some(id),
                running_since: (!role.is_init()).then_some(self.now),
                own_values: (!self.lacks_managed_fields).then(OwnValues::default),
                ..container(container_name.as_str(), template.size)
            }
        });
        let (uid, namespace) = (name.as_str().into(), id.namespace.clone());
        let pod = PodRef { uid, namespace, name: name.as_str().into() };
        let mut facts = PodFacts {
            workload: Some(id.clone()),
            phase: PodPhase::Running,
            ready: true,
            containers: containers.collect(),
            labels: [("app".into(), id.name.clone())].into(),
            ..PodFacts::new(pod, self.nodes[node].name.clone())
        };
        facts.containers.sort_by_key(|container| container.role);
        change(&mut facts);
        let owner = if facts.record == StoredRecord::Absent { Owner::Idle } else { Owner::Forged };
        let originals: Vec<_> = facts.containers.iter().map(|container| container.spec).collect();
        if let (Some(persisted), Owner::Idle) = (&self.workloads[workload].facts.persisted, owner) {
            edits::persist(&mut facts, persisted);
        }
        if !facts.ready {
            self.admit(&mut facts);
        }
        // No resize could remove a request that was added.
        let record = facts.record.found().filter(|_| owner == Owner::Idle);
        let stored = |it: &ContainerFacts| {
            record.map(|record| record.containers[&it.name].original).unwrap_or_default()
        };
        let run = |(container, written): (&ContainerFacts, Size)| Run {
            cpu_wanted: Millicores(20),
            memory_wanted: Bytes::mib(20),
            enforced: container.spec,
            original: stored(container).union(written).at_most(written),
            ..Run::default()
        };
        self.pods.push(Pod {
            runs: facts
                .containers
                .iter()
                .filter(|it| it.role.lasts())
                .zip(originals)
                .map(run)
                .collect(),
            cgroup: pod_cgroup(&facts),
            facts,
            workload,
            node,
            deleted: false,
            slow_to_start: false,
            owner,
            write_failed: Timestamp::default(),
            recorded_at: None,
            in_doubt: Vec::new(),
            revert_overdue: 0,
            accepted: Vec::new(),
            summary_interval: Duration::from_mins(1),
            summarised: self.now,
        });
        self.publish_rules();
        // The kernel knows of a container before the API does.
        self.report_limits(index);
        self.change_pod(index, |_| {});
        index
    }

    /// A pod of the first workload that comes through the webhook, and is not Ready yet.
    pub(crate) fn create_pod(&mut self) -> usize {
        self.add_pod_with(0, 0, |pod| pod.ready = false)
    }

    /// Adds a pod for which the container runtime can make no sandbox.
    pub(crate) fn create_unstarted_pod(&mut self) -> usize {
        let now = self.now;
        self.add_pod_with(0, 0, |pod| {
            (pod.ready, pod.phase, pod.unstarted_since) = (false, PodPhase::Pending, Some(now));
            pod.containers[0] = ContainerFacts::new("app".into(), pod.containers[0].spec);
        })
    }

    /// A pod like this one, as its workload's controller would create it.
    pub(crate) fn draft(&self, like: usize) -> PodFacts {
        let pod = &self.pods[like];
        let given =
            pod.containers().map(|(facts, run)| container(facts.name.as_str(), run.original));
        PodFacts { containers: given.collect(), record: StoredRecord::Absent, ..pod.facts.clone() }
    }

    pub(crate) fn admit(&self, pod: &mut PodFacts) {
        let unstarted = |running: &ContainerFacts| ContainerFacts {
            role: running.role,
            own_values: running.own_values,
            restart_on_cpu_resize: running.restart_on_cpu_resize,
            ..ContainerFacts::new(running.name.clone(), running.spec)
        };
        let draft = PodFacts {
            phase: PodPhase::Pending,
            node: "".into(),
            containers: pod.containers.iter().map(unstarted).collect(),
            ..pod.clone()
        };
        let admission =
            self.leaders_time().and_then(|now| self.controller.admit(draft.clone(), now));
        let Some(admission) = admission else { return };
        for resize in admission.resize {
            let container =
                pod.containers.iter_mut().find(|container| container.name == resize.name).unwrap();
            (container.spec, container.actual) = (resize.to, container.actual.and(Some(resize.to)));
        }
        pod.record = StoredRecord::Found(Box::new(admission.record));
        self.check_admission(&draft, pod);
    }

    pub(crate) fn delete_pod(&mut self, index: usize) {
        self.pods[index].deleted = true;
        self.publish_rules();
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
        let facts = &mut self.pods[index].facts;
        (facts.containers[0].spec, facts.version) = (spec, <_>::default());
        if let Some(own) = &mut facts.containers[0].own_values {
            own.cpu_request &= was.cpu.request == spec.cpu.request;
            own.cpu_limit &= was.cpu.limit == spec.cpu.limit;
            own.memory_request &= was.memory.request == spec.memory.request;
            own.memory_limit &= was.memory.limit == spec.memory.limit;
        }
        self.publish_rules();
        self.change_pod(index, |_| {});
    }

    /// The user writes the pod's annotation.
    pub(crate) fn forge(&mut self, index: usize, record: StoredRecord) {
        self.pods[index].owner = Owner::Forged;
        self.change_pod(index, |pod| pod.record = record);
    }
}
