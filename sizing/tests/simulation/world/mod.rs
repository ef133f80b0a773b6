//! A model cluster: an API server, kubelets, kernels and agents, a second at a time.

mod agent;
mod api;
mod brake;
mod claims;
mod digest;
mod edits;
mod feed;
mod holds;
mod hpa;
mod init;
mod invariants;
mod kubelet;
mod leader;
mod namespace;
mod promises;
mod records;
mod scenario;
mod setup;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use headroom_model::{
    Bytes, Capacity, Directive, Event, Millicores, NodeName, Report, Runtime, Size, Timestamp,
};
use headroom_sizing::{
    engine::{Engine, Input},
    facts::{
        ClusterFacts, ContainerFacts, NodeFacts, PodFacts, Role, TunableHpa, WorkloadFacts,
        WorkloadId,
    },
    outcome::{ContainerResize, Edit, Effect, Notice, Outcome, PodWrite, WorkloadStatus},
    record::Stored,
    settings::Settings,
};

pub(crate) use agent::is_up;
pub(crate) use api::Fault;
pub(crate) use hpa::Hpa;
pub(crate) use scenario::{
    KILL, auto, boosted, canary, cutting_memory, oversized, requests_only, with_limits,
};
pub(crate) use setup::{container, quick, size};

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fault that a test switches on")]
pub(crate) struct World {
    pub(crate) now: Timestamp,
    pub(crate) facts: ClusterFacts,
    rules: namespace::Rules,
    pub(crate) nodes: Vec<Node>,
    pub(crate) workloads: Vec<Workload>,
    /// A pod keeps its index after it is deleted.
    pub(crate) pods: Vec<Pod>,
    /// What becomes of the next writes, in order.
    pub(crate) faults: VecDeque<Fault>,
    /// The API server's rate limit. Urgent writes then go first, as the controller sends them.
    pub(crate) writes_per_second: Option<usize>,
    pub(crate) notices: Vec<Notice>,
    /// Every write that was asked for, with the index of its pod, but for those in `upkeep`.
    pub(crate) writes: Vec<(usize, PodWrite)>,
    /// The times of the writes that only permit later raises, or record one that is made already.
    pub(crate) upkeep: Vec<Timestamp>,
    /// Whether those writes take their turn at `faults` too.
    pub(crate) faults_hit_upkeep: bool,
    /// Whether pods have no `managedFields`, which tell who set each value.
    pub(crate) lacks_managed_fields: bool,
    /// Whether a resize leaves those as they were.
    pub(crate) forgets_managers: bool,
    pub(crate) publications: usize,
    /// How many edits of HPAs and templates have been made.
    pub(crate) edits: usize,
    pub(crate) refusals: usize,
    pub(crate) unplaced_kills: usize,
    /// The writes that met their precondition, and those of them that nobody waited for any more.
    pub(crate) landings: usize,
    pub(crate) late_landings: usize,
    /// The pods whose eviction was asked for. Tests give the answer.
    pub(crate) evictions: Vec<usize>,
    pub(crate) events: Vec<(usize, Event)>,
    controller: Engine,
    leader: leader::Leader,
    standby: Option<leader::Standby>,
    pending: VecDeque<PodWrite>,
    pending_edits: BTreeMap<WorkloadId, Vec<Edit>>,
    late: Vec<api::LateWrite>,
    /// While the API server is down, the statuses that wait for it.
    outage: Option<Vec<WorkloadStatus>>,
    loses_statuses: bool,
    version: u64,
    pub(crate) digest: digest::Digest,
}

#[expect(clippy::struct_excessive_bools, reason = "each is a fault that a test switches on")]
pub(crate) struct Node {
    pub(crate) name: NodeName,
    pub(crate) facts: NodeFacts,
    /// Taken by pods that only the kubelet knows about.
    pub(crate) hidden: Capacity,
    /// The kubelet accepts resizes but fails to apply them.
    pub(crate) broken: bool,
    /// The kubelet resizes the pod's own cgroup only along with a container that runs.
    pub(crate) forgetful: bool,
    /// The kubelet finds any change of a memory request infeasible.
    pub(crate) has_swap: bool,
    /// The static CPU manager finds any change of CPU infeasible.
    pub(crate) pins_cores: bool,
    /// Whether the kernel has PSI. A change takes effect when the agent next connects.
    pub(crate) has_psi: bool,
    connected: bool,
    /// The stream stays open, but the agent says nothing.
    pub(crate) mute: bool,
    /// Until a mute agent counts as silent, its node looks like a forgetful one.
    was_mute: bool,
    /// While its feed is cut, what the agent keeps to send again, and since when.
    outbox: Option<Vec<(Timestamp, Report)>>,
    heard: Timestamp,
    /// Whether the agent can brake. A change takes effect when it next connects.
    pub(crate) can_brake: bool,
    pub(crate) has_memory_reclaim: bool,
}

pub(crate) struct Workload {
    pub(crate) id: WorkloadId,
    pub(crate) facts: WorkloadFacts,
    pub(crate) settings: Settings,
    pub(crate) status: Option<WorkloadStatus>,
    pub(crate) stored: Stored,
    /// Its autoscaler, and the millicores that its pods share.
    pub(crate) scaled: Option<(Hpa, u64)>,
    pub(crate) tunable: Option<TunableHpa>,
}

impl Workload {
    fn managed(&self) -> Input {
        Input::Manage {
            id: self.id.clone(),
            facts: self.facts.clone(),
            settings: Arc::new(self.settings.clone()),
            stored: Some(Box::new(self.stored.clone())),
        }
    }
}

pub(crate) struct Pod {
    pub(crate) facts: PodFacts,
    pub(crate) runs: Vec<Run>,
    pub(crate) workload: usize,
    pub(crate) node: usize,
    pub(crate) deleted: bool,
    /// Whether the pod stays NotReady when a container restarts.
    pub(crate) slow_to_start: bool,
    owner: Owner,
    write_failed: Timestamp,
    /// When a write first gave it a record.
    recorded_at: Option<Timestamp>,
    /// What unanswered writes asked for. The ledger keeps their room until one is answered.
    in_doubt: Vec<ContainerResize>,
    /// For how many seconds nothing has stood in the way of its revert.
    revert_overdue: u32,
    accepted: Vec<Size>,
    /// The pod cgroup's limits.
    pub(crate) cgroup: Size,
    summary_interval: Duration,
    summarised: Timestamp,
}

impl Pod {
    fn has_pod_level(&self) -> bool {
        self.facts.containers.last().is_some_and(|last| last.role == Role::Pod)
    }

    /// Pairs each lasting container's facts with its state in the kernel.
    pub(crate) fn containers(&self) -> impl Iterator<Item = (&ContainerFacts, &Run)> {
        self.facts.containers.iter().zip(&self.runs)
    }

    /// A quota counts a new or edited pod a moment before the controller is told of it.
    fn is_known(&self) -> bool {
        !self.deleted && self.facts.version > <_>::default()
    }
}

/// What a pod's owner has done to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Idle,
    Resized,
    Forged,
}

/// A container as the kernel has it.
#[derive(Clone, Default)]
pub(crate) struct Run {
    pub(crate) cpu_wanted: Millicores,
    pub(crate) memory_wanted: Bytes,
    /// The memory that is added to `memory_wanted` each second, until the container restarts.
    pub(crate) leak: Bytes,
    pub(crate) page_cache: Bytes,
    /// The size of the files that it keeps reading.
    pub(crate) reads: Bytes,
    pub(crate) runtime: Runtime,
    /// The memory limit below which the container exits as it starts.
    pub(crate) needs_to_start: Bytes,
    is_starting: bool,
    /// Whether a probe may run. It finds `reads` to be in use at once.
    pub(crate) is_probed: bool,
    /// Neighbours take the CPU that it has not requested.
    pub(crate) contended: bool,
    pub(crate) enforced: Size,
    /// The sizes that were enforced earlier, in order.
    pub(crate) former: Vec<Size>,
    /// The size that the user gave the container.
    original: Size,
    allowed_raises: Vec<promises::AllowedRaise>,
    pub(crate) brake: brake::Brake,
    episodes: BTreeMap<headroom_model::Harm, (Event, Size)>,
}

impl World {
    pub(crate) fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.now = self.now + Duration::from_secs(1);
            self.serve_writes();
            self.land_late_writes();
            self.serve_edits();
            self.publish_rules();
            self.run_autoscalers();
            for index in 0..self.pods.len() {
                if !self.pods[index].deleted && self.pods[index].facts.unstarted_since.is_none() {
                    self.sync_pod(index);
                    self.watch_pod(index);
                }
            }
            for node in 0..self.nodes.len() {
                self.report(node, Report::Heartbeat);
            }
            let mut wakes = 0;
            while self.is_due_to_wake() {
                assert!(wakes <= self.pods.len(), "the timers spin");
                self.send(Input::Wake);
                wakes += 1;
            }
            self.wake_standby();
            self.check_promises();
        }
    }

    #[track_caller]
    pub(crate) fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        for _ in 0..3600 {
            if done(self) {
                return;
            }
            self.run(1);
        }
        panic!("it never happened");
    }

    /// Passes one input to the controller, and says how many writes came of it.
    pub(crate) fn send(&mut self, input: Input) -> usize {
        let before = self.writes.len();
        self.tell_standby(&input);
        let Some(now) = self.leaders_time() else { return 0 };
        for effect in self.controller.step(input, now) {
            self.digest.add(&effect, self.now);
            match effect {
                Effect::Write(write) => {
                    let index = self.index_of(&write.pod.uid);
                    self.check_write(index, &write);
                    if self.pods[index].is_upkeep(&write) {
                        self.upkeep.push(self.now);
                    } else {
                        self.writes.push((index, (*write).clone()));
                    }
                    self.pending.push_back(*write);
                }
                Effect::Evict(pod) => self.evictions.push(self.index_of(&pod.uid)),
                Effect::Edit(id, edits) => {
                    self.check_edits(&id, &edits);
                    self.pending_edits.insert(id, edits);
                }
                Effect::Notify(notice) => self.notices.push(*notice),
                Effect::Publish(status) => self.store(*status),
                Effect::Direct(_, Directive::Pods(pods)) => {
                    for pod in &pods {
                        self.obey(pod);
                    }
                }
                Effect::Direct(_, Directive::Pod(pod)) => self.obey(&pod),
                Effect::Direct(_, Directive::Brake(permit)) => self.permit(&permit),
                Effect::Direct(_, Directive::Forget(_)) => {}
                Effect::Refuse(..) => self.refusals += 1,
                Effect::Unplaced(..) => self.unplaced_kills += 1,
            }
        }
        self.writes.len() - before
    }

    fn store(&mut self, status: WorkloadStatus) {
        let held = status.held.iter().map(|held| held.count).max().unwrap_or(0);
        assert!(held <= status.pods.running, "more pods are held than run: {:?}", status.held);
        if self.loses_statuses {
            return;
        }
        if let Some(waiting) = &mut self.outage {
            return waiting.push(status);
        }
        let workload = self.workloads.iter_mut().find(|workload| workload.id == status.id).unwrap();
        workload.stored.record = status.record.clone();
        workload.stored.recordings = status.recordings.clone();
        workload.stored.checkpoints.extend(status.checkpoints.clone());
        let stored = Input::Inherited(status.id.clone(), Box::new(workload.stored.clone()));
        workload.status = Some(status);
        self.publications += 1;
        self.tell_standby(&stored);
    }

    pub(crate) fn change_workload(&mut self, index: usize, change: impl FnOnce(&mut Workload)) {
        change(&mut self.workloads[index]);
        self.send(self.workloads[index].managed());
    }

    pub(crate) fn change_node(&mut self, index: usize, change: impl FnOnce(&mut NodeFacts)) {
        let node = &mut self.nodes[index];
        change(&mut node.facts);
        let input = Input::Node(node.name.clone(), node.facts.clone());
        self.send(input);
    }

    pub(crate) fn change_cluster(&mut self, change: impl FnOnce(&mut ClusterFacts)) {
        change(&mut self.facts);
        self.send(Input::Cluster(self.facts.clone()));
    }

    pub(crate) fn load(&mut self, pod: usize, cpu: &str, memory: &str) {
        let run = &mut self.pods[pod].runs[0];
        (run.cpu_wanted, run.memory_wanted) = (cpu.parse().unwrap(), memory.parse().unwrap());
    }

    /// The spec of the pod's first container.
    pub(crate) fn spec(&self, pod: usize) -> Size {
        self.pods[pod].facts.containers[0].spec
    }

    pub(crate) fn specs(&self, pod: usize) -> Vec<Size> {
        namespace::specs(&self.pods[pod].facts)
    }

    pub(crate) fn status(&self) -> &WorkloadStatus {
        self.workloads[0].status.as_ref().unwrap()
    }

    pub(crate) fn count(&self, reason: &str) -> usize {
        self.notices.iter().filter(|notice| notice.reason() == reason).count()
    }

    /// Whether something was held or withdrawn for this reason.
    pub(crate) fn held(&self, reason: &str) -> bool {
        self.notices.iter().any(|notice| is_held_for(notice, reason))
    }

    /// The sizes that the API server accepted for the pod's containers, in order.
    pub(crate) fn resizes(&self, pod: usize) -> Vec<Size> {
        self.pods[pod].accepted.clone()
    }

    pub(crate) fn log(&self) -> Vec<String> {
        let line = |notice: &Notice| format!("{} {} {notice}", notice.pod.name, notice.reason());
        self.notices.iter().map(line).collect()
    }

    fn index_of(&self, uid: &headroom_model::PodUid) -> usize {
        self.pods.iter().position(|pod| pod.facts.id.uid == *uid).unwrap()
    }
}

fn is_held_for(notice: &Notice, reason: &str) -> bool {
    matches!(&notice.outcome, Outcome::Held(hold) | Outcome::Withdrawn(hold) if hold.reason() == reason)
}

/// A failing test shows what led up to it.
impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let shown = std::env::var("HEADROOM_NOTICES").map_or(20, |text| text.parse().unwrap());
            eprintln!("the last notices: {:#?}", &log[log.len().saturating_sub(shown)..]);
        }
    }
}
