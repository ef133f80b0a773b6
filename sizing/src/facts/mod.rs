//! What Kubernetes says about the cluster, cut down to what decisions need. The controller passes
//! in [`ClusterFacts`], [`NamespaceFacts`], [`NodeFacts`], [`WorkloadFacts`] and [`PodFacts`].
//!
//! Nothing here changes on a heartbeat, so equal facts need not be passed in again.

mod autoscaler;
mod namespace;
mod role;

use std::{collections::BTreeMap, time::Duration};

use derive_more::Display;
use headroom_model::{
    Amount, Capacity, ContainerId, ContainerName, Name, Namespace, NodeName, PodUid, Size,
    SmallMap, Timestamp,
};

pub use autoscaler::{Hpa, HpaTarget, Position, Scaling, TunableHpa};
pub use namespace::{
    DisruptionBudget, Labels, LimitRatio, NamespaceFacts, PodScopes, Quota, QuotaScope, Range,
    Ranges, Requirement, Selector,
};
pub(crate) use role::containers_total;
pub use role::{POD_LEVEL, Role, reserved};

use crate::{
    recommend::Claims,
    record::{OwnValues, PodRecord},
    settings::Allowance,
};

/// How long an HPA's metrics lag: three default rounds of metrics-server and the HPA controller.
const METRICS_LAG: Duration = Duration::from_secs(45);

/// Identifies a workload by name and not by UID, so that its history survives being recreated.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{} {namespace}/{name}", kind.name())]
pub struct WorkloadId {
    pub namespace: Namespace,
    pub kind: WorkloadKind,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    ReplicationController,
    Job,
    CronJob,
    /// Any other owner of pods, such as an Argo `Rollout`.
    Other(Name),
}

impl WorkloadKind {
    pub fn name(&self) -> &str {
        if let Self::Other(kind) = self { kind } else { self.into() }
    }

    /// Whether its pods run to completion.
    pub const fn is_batch(&self) -> bool {
        matches!(self, Self::Job | Self::CronJob)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "any of them can hold at once")]
pub struct WorkloadFacts {
    /// The template's containers of every role.
    pub template: SmallMap<ContainerName, TemplateContainer>,
    /// What Headroom wrote into the template. `template` then has the annotated originals.
    pub persisted: Option<Persisted>,
    /// Whether the workload has the skip annotation.
    pub skipped: bool,
    /// Whether it was made from a custom resource, whose operator would write its template back.
    pub has_operator: bool,
    /// Whether pods of an older template are still being replaced. Unready pods alone do not count.
    pub rolling_out: bool,
    /// A `VerticalPodAutoscaler`'s targets, when the policy takes them in place of usage.
    pub external: BTreeMap<ContainerName, Size>,
    /// Whether the policy takes a VPA's targets and none has been read. Usage is not used instead.
    pub awaiting_external: bool,
    pub scaling: Vec<Scaling>,
    pub hpa: Option<Box<Hpa>>,
    /// The template's labels, by which disruption budgets select the pods.
    pub pod_labels: Labels,
    /// When an HPA last changed the replica count.
    pub rescaled: Option<Timestamp>,
    /// The name of a `VerticalPodAutoscaler` that also updates these pods.
    pub conflicting_vpa: Option<String>,
}

impl WorkloadFacts {
    /// Returns when the HPA's metrics will have caught up with the replica count, if they still
    /// lag. A request cut to suit the mean of the old count would make the HPA scale up again.
    pub(crate) fn metrics_lag_until(&self, now: Timestamp) -> Option<Timestamp> {
        Some(self.rescaled? + METRICS_LAG).filter(|&end| now < end)
    }

    /// Whether an HPA scales on this container's request of the resource.
    pub(crate) fn is_scaled_on<A: Amount>(&self, container: &ContainerName) -> bool {
        !self.role(container).is_init()
            && self.scaling.iter().any(|metric| metric.covers::<A>(container))
    }

    /// The role of a container. One that is injected into pods is in no template.
    pub(crate) fn role(&self, container: &ContainerName) -> Role {
        self.template.get(container).map(|written| written.role).unwrap_or_default()
    }

    pub(crate) fn has_pod_level_resources(&self) -> bool {
        self.template.get(POD_LEVEL).is_some()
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
    pub role: Role,
    pub image: String,
    /// The size, with requests defaulted to limits as the API server does for pods.
    pub size: Size,
    pub claims: Claims,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodRef {
    pub uid: PodUid,
    pub namespace: Namespace,
    pub name: Name,
}

/// A `resourceVersion`. Those of one object are ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u64);

/// A pod that is bound to a node. Unmanaged pods are passed in too, because they take room on it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodFacts {
    pub id: PodRef,
    pub version: Version,
    pub node: NodeName,
    /// The top of the owner chain.
    pub workload: Option<WorkloadId>,
    pub phase: PodPhase,
    pub ready: bool,
    /// Why Headroom must leave the pod alone, if it must.
    pub exempt: Option<Exemption>,
    pub resize: Option<ResizeCondition>,
    /// In the order of their roles.
    pub containers: Vec<ContainerFacts>,
    /// What the container runtime requests for itself.
    pub overhead: Capacity,
    pub record: StoredRecord,
    pub scopes: PodScopes,
    /// The labels, for disruption budgets. They are kept only if a resize can cause a restart.
    pub labels: Labels,
    /// The time until which the pod asks node autoscalers not to evict it.
    pub do_not_disrupt_until: Option<Timestamp>,
    /// When the kubelet accepted the pod, as long as none of its containers has ever started.
    pub unstarted_since: Option<Timestamp>,
}

impl PodFacts {
    /// Makes a pending pod with no containers.
    pub fn new(id: PodRef, node: NodeName) -> Self {
        Self { id, node, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodPhase {
    #[default]
    Pending,
    Running,
    /// The pod is being deleted, but still takes room on its node.
    Terminating,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Exemption {
    #[display("it has the annotation headroom.dev/skip")]
    SkipAnnotation,
    #[display("Headroom never resizes itself")]
    Headroom,
    #[display("Kubernetes cannot resize a static pod")]
    StaticPod,
    #[display("Kubernetes cannot resize a Windows pod")]
    Windows,
}

/// The kubelet's condition for the resize in the spec. One about an older generation is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResizeCondition {
    InProgress,
    /// The kubelet accepted the resize but failed to apply it, and will try again.
    Error(Name),
    Deferred(Name),
    Infeasible(Name),
}

/// The undo record in the pod's annotation.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum StoredRecord {
    /// The pod has no record, or only a copy of another pod's.
    #[default]
    Absent,
    Found(Box<PodRecord>),
    /// The record is damaged or from a newer version. The text gives the cause.
    Unreadable(Name),
}

impl StoredRecord {
    /// Returns the record, if the pod has a readable one.
    pub fn found(&self) -> Option<&PodRecord> {
        if let Self::Found(record) = self { Some(record) } else { None }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerFacts {
    pub name: ContainerName,
    pub role: Role,
    pub spec: Size,
    /// The values in `spec` that Headroom set, or `None` if the pod has no `managedFields`.
    pub own_values: Option<OwnValues>,
    /// The size in the pod's status. While the container is down, it only repeats the allocation.
    pub actual: Option<Size>,
    pub restart_on_cpu_resize: bool,
    pub restart_on_memory_resize: bool,
    /// The shortest stall for which a liveness or startup probe could kill the container.
    pub probes_allow: Option<Duration>,
    /// The ID of the current run, or of the latest if the container is down.
    pub id: Option<ContainerId>,
    /// When the current run started, or `None` while the container is down.
    pub running_since: Option<Timestamp>,
    pub restarts: u32,
    /// The latest run that ended.
    pub last_exit: Option<Box<Exit>>,
}

impl ContainerFacts {
    /// Makes a container that has not been started.
    pub fn new(name: ContainerName, spec: Size) -> Self {
        Self { name, spec, ..Self::default() }
    }

    /// Whether its `resizePolicy` restarts it on a change of either resource.
    pub const fn may_restart(&self) -> bool {
        self.restart_on_cpu_resize || self.restart_on_memory_resize
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub id: ContainerId,
    /// Whether the reason is `OOMKilled` or the exit code 137. The runtime often misses the reason.
    pub killed: bool,
    /// Whether the reason is `OOMKilled`.
    pub out_of_memory: bool,
    /// Whether the exit code is not 0.
    pub failed: bool,
    pub at: Timestamp,
    /// How long the container ran, or zero if it could not be started.
    pub ran: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeFacts {
    pub allocatable: Capacity,
    pub memory_pressure: bool,
    /// Whether the node has disk or PID pressure.
    pub other_pressure: bool,
    /// The kubelet's minor version: 34 for 1.34.
    pub minor_version: u32,
    /// The class by which DaemonSets are sized: the instance type, or else the node's shape.
    pub class: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterFacts {
    pub paused: bool,
    /// Whether a new leader's view may still be older than the last leader's writes.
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
    /// The guardrail has no data, for this cause. That holds the rollout.
    NoData(String),
    Breach,
}
