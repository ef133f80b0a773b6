//! What Kubernetes says about the cluster, cut down to what decisions need.
//!
//! Nothing here changes on a heartbeat, so equal facts need not be passed in again.

mod autoscaler;
mod namespace;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use headroom_model::{
    Amount, Capacity, ContainerId, ContainerName, Namespace, NodeName, PodUid, Size, Timestamp,
};

pub use autoscaler::{HpaTarget, Position, Scaling, TunableHpa};
use headroom_model::SmallMap;
pub use namespace::{
    DisruptionBudget, Labels, LimitRatio, NamespaceFacts, PodScopes, Quota, QuotaScope, Range,
    Ranges, Requirement,
};

use crate::{recommend::Claims, record::PodRecord, settings::Allowance};

/// Three rounds of both metrics-server and the HPA controller, as they are usually set.
const METRICS_LAG: Duration = Duration::from_secs(45);

/// By name, not by UID, so that history outlives a workload that is deleted and made again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId {
    pub namespace: Namespace,
    pub kind: WorkloadKind,
    pub name: Arc<str>,
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind.name(), self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    ReplicationController,
    Job,
    CronJob,
    /// Any other owner of pods, such as an Argo `Rollout`.
    Other(Arc<str>),
}

impl WorkloadKind {
    pub fn name(&self) -> &str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
            Self::ReplicaSet => "ReplicaSet",
            Self::ReplicationController => "ReplicationController",
            Self::Job => "Job",
            Self::CronJob => "CronJob",
            Self::Other(kind) => kind,
        }
    }

    /// Whether its pods run to completion.
    pub const fn is_batch(&self) -> bool {
        matches!(self, Self::Job | Self::CronJob)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "any of them can hold at once")]
pub struct WorkloadFacts {
    /// The template's containers and native sidecars.
    pub template: SmallMap<ContainerName, TemplateContainer>,
    pub init_containers: Vec<InitContainer>,
    /// If this is set, the sizes in `template` come from an annotation, which says what they were.
    pub persisted: Option<Persisted>,
    /// It has the skip annotation.
    pub skipped: bool,
    /// It was made from a custom resource, whose operator would write its own template back.
    pub has_operator: bool,
    /// Pods of an older template are still being replaced. A pod that is merely unready is not a rollout.
    pub rolling_out: bool,
    /// A `VerticalPodAutoscaler`'s targets, when the policy takes them in place of usage.
    pub external: BTreeMap<ContainerName, Size>,
    /// The policy takes a VPA's targets, and none has been read. Usage is no stand-in for them.
    pub awaiting_external: bool,
    pub scaling: Vec<Scaling>,
    /// When an HPA last changed its replicas.
    pub rescaled: Option<Timestamp>,
    /// The name of a `VerticalPodAutoscaler` that also updates these pods.
    pub rival: Option<String>,
}

impl WorkloadFacts {
    /// When its HPA's metrics will have caught up with the replicas, if they have not by now. A
    /// request cut to suit the mean of the old count would make the HPA scale up again.
    pub(crate) fn metrics_lag_until(&self, now: Timestamp) -> Option<Timestamp> {
        Some(self.rescaled? + METRICS_LAG).filter(|&end| now < end)
    }

    /// Whether an HPA scales on this container's request of the resource.
    pub(crate) fn is_scaled_on<A: Amount>(&self, container: &ContainerName) -> bool {
        self.scaling.iter().any(|metric| metric.covers::<A>(container))
    }
}

/// What Headroom has written into a template.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Persisted {
    /// The ID of the change, as the annotation has it.
    pub change: String,
    /// The sizes that the template has now.
    pub sizes: SmallMap<ContainerName, Size>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TemplateContainer {
    pub image: String,
    /// With requests defaulted to limits, as the API server does for pods.
    pub size: Size,
    pub claims: Claims,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodRef {
    pub uid: PodUid,
    pub namespace: Namespace,
    pub name: Arc<str>,
}

/// A `resourceVersion`. Those of one object are ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u64);

/// Every pod that is bound to a node is passed in, managed or not, because all take room on it.
#[derive(Clone, Debug, PartialEq)]
pub struct PodFacts {
    pub id: PodRef,
    pub version: Version,
    pub node: NodeName,
    /// The top of the owner chain.
    pub workload: Option<WorkloadId>,
    pub phase: PodPhase,
    pub ready: bool,
    /// Why Headroom must leave it alone, if it must.
    pub exempt: Option<Exemption>,
    pub resize: Option<ResizeCondition>,
    /// Containers and native sidecars.
    pub containers: Vec<ContainerFacts>,
    pub init_containers: Vec<InitContainer>,
    /// Requests beyond the containers': runtime overhead, and any excess of pod-level requests.
    pub overhead: Capacity,
    pub record: StoredRecord,
    pub scopes: PodScopes,
    /// For disruption budgets, and so only if a resize can restart one of its containers.
    pub labels: Labels,
    /// It asks node autoscalers not to evict it before then.
    pub do_not_disrupt_until: Option<Timestamp>,
    /// When the kubelet took it, while none of its containers has ever been started.
    pub unstarted_since: Option<Timestamp>,
}

impl PodFacts {
    /// A pending pod with no containers.
    pub fn new(id: PodRef, node: NodeName) -> Self {
        Self {
            id,
            version: Version::default(),
            node,
            workload: None,
            phase: PodPhase::Pending,
            ready: false,
            exempt: None,
            resize: None,
            containers: Vec::new(),
            init_containers: Vec::new(),
            overhead: Capacity::default(),
            record: StoredRecord::Absent,
            scopes: PodScopes::default(),
            labels: Labels::new(),
            do_not_disrupt_until: None,
            unstarted_since: None,
        }
    }
}

/// One that runs to its end before the others start. The pod keeps its room for life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InitContainer {
    pub size: Size,
    /// How many native sidecars are listed before it, and so run beside it.
    pub after_sidecars: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodPhase {
    Pending,
    Running,
    /// Being deleted. It still takes room.
    Terminating,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exemption {
    SkipAnnotation,
    /// One of Headroom's own pods.
    Headroom,
    StaticPod,
    Windows,
    PodLevelResources,
}

/// What the kubelet says of the resize in the spec. A condition about an older generation is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResizeCondition {
    InProgress,
    /// Accepted, but applying it failed. The kubelet tries again.
    Error(String),
    Deferred(String),
    Infeasible(String),
}

/// What the pod's annotations hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum StoredRecord {
    /// None, or a copy of another pod's.
    #[default]
    Absent,
    Found(Box<PodRecord>),
    /// Damaged or of a newer version, with the cause.
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerFacts {
    pub name: ContainerName,
    /// Listed under `initContainers`.
    pub sidecar: bool,
    pub spec: Size,
    /// From the pod's status. While the container is down, it only repeats what was allocated.
    pub actual: Option<Size>,
    pub restart_on_cpu_resize: bool,
    pub restart_on_memory_resize: bool,
    /// The shortest stall for which a liveness or start-up probe could have it killed.
    pub probes_allow: Option<Duration>,
    /// The current run, or the latest if it is down.
    pub id: Option<ContainerId>,
    /// `None` while it is down.
    pub running_since: Option<Timestamp>,
    pub restarts: u32,
    /// The latest run that ended.
    pub last_exit: Option<Exit>,
}

impl ContainerFacts {
    /// One that has not been started.
    pub const fn new(name: ContainerName, spec: Size) -> Self {
        Self {
            name,
            sidecar: false,
            spec,
            actual: None,
            restart_on_cpu_resize: false,
            restart_on_memory_resize: false,
            probes_allow: None,
            id: None,
            running_since: None,
            restarts: 0,
            last_exit: None,
        }
    }

    /// Whether its `resizePolicy` restarts it on a change of either resource.
    pub const fn may_restart(&self) -> bool {
        self.restart_on_cpu_resize || self.restart_on_memory_resize
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub id: ContainerId,
    /// Reason `OOMKilled` or exit code 137. The runtime often misses the reason.
    pub killed: bool,
    /// Reason `OOMKilled`.
    pub out_of_memory: bool,
    /// Any exit code but 0.
    pub failed: bool,
    pub at: Timestamp,
    /// Zero if it could not be started.
    pub ran: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeFacts {
    pub allocatable: Capacity,
    pub memory_pressure: bool,
    /// Disk or PID pressure.
    pub other_pressure: bool,
    /// The kubelet's minor version: 34 for 1.34.
    pub minor_version: u32,
    /// DaemonSets are sized per class: the instance type, or else the node's shape.
    pub class: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterFacts {
    pub paused: bool,
    /// What is known may be older than the last leader's writes.
    pub catching_up: bool,
    /// The API server's minor version.
    pub minor_version: u32,
    /// How much requests may grow in a minute, over all policies.
    pub budget: Allowance,
}

/// What one SLO guardrail says about a change. A later variant outweighs an earlier one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GuardrailResult {
    Pass,
    /// The change is younger than the guardrail's window.
    NotDue,
    /// With the cause. It holds the rollout.
    NoData(String),
    Breach,
}
