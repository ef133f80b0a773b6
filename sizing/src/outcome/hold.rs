//! Every reason for not doing something.

use std::{fmt, sync::Arc};

use headroom_model::{Bytes, Millicores, Resource, Timestamp};

use crate::facts::{Exemption, ResizeCondition};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    PolicyPaused,
    NamespaceFrozen,
    ClusterPaused,
    Cooldown {
        until: Timestamp,
    },
    OutsideSchedule,
    MidRollout,
    Rival(String),
    AwaitingVpa,
    GuardrailPending,
    GuardrailSilent(String),
    RevertStorm {
        until: Timestamp,
    },
    CatchingUp,

    Exempt(Exemption),
    UnreadableRecord(String),
    UserEdit,
    NotReady,
    CrashLoop,
    Harmed(Resource),
    AgentSilent,
    NoPsi,
    NoBrake,
    ForeignMemoryHigh,
    ProbeForbidsHold,

    QosClass,
    /// A Guaranteed pod's request cannot move without its limit, which the policy leaves alone.
    Guaranteed(Resource),
    WouldRestart(Resource),
    Restarting,
    DisruptionBudget(Arc<str>),
    DecreaseNotAllowed(Resource),
    RevertFloor,
    InitContainer(Resource),
    InitialSizingOff,
    NoRequest(Resource),
    NoLimit(Resource),
    RequestAtLimit(Resource),
    CpuCeiling(Millicores),
    MemoryCeiling(Bytes),
    MemoryInUse,
    MemoryLimitFixed,
    HeapFixed,
    FutileRaise,
    Autoscaler(Resource),
    LimitRange(Resource),
    LimitRangeDefault(Resource),
    Quota(Resource),
    Budget(Resource),
    ClusterCeiling(Resource),

    NodeFull(Resource),
    NodePressure,
    NodeOom,
    NodeUnknown,

    Deferred(String),
    Infeasible(String),
    Stuck(String),
    Rejected(Rejection),
    LastReplica,
    DoNotDisrupt,
    SuccessorUnsized,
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
            ResizeCondition::Infeasible(why) => Some(Self::Infeasible(why.clone())),
            ResizeCondition::Deferred(why) => Some(Self::Deferred(why.clone())),
            ResizeCondition::Error(why) => Some(Self::Stuck(why.clone())),
            ResizeCondition::InProgress => None,
        }
    }

    /// A stable word for conditions, Events and metric labels.
    pub const fn reason(&self) -> &'static str {
        match self {
            Self::PolicyPaused => "PolicyPaused",
            Self::NamespaceFrozen => "NamespaceFrozen",
            Self::ClusterPaused => "ClusterPaused",
            Self::Cooldown { .. } => "Cooldown",
            Self::OutsideSchedule => "OutsideSchedule",
            Self::MidRollout => "MidRollout",
            Self::Rival(_) => "VpaConflict",
            Self::AwaitingVpa => "AwaitingVpa",
            Self::GuardrailPending => "GuardrailPending",
            Self::GuardrailSilent(_) => "GuardrailNoData",
            Self::RevertStorm { .. } => "RevertStorm",
            Self::Exempt(Exemption::SkipAnnotation) => "Skipped",
            Self::Exempt(Exemption::PodLevelResources) => "PodLevelResources",
            Self::Exempt(_) => "Unresizable",
            Self::UnreadableRecord(_) => "UnreadableRecord",
            Self::UserEdit => "UserEdit",
            Self::NotReady => "NotReady",
            Self::CrashLoop => "CrashLoop",
            Self::Harmed(_) => "Harmed",
            Self::CatchingUp => "CatchingUp",
            Self::AgentSilent => "AgentSilent",
            Self::NoBrake | Self::ForeignMemoryHigh | Self::ProbeForbidsHold => "NoBrake",
            Self::NoPsi => "NoPsi",
            Self::QosClass | Self::Guaranteed(_) => "QosClass",
            Self::WouldRestart(_) => "WouldRestart",
            Self::Restarting => "Restarting",
            Self::DisruptionBudget(_) => "DisruptionBudget",
            Self::DecreaseNotAllowed(_) => "DecreaseNotAllowed",
            Self::RevertFloor => "RevertFloor",
            Self::InitContainer(_) => "InitContainer",
            Self::InitialSizingOff => "InitialSizingOff",
            Self::NoRequest(_) => "NoRequest",
            Self::NoLimit(_) => "NoLimit",
            Self::RequestAtLimit(_) => "RequestAtLimit",
            Self::CpuCeiling(_) | Self::MemoryCeiling(_) => "Capped",
            Self::MemoryInUse => "MemoryInUse",
            Self::MemoryLimitFixed => "MemoryLimitFixed",
            Self::HeapFixed => "HeapFixed",
            Self::FutileRaise => "FutileRaise",
            Self::Autoscaler(_) => "Autoscaler",
            Self::LimitRange(_) | Self::LimitRangeDefault(_) => "LimitRange",
            Self::Quota(_) => "ResourceQuota",
            Self::Budget(_) => "Budget",
            Self::ClusterCeiling(_) => "ClusterCeiling",
            Self::NodeFull(_) => "NodeFull",
            Self::NodePressure => "NodePressure",
            Self::NodeOom => "NodeOom",
            Self::NodeUnknown => "NodeUnknown",
            Self::Deferred(_) => "Deferred",
            Self::Infeasible(_) => "Infeasible",
            Self::Stuck(_) => "Stuck",
            Self::Rejected(_) => "Rejected",
            Self::LastReplica => "LastReplica",
            Self::DoNotDisrupt => "DoNotDisrupt",
            Self::SuccessorUnsized => "SuccessorUnsized",
            Self::EvictionRefused(_) => "EvictionRefused",
        }
    }

    /// Names the policy field, annotation or kernel parameter that would lift the hold.
    pub fn setting(&self, resource: Resource) -> Option<String> {
        Some(match self {
            Self::DecreaseNotAllowed(_) => format!("{resource}.allowDecrease"),
            Self::Guaranteed(_) | Self::RequestAtLimit(_) => format!("{resource}.controlledValues"),
            Self::CpuCeiling(_) | Self::MemoryCeiling(_) => format!("{resource}.maxAllowed"),
            Self::WouldRestart(_) => "updateStrategy.allowContainerRestart".into(),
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

impl fmt::Display for Hold {
    #[expect(clippy::too_many_lines, reason = "it is a table, with one sentence per reason")]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sentence: &str = match self {
            Self::PolicyPaused => "the policy is paused",
            Self::NamespaceFrozen => "the namespace has the annotation headroom.dev/freeze",
            Self::ClusterPaused => "Headroom is paused for the whole cluster",
            Self::Cooldown { until } => &format!("cooling down until {}", Utc(*until)),
            Self::OutsideSchedule => "the time is outside the policy's schedule",
            Self::MidRollout => "the workload is rolling out",
            Self::Rival(name) => &format!(
                "the VerticalPodAutoscaler {name} also updates it; set its updateMode to Off, and remove any startupBoost"
            ),
            Self::AwaitingVpa => "the VerticalPodAutoscaler that is its source has no target yet",
            Self::GuardrailPending => "the SLO guardrails have yet to pass the change",
            Self::GuardrailSilent(cause) => &format!("an SLO guardrail has no data: {cause}"),
            Self::RevertStorm { until } => &format!(
                "many workloads were reverted at once, so nothing is reduced until {}",
                Utc(*until)
            ),
            Self::Exempt(exemption) => match exemption {
                Exemption::SkipAnnotation => "it has the annotation headroom.dev/skip",
                Exemption::Headroom => "Headroom never resizes itself",
                Exemption::StaticPod => "Kubernetes cannot resize a static pod",
                Exemption::Windows => "Kubernetes cannot resize a Windows pod",
                Exemption::PodLevelResources => {
                    "it sets pod-level resources; set them on its containers instead"
                }
            },
            Self::UnreadableRecord(cause) => &format!("its undo record cannot be read: {cause}"),
            Self::UserEdit => "someone else resized it in place, and their size stands",
            Self::NotReady => "it is not Ready, and gets no planned change until it is",
            Self::Harmed(resource) => {
                &format!("it is short of {resource} now, so none is taken away")
            }
            Self::CatchingUp => "a new leader is still reading the cluster",
            Self::AgentSilent => "the node's agent is not reporting, so nothing there shrinks",
            Self::NoBrake => {
                "the policy asks for the brake, but the node's agent cannot set it; \
                 install with the chart's agent.brake.enabled"
            }
            Self::ForeignMemoryHigh => {
                "the policy asks for the brake, but something else has set a container's \
                 memory.high, as the kubelet's MemoryQoS does; turn one of the two off"
            }
            Self::ProbeForbidsHold => {
                "the policy asks for the brake, but a liveness or start-up probe would kill a \
                 container that is held; let the probe fail for 4 s or more"
            }
            Self::QosClass => {
                "the change would alter the pod's QoS class, which a resize cannot do"
            }
            Self::Guaranteed(resource) => &format!(
                "a Guaranteed pod's {resource} request must equal its limit; \
                 set {resource}.controlledValues: RequestsAndLimits to move both"
            ),
            Self::WouldRestart(resource) => &format!(
                "its resizePolicy restarts it on a {resource} change; \
                 set updateStrategy.allowContainerRestart to allow that"
            ),
            Self::CrashLoop => "a container keeps exiting",
            Self::NoPsi => {
                "its node's kernel has no PSI, so the harm of a lower cpu request would go unseen; \
                 boot the node with psi=1"
            }
            Self::Restarting => {
                "the resize would restart it, and the last pod that was restarted is not Ready yet"
            }
            Self::DisruptionBudget(name) => &format!(
                "the resize would restart it, and the PodDisruptionBudget {name} allows no disruption"
            ),
            Self::DecreaseNotAllowed(resource) => &format!(
                "{resource} does not fall under what you wrote; set {resource}.allowDecrease to allow that"
            ),
            Self::RevertFloor => "a smaller size was reverted within the last day",
            Self::InitContainer(resource) => &format!(
                "the node keeps the {resource} that an init container requests for the pod's whole life; \
                 lower that request"
            ),
            Self::InitialSizingOff => {
                "a Job's pods are sized only as they are created; set updateStrategy.initialSizing"
            }
            Self::LimitRangeDefault(resource) => &format!(
                "a resize would add a LimitRange's default {resource} value for good; \
                 delete the pod, and its successor can be resized"
            ),
            Self::DoNotDisrupt => {
                "it would have to be evicted, and an annotation tells node autoscalers not to"
            }
            Self::SuccessorUnsized => {
                "the webhook did not size the last evicted pod's successor, so no more are evicted; \
                 run `kubectl headroom doctor`"
            }
            Self::NoRequest(resource) => &format!(
                "it has no {resource} request, and adding one could not be undone; set one in the template"
            ),
            Self::NoLimit(resource) => &format!("it has no {resource} limit of its own to raise"),
            Self::RequestAtLimit(resource) => &format!(
                "its {resource} request has reached its limit; \
                 raise the limit or set controlledValues: RequestsAndLimits"
            ),
            Self::CpuCeiling(at) => {
                &format!("cpu is capped at {at}; set cpu.maxAllowed higher to allow more")
            }
            Self::MemoryCeiling(at) => &format!(
                "memory is capped at {at}; look for a leak, or set memory.maxAllowed higher to allow more"
            ),
            Self::MemoryInUse => {
                "the memory in use, page cache included, is too near the new limit"
            }
            Self::MemoryLimitFixed => {
                "before Kubernetes 1.34, a memory limit cannot be lowered in place"
            }
            Self::HeapFixed => {
                "its runtime sized its heap when it started, and may outgrow the new limit"
            }
            Self::FutileRaise => {
                "a higher limit did not lessen its refaults, so it is taken to stream through files"
            }
            Self::Autoscaler(resource) => &format!(
                "a HorizontalPodAutoscaler scales on its {resource} request, and would be moved"
            ),
            Self::LimitRange(resource) => {
                &format!("a LimitRange does not allow that much or that little {resource}")
            }
            Self::Quota(resource) => {
                &format!("a ResourceQuota has no {resource} to spare, beside room for one more pod")
            }
            Self::Budget(resource) => {
                &format!("this minute's budget for {resource} growth is spent")
            }
            Self::ClusterCeiling(resource) => {
                &format!("{resource} is at the ceiling in ClusterSizingDefaults")
            }
            Self::NodeFull(resource) => &format!("the node has no {resource} to spare"),
            Self::NodePressure => "the node is under pressure",
            Self::NodeOom => {
                "the node itself ran out of memory, which a larger limit would not cure"
            }
            Self::NodeUnknown => "the node's capacity is not known",
            Self::LastReplica => "it would have to be evicted, and no other replica is Ready",
            Self::EvictionRefused(message) => &format!("the eviction was refused: {message}"),
            Self::Deferred(message) => &format!("the kubelet deferred the resize: {message}"),
            Self::Infeasible(message) => {
                &format!("the kubelet found the resize infeasible: {message}")
            }
            Self::Stuck(message) => &format!("the resize did not finish: {message}"),
            Self::Rejected(rejection) => {
                &format!("the API server refused the write: {}", rejection.message)
            }
        };
        f.write_str(sentence)
    }
}

struct Utc(Timestamp);

impl fmt::Display for Utc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = i64::try_from(self.0.unix_seconds()).unwrap_or(i64::MAX);
        jiff::Timestamp::from_second(seconds).unwrap_or(jiff::Timestamp::MAX).fmt(f)
    }
}
