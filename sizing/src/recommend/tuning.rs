//! What a policy can say about how one container is sized.

use std::time::Duration;

use headroom_model::{Allotment, Amount, Bytes, Millicores, Ratio, RuntimeKind, Size, brake};

#[derive(Clone, Debug, PartialEq)]
pub struct Tuning {
    pub cpu: ResourceTuning<Millicores>,
    pub memory: ResourceTuning<Bytes>,
    pub history: History,
    /// The share of time for which a recommended CPU limit may be too low.
    pub throttling_target: Ratio,
    /// The memory per core of the CPU request. If set, it replaces sizing from memory usage.
    pub memory_per_core: Option<Bytes>,
    /// The margin above the memory in use, below which a limit is not lowered.
    pub decrease_usage_margin: Ratio,
    /// Whether the brake holds the container short of its limit, which must leave room for that.
    pub braked: bool,
    /// Overrides the kind that the template and the node show.
    pub runtime: Option<RuntimeKind>,
}

impl Tuning {
    /// Returns the baseline that a planned size asks of a container. It adds no value, and moves a
    /// limit only where the policy lets it.
    pub(crate) fn baseline(&self, planned: Size, has: Size, guaranteed: bool) -> Size {
        Size {
            cpu: self.cpu.baseline(planned.cpu, has.cpu, guaranteed),
            memory: self.memory.baseline(planned.memory, has.memory, guaranteed),
        }
    }

    /// The least memory limit under which this much can be used without being slowed.
    pub(crate) fn limit_to_use(&self, memory: Bytes) -> Bytes {
        if self.braked { brake::limit_for(memory) } else { memory }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResourceTuning<A> {
    pub percentile: Ratio,
    /// The margin that is added on top of usage: 0.2 is 20%.
    pub overhead: f64,
    /// How much of usage's swing within an hour is added on top, from 0 to 1.
    pub burst_sensitivity: f64,
    pub min_allowed: A,
    /// The upper bound on requests and limits, whether planned or raised by the guard.
    pub max_allowed: Option<A>,
    pub controlled: Controlled,
    /// The multiple of the request that the limit is, in place of one that follows peaks.
    pub limit_multiplier: Option<f64>,
    /// Whether a value may fall below the original.
    pub allow_decrease: bool,
    /// The largest planned rise in one change: 0.5 is 50%. `None` rises at once.
    pub max_increase: Option<f64>,
    /// The largest planned fall in one change.
    pub max_decrease: Ratio,
}

impl<A: Amount> ResourceTuning<A> {
    fn baseline(&self, planned: Allotment<A>, has: Allotment<A>, guaranteed: bool) -> Allotment<A> {
        let limit = planned.limit.filter(|_| self.controlled.moves_limits(guaranteed));
        // A request that suits a pod with a larger limit must not pull this one's limit up.
        let request = planned.request.min(limit.or(has.limit).or(planned.request));
        has.merge(Allotment { request, limit }, |_, wanted| wanted)
    }
}

/// Which values planned changes may touch. The guard is not bound by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controlled {
    /// Requests and, since those cannot move alone in a Guaranteed pod, its limits.
    ByQosClass,
    RequestsOnly,
    RequestsAndLimits,
}

impl Controlled {
    pub const fn moves_limits(self, guaranteed: bool) -> bool {
        match self {
            Self::ByQosClass => guaranteed,
            Self::RequestsOnly => false,
            Self::RequestsAndLimits => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct History {
    /// The age beyond which usage is ignored.
    pub window: Duration,
    /// The length of one data point.
    pub step: Duration,
    /// How many data points there must be before a recommendation is applied.
    pub minimum_points: u32,
    pub lifetime: Lifetime,
}

/// For how long a CPU request has to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Headroom moves it with the load.
    NextHour,
    /// Nothing will move it, so it must not depend on the time of day at which it was worked out.
    Lasting,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub per_core_hour: f64,
    pub per_gib_hour: f64,
}
