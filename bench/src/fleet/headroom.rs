//! The real engine, with one workload on a node of endless room where every write succeeds at once.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use anyhow::Result;
use headroom_api::settings_of;
use headroom_model::{
    Amount, Bytes, Capacity, ContainerState, CpuUsage, Enforced, Event, Evidence, Limit, Limits,
    MemoryUsage, Millicores, NodeState, OomScope, Phase, QuotaLevel, Ratio, Report, Resource, Size,
    Summary, Timestamp, Usage,
};
use headroom_sizing::{
    engine::{Engine, Input},
    facts::{
        self, ClusterFacts, ContainerFacts, Exit, HpaTarget, NodeFacts, PodFacts, PodPhase, PodRef,
        Position, Role, Scaling, StoredRecord, TemplateContainer, TunableHpa, WorkloadFacts,
        WorkloadId, WorkloadKind,
    },
    outcome::{ContainerResize, Edit, Effect, PodWrite, WriteOutcome},
    record::PodRecord,
    settings::Settings,
};
use serde_json::Value;

use super::{
    mix::{Class, INIT, PodSize, Workload},
    week::{HpaStatus, STEP, Sizer},
};

/// The name of the namespace, node, workload, HPA and main container alike.
const NAME: &str = "app";
/// A Monday, at midnight.
const START: Timestamp = Timestamp::from_unix_seconds(1_772_409_600);
const KUBERNETES_MINOR_VERSION: u32 = 35;
/// Timers fire only this long after a step's reports, since the agent would then count as silent.
const AWAKE: Duration = Duration::from_secs(10);
const INIT_RUN: Duration = Duration::from_secs(30);

pub(super) struct Headroom<'a> {
    workload: &'a Workload,
    engine: Engine,
    id: WorkloadId,
    facts: WorkloadFacts,
    settings: Arc<Settings>,
    hpa: Option<TunableHpa>,
    pods: Vec<PodFacts>,
    created: usize,
    step_began: Timestamp,
    now: Timestamp,
}

impl<'a> Headroom<'a> {
    /// Starts it in Auto with memory cuts allowed, and with these further fields in the policy.
    pub(super) fn start(workload: &'a Workload, policy: &Value) -> Result<Box<dyn Sizer + 'a>> {
        match workload.class {
            Class::Stateful => Self::of_kind(WorkloadKind::StatefulSet, workload, policy),
            _ => Self::start_as_deployment(workload, policy),
        }
    }

    pub(super) fn start_as_deployment(
        workload: &'a Workload,
        policy: &Value,
    ) -> Result<Box<dyn Sizer + 'a>> {
        Self::of_kind(WorkloadKind::Deployment, workload, policy)
    }

    fn of_kind(
        kind: WorkloadKind,
        workload: &'a Workload,
        policy: &Value,
    ) -> Result<Box<dyn Sizer + 'a>> {
        let mut policy = policy.clone();
        policy["updateStrategy"]["type"] = "Auto".into();
        policy["memory"]["allowDecrease"] = true.into();
        let settings = settings_of(policy)?;
        let template =
            written(workload).into_iter().map(|ContainerFacts { name, role, spec, .. }| {
                (name, TemplateContainer { role, size: spec, ..TemplateContainer::default() })
            });
        let hpa = workload.hpa.map(|hpa| TunableHpa {
            name: NAME.into(),
            opted_in: settings.hpa_tuning.enabled,
            targets: vec![HpaTarget {
                resource: Resource::Cpu,
                container: None,
                percent: hpa.target_percent,
                tuned_to: None,
            }],
            written_min: hpa.min,
            lowered_min: None,
            has_stale_note: false,
        });
        let mut this = Self {
            workload,
            engine: Engine::default(),
            id: WorkloadId { namespace: NAME.into(), kind, name: NAME.into() },
            facts: WorkloadFacts { template: template.collect(), ..WorkloadFacts::default() },
            settings,
            hpa,
            pods: Vec::new(),
            created: 0,
            step_began: START,
            now: START,
        };
        let minor_version = KUBERNETES_MINOR_VERSION;
        let allocatable = Capacity { cpu: Millicores(u64::MAX), memory: Bytes(u64::MAX) };
        for input in [
            Input::Cluster(ClusterFacts { minor_version, ..ClusterFacts::default() }),
            Input::Node(NAME.into(), NodeFacts { allocatable, minor_version, ..<_>::default() }),
            this.managed(),
            Input::TunableHpas(this.id.clone(), Vec::from_iter(this.hpa.clone())),
            Input::Synced,
            Input::AgentConnected { node: NAME.into(), has_psi: true },
            Input::Report(NAME.into(), Report::State(NodeState::default())),
        ] {
            this.take(input);
        }
        Ok(Box::new(this))
    }

    fn managed(&self) -> Input {
        let (id, facts) = (self.id.clone(), self.facts.clone());
        Input::Manage { id, facts, settings: Arc::clone(&self.settings), stored: None }
    }

    /// Passes in an input and all that follows from it.
    fn take(&mut self, input: Input) {
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            for effect in self.engine.step(input, self.now) {
                match effect {
                    Effect::Write(write) => {
                        let PodWrite { pod: id, record, resize, .. } = *write;
                        let pod = self.pods.iter_mut().find(|pod| pod.id == id);
                        let done = pod.map(|pod| store(pod, record, &resize).clone());
                        let state = done.as_ref().map(kernel_state);
                        let outcome =
                            done.map_or(WriteOutcome::Gone, |it| WriteOutcome::Done(it.into()));
                        inputs.push_back(Input::Written(id.uid, outcome));
                        inputs.extend(state.map(|state| Input::Report(NAME.into(), state)));
                    }
                    Effect::Edit(_, edits) => {
                        inputs.extend(edits.iter().filter_map(|it| self.edit(it)))
                    }
                    _ => {}
                }
            }
        }
    }

    fn edit(&mut self, edit: &Edit) -> Option<Input> {
        let (Edit::Hpa { targets, min_replicas, .. }, Some(hpa)) = (edit, &mut self.hpa) else {
            return None;
        };
        (hpa.targets[0].tuned_to, hpa.lowered_min) = (targets[0], *min_replicas);
        Some(Input::TunableHpas(self.id.clone(), vec![hpa.clone()]))
    }

    fn wake(&mut self) {
        while let Some(due) = self.engine.next_wake().filter(|&due| due <= self.step_began + AWAKE)
        {
            self.now = self.now.max(due);
            self.take(Input::Wake);
        }
    }

    fn report(&mut self, report: Report) {
        self.take(Input::Report(NAME.into(), report));
    }

    /// Reports the harm that a demand meets, as an episode that ends at once.
    fn report_harm(&mut self, ordinal: usize, demand: Capacity) {
        let (thresholds, pod) = (self.settings.thresholds, &self.pods[ordinal]);
        let Size { cpu, memory } = pod.containers[0].spec;
        let throttled = cpu.limit.and_then(|usage| {
            let stalled = stalled(demand.cpu, usage).filter(|&it| it >= thresholds.throttled)?;
            Some(Evidence::Throttled {
                level: QuotaLevel::Container,
                periods: Ratio::ONE,
                stalled,
                usage,
            })
        });
        let of_memory = memory.limit.and_then(|limit| match Ratio::of(demand.memory.0, limit.0)? {
            _ if demand.memory > limit => {
                Some(Evidence::OomKill { scope: OomScope::Container, processes: 1 })
            }
            share => (share >= thresholds.memory_near_limit).then_some(Evidence::MemoryNearLimit {
                unreclaimable: demand.memory,
                growth: Bytes(0),
            }),
        });
        let limits = enforced(Size { cpu, memory });
        let (id, uid) = (pod.containers[0].id.clone(), pod.id.uid.clone());
        for evidence in throttled.into_iter().chain(of_memory) {
            let is_episode = !matches!(evidence, Evidence::OomKill { .. });
            for phase in [Phase::Began].into_iter().chain(is_episode.then_some(Phase::Ended)) {
                self.report(Report::Event(Event {
                    pod: uid.clone(),
                    container: id.clone(),
                    phase,
                    evidence,
                    limits,
                    age: Duration::ZERO,
                    samples: <_>::default(),
                }));
            }
        }
    }

    fn report_usage(&mut self, (ordinal, index): (usize, usize), demand: Capacity, span: Duration) {
        let pod = &self.pods[ordinal];
        let ContainerFacts { id, spec: Size { cpu, memory }, .. } = &pod.containers[index];
        let mean = cpu.limit.map_or(demand.cpu, |limit| limit.min(demand.cpu));
        let mut of_cpu =
            CpuUsage { mean, peak: mean, stalled: stalled(demand.cpu, mean), ..<_>::default() };
        of_cpu.rates.record(mean, span);
        let held = memory.limit.map_or(demand.memory, |limit| limit.min(demand.memory));
        let usage = Usage {
            span,
            cpu: Some(of_cpu),
            memory: Some(MemoryUsage { current: Some(held), ..MemoryUsage::unreclaimable(held) }),
        };
        let (pod, container) = (pod.id.uid.clone(), id.clone().unwrap_or_default());
        self.report(Report::Summary(Summary { pod, container, age: Duration::ZERO, usage }));
    }

    /// Makes a pod, which passes the webhook and is Ready at once.
    fn create(&mut self) {
        self.created += 1;
        let (ordinal, uid) = (self.pods.len(), self.created.to_string());
        let id = PodRef {
            uid: uid.as_str().into(),
            namespace: NAME.into(),
            name: format!("{NAME}-{ordinal}").into(),
        };
        let (workload, containers) = (Some(self.id.clone()), written(self.workload));
        let mut pod = PodFacts { workload, containers, ..PodFacts::new(id, "".into()) };
        if let Some(admission) = self.engine.admit(pod.clone(), self.now) {
            store(&mut pod, Some(admission.record), &admission.resize);
        }
        (pod.node, pod.phase, pod.ready) = (NAME.into(), PodPhase::Running, true);
        for container in &mut pod.containers {
            let id = container.id.insert(format!("{uid}-{}", container.name).into()).clone();
            container.actual = Some(container.spec);
            if container.role.is_init() {
                let (killed, at, ran) = (false, self.now, INIT_RUN);
                container.last_exit = Some(
                    Exit { id, killed, out_of_memory: killed, failed: killed, at, ran }.into(),
                );
            } else {
                container.running_since = Some(self.now);
            }
        }
        self.pods.push(pod.clone());
        self.report(kernel_state(&pod));
        self.take(Input::Pod(pod.into()));
        if let Some(demand) = self.workload.init_demand() {
            self.report_usage((ordinal, 1), demand, INIT_RUN);
        }
    }
}

impl Sizer for Headroom<'_> {
    fn size(&self, ordinal: usize) -> PodSize {
        let containers = &self.pods[ordinal].containers;
        PodSize { app: containers[0].spec, init: containers.get(1).map(|init| init.spec) }
    }

    fn measure(&mut self, demands: &[Capacity]) {
        self.step_began = self.step_began + STEP;
        self.now = self.step_began;
        self.report(Report::Heartbeat);
        for (ordinal, &demand) in demands.iter().enumerate() {
            self.report_harm(ordinal, demand);
            self.report_usage((ordinal, 0), demand, STEP);
        }
        self.wake();
    }

    fn set_pods(&mut self, kept: usize, replicas: usize) {
        for pod in self.pods.split_off(kept) {
            self.take(Input::PodGone(pod.id.uid));
        }
        (kept..replicas).for_each(|_| self.create());
        self.wake();
    }

    fn see_hpa(&mut self, HpaStatus { usage, replicas, needed, desired }: HpaStatus) {
        let Some((tuning, spec)) = self.hpa.clone().zip(self.workload.hpa) else { return };
        let position = match desired {
            _ if desired == tuning.min_replicas() => Position::AtMin,
            _ if desired == spec.max => Position::AtMax,
            _ => Position::Between,
        };
        let (target_percent, usage) = (spec.target_percent, Some(usage.get()));
        let scaling =
            Scaling { resource: Resource::Cpu, container: None, target_percent, usage, position };
        let is_tuned = tuning.targets[0].tuned_to.is_some();
        let needed = if is_tuned || position != Position::AtMin { needed } else { 0 };
        self.facts.scaling = Vec::from_iter((!is_tuned).then_some(scaling));
        self.facts.hpa = Some(Box::new(facts::Hpa {
            tuning,
            replicas,
            max_replicas: spec.max,
            needed: Some(needed),
        }));
        self.facts.rescaled = self.facts.rescaled.max((desired != replicas).then_some(self.now));
        self.take(self.managed());
        self.wake();
    }

    fn hpa_edits(&self) -> (Option<Millicores>, Option<u32>) {
        let edits = |hpa: &TunableHpa| (hpa.targets[0].tuned_to.map(Millicores), hpa.lowered_min);
        self.hpa.as_ref().map(edits).unwrap_or_default()
    }
}

fn written(workload: &Workload) -> Vec<ContainerFacts> {
    let PodSize { app, init } = workload.written;
    let role = Role::Init { after_sidecars: 0 };
    let init = init.map(|size| ContainerFacts { role, ..ContainerFacts::new(INIT.into(), size) });
    [ContainerFacts::new(NAME.into(), app)].into_iter().chain(init).collect()
}

fn store<'a>(
    pod: &'a mut PodFacts,
    record: Option<PodRecord>,
    resizes: &[ContainerResize],
) -> &'a PodFacts {
    pod.version.0 += 1;
    if let Some(record) = record {
        pod.record = StoredRecord::Found(record.into());
    }
    for container in &mut pod.containers {
        if let Some(resize) = resizes.iter().find(|resize| resize.name == container.name) {
            (container.spec, container.actual) = (resize.to, Some(resize.to));
        }
    }
    pod
}

fn enforced(Size { cpu, memory }: Size) -> Enforced {
    let container = Limits {
        cpu: Some(cpu.limit.map_or(Limit::Unlimited, Limit::At)),
        memory: Some(memory.limit.map_or(Limit::Unlimited, Limit::At)),
    };
    Enforced {
        container,
        pod: Limits { cpu: Some(Limit::Unlimited), memory: Some(Limit::Unlimited) },
    }
}

fn kernel_state(pod: &PodFacts) -> Report {
    let ContainerFacts { id, spec, .. } = &pod.containers[0];
    let (pod, container) = (pod.id.uid.clone(), id.clone().unwrap_or_default());
    Report::Container(ContainerState {
        pod,
        container,
        limits: enforced(*spec),
        has_foreign_high: false,
    })
}

fn stalled(wanted: Millicores, given: Millicores) -> Option<Ratio> {
    Ratio::of((wanted - given).0, wanted.0)
}
