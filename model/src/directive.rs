//! What the controller tells an agent, which has no Kubernetes permission to find it out.

use std::time::Duration;

use crate::{ContainerId, ContainerName, Namespace, PodUid, Ratio, brake::BrakePermit};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Directive {
    /// All the node's pods, sent on each connection. The list replaces all earlier ones.
    Pods(Vec<PodDirective>),
    Pod(PodDirective),
    Forget(PodUid),
    Brake(BrakePermit),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodDirective {
    pub uid: PodUid,
    pub namespace: Namespace,
    pub name: String,
    pub containers: Vec<(ContainerId, ContainerName)>,
    pub thresholds: Thresholds,
    pub summary_interval: Duration,
    /// Whether a policy covers the pod, so that its samples would be kept.
    pub is_covered: bool,
}

impl PodDirective {
    /// The interval for a pod that no directive names.
    pub const DEFAULT_SUMMARY_INTERVAL: Duration = Duration::from_mins(1);
}

/// The levels at which episodes begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, smart_default::SmartDefault)]
pub struct Thresholds {
    /// Share of time stopped by a CPU quota.
    #[default(Ratio::percent(20))]
    pub throttled: Ratio,
    /// Share of time waiting for a CPU.
    #[default(Ratio::percent(40))]
    pub cpu_pressure: Ratio,
    /// Share of time stalled on memory.
    #[default(Ratio::percent(10))]
    pub memory_pressure: Ratio,
    /// Unreclaimable memory as a share of the limit.
    #[default(Ratio::percent(90))]
    pub memory_near_limit: Ratio,
}

impl Thresholds {
    /// Throttling that has cost more than this is no brief burst, however soon it did so. Pressure
    /// has no such bar, since one hiccup of a hypervisor would pass it.
    pub const BRIEF_BURST: Duration = Duration::from_millis(300);
}
