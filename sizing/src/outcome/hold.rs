//! Every reason for not doing something.

use derive_more::Display;
use headroom_model::{Bytes, Millicores, Name, Resource, Timestamp};
use strum::IntoStaticStr;

use crate::facts::{Exemption, ResizeCondition};

/// Why a size is not given. Users see its sentence, and its name unless `serialize` gives another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
pub enum Hold {
    #[display("the policy is paused")]
    PolicyPaused,
    #[display("the namespace has the annotation headroom.dev/freeze")]
    NamespaceFrozen,
    #[display("Headroom is paused for the whole cluster")]
    ClusterPaused,
    #[display("cooling down until {}", utc(*until))]
    Cooldown { until: Timestamp },
    #[display("the time is outside the policy's schedule")]
    OutsideSchedule,
    #[display("the workload is rolling out")]
    MidRollout,
    #[display(
        "the VerticalPodAutoscaler {_0} also updates it; \
         set its updateMode to Off, and remove any startupBoost"
    )]
    VpaConflict(String),
    #[display("the VerticalPodAutoscaler that is its source has no target yet")]
    AwaitingVpa,
    #[display("the SLO guardrails have yet to pass the change")]
    GuardrailPending,
    #[display("an SLO guardrail has no data: {_0}")]
    GuardrailNoData(String),
    #[display("many workloads were reverted at once, so nothing is reduced until {}", utc(*until))]
    RevertStorm { until: Timestamp },
    #[display("a new leader is still reading the cluster")]
    CatchingUp,

    #[strum(serialize = "Unresizable")]
    Exempt(Exemption),
    #[display("its undo record cannot be read: {_0}")]
    UnreadableRecord(String),
    #[display("someone else resized it in place, and their size stands")]
    UserEdit,
    #[display("it is not Ready, and gets no planned change until it is")]
    NotReady,
    #[display("a container keeps exiting")]
    CrashLoop,
    #[display("it is short of {_0} now, so none is taken away")]
    Harmed(Resource),
    #[display("the node's agent is not reporting, so nothing there shrinks")]
    AgentSilent,
    #[display(
        "its node's kernel has no PSI, so the harm of a lower cpu request would go unseen; \
         boot the node with psi=1"
    )]
    NoPsi,
    #[display(
        "the policy asks for the brake, but the node's agent cannot set it; \
         install with the chart's agent.brake.enabled, and with agent.seLinuxOptions where SELinux denies it"
    )]
    NoBrake,
    #[display(
        "the policy asks for the brake, but something else has set a container's memory.high, \
         as the kubelet's MemoryQoS does; turn one of the two off"
    )]
    #[strum(serialize = "NoBrake")]
    ForeignMemoryHigh,
    #[display(
        "the policy asks for the brake, but a liveness or start-up probe would kill a container \
         that is held; let the probe fail for 4 s or more"
    )]
    #[strum(serialize = "NoBrake")]
    ProbeForbidsHold,
    #[display(
        "the policy asks for the cache probe, but the node's agent may not write to cgroups; \
         install with the chart's agent.brake.enabled"
    )]
    NoCacheProbe,
    #[display(
        "the policy asks for the cache probe, but the node's kernel has no memory.reclaim; \
         use a node with Linux 5.19 or later"
    )]
    #[strum(serialize = "NoCacheProbe")]
    NoMemoryReclaim,

    #[display("the change would alter the pod's QoS class, which a resize cannot do")]
    QosClass,
    /// A Guaranteed pod's request cannot move without its limit, which the policy leaves alone.
    #[display(
        "a Guaranteed pod's {_0} request must equal its limit; \
         set {_0}.controlledValues: RequestsAndLimits to move both"
    )]
    #[strum(serialize = "QosClass")]
    Guaranteed(Resource),
    #[display(
        "its resizePolicy restarts it on a {_0} change; \
         set updateStrategy.allowContainerRestart to allow that"
    )]
    WouldRestart(Resource),
    #[display("the resize would restart it, and the last pod that was restarted is not Ready yet")]
    Restarting,
    #[display("the resize would restart it, and the PodDisruptionBudget {_0} allows no disruption")]
    DisruptionBudget(Name),
    #[display("{_0} does not fall under what you wrote; set {_0}.allowDecrease to allow that")]
    DecreaseNotAllowed(Resource),
    #[display(
        "a Guaranteed pod's cpu request must equal its limit, which falls only once an agent has \
         measured its bursts"
    )]
    BurstsUnknown,
    #[display("a smaller size was reverted within the last day")]
    RevertFloor,
    #[display(
        "the node keeps the {_0} that an init container requests for the pod's whole life; \
         lower that request"
    )]
    InitContainer(Resource),
    #[display(
        "before Kubernetes 1.36, an init container cannot be resized; \
         delete the pod, and its successor gets the size"
    )]
    #[strum(serialize = "InitContainer")]
    InitContainerFixed,
    #[display(
        "before Kubernetes 1.36, a pod with pod-level resources cannot be resized; \
         only a new pod gets another size"
    )]
    PodLevelResources,
    #[display("the pod-level {_0} has to cover what its containers are given")]
    #[strum(serialize = "PodLevelResources")]
    WithinPod(Resource),
    #[display(
        "before Kubernetes 1.36, this cut could not be taken back in place; \
         set updateStrategy.allowIrreversibleDecrease to allow it"
    )]
    Irreversible,
    #[display("a Job's pods are sized only as they are created; set updateStrategy.initialSizing")]
    InitialSizingOff,
    #[display(
        "it has no {_0} request, and a running pod cannot be given one; \
         set one in the template, or set addMissingRequests"
    )]
    NoRequest(Resource),
    #[display("it has no {_0} limit of its own to raise")]
    NoLimit(Resource),
    #[display(
        "its {_0} request has reached its limit; \
         raise the limit or set controlledValues: RequestsAndLimits"
    )]
    RequestAtLimit(Resource),
    #[display("cpu is capped at {_0}; set cpu.maxAllowed higher to allow more")]
    #[strum(serialize = "Capped")]
    CpuCeiling(Millicores),
    #[display(
        "memory is capped at {_0}; look for a leak, or set memory.maxAllowed higher to allow more"
    )]
    #[strum(serialize = "Capped")]
    MemoryCeiling(Bytes),
    #[display("the memory in use, page cache included, is too near the new limit")]
    MemoryInUse,
    #[display("before Kubernetes 1.34, a memory limit cannot be lowered in place")]
    MemoryLimitFixed,
    #[display("its runtime sized its heap when it started, and may outgrow the new limit")]
    HeapFixed,
    #[display("a higher limit did not lessen its refaults, so it is taken to stream through files")]
    FutileRaise,
    #[display("a HorizontalPodAutoscaler scales on its {_0} request, and would be moved")]
    Autoscaler(Resource),
    #[display("a LimitRange does not allow that much or that little {_0}")]
    LimitRange(Resource),
    #[display(
        "a resize would add a LimitRange's default {_0} value for good; \
         delete the pod, and its successor can be resized"
    )]
    #[strum(serialize = "LimitRange")]
    LimitRangeDefault(Resource),
    #[display("a ResourceQuota has no {_0} to spare, beside room for one more pod")]
    #[strum(serialize = "ResourceQuota")]
    Quota(Resource),
    #[display("a ResourceQuota might refuse the pod once it has a {_0} request")]
    #[strum(serialize = "ResourceQuota")]
    QuotaScope(Resource),
    #[display("this minute's budget for {_0} growth is spent")]
    Budget(Resource),
    #[display("{_0} is at the ceiling in ClusterSizingDefaults")]
    ClusterCeiling(Resource),

    #[display("the node has no {_0} to spare")]
    NodeFull(Resource),
    #[display("the node is under pressure")]
    NodePressure,
    #[display("the node itself ran out of memory, which a larger limit would not cure")]
    NodeOom,
    #[display("the node's capacity is not known")]
    NodeUnknown,

    #[display("the kubelet deferred the resize: {_0}")]
    Deferred(String),
    #[display("the kubelet found the resize infeasible: {_0}")]
    Infeasible(String),
    #[display("the resize did not finish: {_0}")]
    Stuck(String),
    #[display("the API server refused the write: {}", _0.message)]
    Rejected(Rejection),
    #[display("it would have to be evicted, and no other replica is Ready")]
    LastReplica,
    #[display("it would have to be evicted, and an annotation tells node autoscalers not to")]
    DoNotDisrupt,
    #[display(
        "the webhook did not size the last evicted pod's successor, so no more are evicted; \
         run `kubectl headroom doctor`"
    )]
    SuccessorUnsized,
    #[display("the eviction was refused: {_0}")]
    EvictionRefused(String),
}

/// The API server's refusal of a write.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rejection {
    pub kind: RejectionKind,
    /// The API server's own words.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RejectionKind {
    /// 403 with the cause `NodeCapacity`.
    NodeCapacity,
    /// Any other 403: RBAC, a quota, a LimitRange or an admission policy.
    Forbidden,
    /// 400 or 422.
    Invalid,
}

impl Hold {
    /// Returns the hold for a resize that the kubelet is not applying, or `None` if it is.
    pub(crate) fn of_kubelet(condition: &ResizeCondition) -> Option<Self> {
        match condition {
            ResizeCondition::Infeasible(why) => Some(Self::Infeasible(why.to_string())),
            ResizeCondition::Deferred(why) => Some(Self::Deferred(why.to_string())),
            ResizeCondition::Error(why) => Some(Self::Stuck(why.to_string())),
            ResizeCondition::InProgress => None,
        }
    }

    /// A stable word for conditions, Events and metric labels.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Exempt(Exemption::SkipAnnotation) => "Skipped",
            _ => self.into(),
        }
    }

    /// Names the policy field, annotation or kernel parameter that would lift the hold.
    pub fn setting(&self, resource: Resource) -> Option<String> {
        Some(match self {
            Self::DecreaseNotAllowed(_) => format!("{resource}.allowDecrease"),
            Self::Guaranteed(_) | Self::RequestAtLimit(_) => format!("{resource}.controlledValues"),
            Self::CpuCeiling(_) | Self::MemoryCeiling(_) => format!("{resource}.maxAllowed"),
            Self::WouldRestart(_) => "updateStrategy.allowContainerRestart".into(),
            Self::Irreversible => "updateStrategy.allowIrreversibleDecrease".into(),
            Self::NoRequest(_) => "addMissingRequests".into(),
            Self::InitialSizingOff => "updateStrategy.initialSizing".into(),
            Self::Autoscaler(_) => "headroom.dev/auto-tune".into(),
            Self::Exempt(Exemption::SkipAnnotation) => "headroom.dev/skip".into(),
            Self::NoPsi => "psi=1".into(),
            _ => return None,
        })
    }

    /// Whether the hold can keep a request of this resource from changing.
    pub(crate) fn bears_on(&self, resource: Resource) -> bool {
        match self {
            Self::Harmed(held)
            | Self::WouldRestart(held)
            | Self::InitContainer(held)
            | Self::Guaranteed(held)
            | Self::RequestAtLimit(held)
            | Self::Autoscaler(held)
            | Self::LimitRange(held)
            | Self::Quota(held)
            | Self::QuotaScope(held)
            | Self::WithinPod(held)
            | Self::ClusterCeiling(held)
            | Self::NodeFull(held) => *held == resource,
            Self::NoPsi | Self::CpuCeiling(_) => resource == Resource::Cpu,
            Self::MemoryCeiling(_)
            | Self::MemoryInUse
            | Self::MemoryLimitFixed
            | Self::HeapFixed => resource == Resource::Memory,
            _ => true,
        }
    }
}

fn utc(time: Timestamp) -> jiff::Timestamp {
    Timestamp::from_unix_seconds(time.unix_seconds()).into()
}
