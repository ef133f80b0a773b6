//! The kinds of harm that an agent detects, and the events that report them.

use std::{fmt, time::Duration};

use crate::{Bytes, ContainerId, Enforced, Millicores, PodUid, Ratio, Resource};

/// The share of a memory limit above which stalls are blamed on the limit. If that much is
/// unreclaimable, an OOM kill is near. If cache makes up the share, only cache is short.
pub const CROWDED: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Harm {
    Throttled,
    /// Waiting for a CPU that the quota does not explain.
    CpuPressure,
    MemoryPressure,
    MemoryNearLimit,
    /// The container has reached the brake, and is slowed until its limit rises.
    MemoryHeld,
    OomKill,
}

impl Harm {
    pub const ALL: [Self; 6] = [
        Self::Throttled,
        Self::CpuPressure,
        Self::MemoryPressure,
        Self::MemoryNearLimit,
        Self::MemoryHeld,
        Self::OomKill,
    ];

    pub const fn resource(self) -> Resource {
        match self {
            Self::Throttled | Self::CpuPressure => Resource::Cpu,
            Self::MemoryPressure | Self::MemoryNearLimit | Self::MemoryHeld | Self::OomKill => {
                Resource::Memory
            }
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Throttled => "throttled",
            Self::CpuPressure => "cpu_pressure",
            Self::MemoryPressure => "memory_pressure",
            Self::MemoryNearLimit => "memory_near_limit",
            Self::MemoryHeld => "memory_held",
            Self::OomKill => "oom_kill",
        }
    }
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The cgroup whose CPU quota throttled the container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuotaLevel {
    Container,
    Pod,
}

/// The cgroup whose memory ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OomScope {
    Container,
    Pod,
    /// The node, or a cgroup above the pod. A larger limit would not have helped.
    Node,
    /// A cgroup that the container made inside its own. The kill says nothing about its size.
    Nested,
}

/// The measurements behind an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    Throttled {
        level: QuotaLevel,
        /// The share of its active scheduler periods in which the container used up its quota.
        periods: Ratio,
        /// The share of wall time for which the container was throttled.
        stalled: Ratio,
        usage: Millicores,
    },
    CpuPressure {
        /// The share of wall time in which a task waited for a CPU, apart from throttling.
        waiting: Ratio,
        usage: Millicores,
    },
    MemoryPressure {
        /// The share of time stalled on memory, or on I/O while reading back evicted pages.
        stalled: Ratio,
        /// Memory that was evicted and had to be read back, per second.
        refaulted: Bytes,
        unreclaimable: Bytes,
        /// The rest of `memory.current`.
        cache: Option<Bytes>,
        /// The CPU used meanwhile, which stands for the work that the refaults served.
        usage: Option<Millicores>,
    },
    MemoryNearLimit {
        unreclaimable: Bytes,
        /// The growth per second, or zero when usage is flat or falling.
        growth: Bytes,
    },
    MemoryHeld {
        unreclaimable: Bytes,
        /// The growth per second before the container reached the brake.
        growth: Bytes,
    },
    OomKill {
        scope: OomScope,
        processes: u32,
    },
}

impl Evidence {
    pub const fn harm(&self) -> Harm {
        match self {
            Self::Throttled { .. } => Harm::Throttled,
            Self::CpuPressure { .. } => Harm::CpuPressure,
            Self::MemoryPressure { .. } => Harm::MemoryPressure,
            Self::MemoryNearLimit { .. } => Harm::MemoryNearLimit,
            Self::MemoryHeld { .. } => Harm::MemoryHeld,
            Self::OomKill { .. } => Harm::OomKill,
        }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Throttled { level, periods, stalled, usage } => {
                let by = if level == QuotaLevel::Pod { " by the pod's quota" } else { "" };
                write!(
                    f,
                    "throttled{by} for {stalled} of the time ({periods} of periods), using {usage} CPU"
                )
            }
            Self::CpuPressure { waiting, usage } => {
                write!(f, "waiting for a CPU {waiting} of the time, using {usage} CPU")
            }
            Self::MemoryPressure { stalled, refaulted, unreclaimable, .. } => write!(
                f,
                "stalled on memory {stalled} of the time, rereading {}/s, with {} unreclaimable",
                refaulted.approximate(),
                unreclaimable.approximate()
            ),
            Self::MemoryNearLimit { unreclaimable, growth } => write!(
                f,
                "near the memory limit with {} unreclaimable, growing {}/s",
                unreclaimable.approximate(),
                growth.approximate()
            ),
            Self::MemoryHeld { unreclaimable, growth } => write!(
                f,
                "held by the brake with {} unreclaimable, growing {}/s",
                unreclaimable.approximate(),
                growth.approximate()
            ),
            Self::OomKill { scope, processes } => {
                let place = match scope {
                    OomScope::Container => "at the container's limit",
                    OomScope::Pod => "at the pod's limit",
                    OomScope::Node => "because the node ran out of memory",
                    OomScope::Nested => "at the limit of a cgroup inside the container",
                };
                let plural = if processes == 1 { "" } else { "es" };
                write!(f, "OOM-killed {place} ({processes} process{plural})")
            }
        }
    }
}

/// Whether harm began or ended. An OOM kill only begins; other harms are episodes, which also end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Began,
    Ended,
}

/// The start or end of harm.
///
/// An episode belongs to the size under which it began. When the kernel's limit or weight for that
/// resource changes, it ends, and a new one begins if the harm goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub pod: PodUid,
    /// The harmed container, or `None` if only the pod's cgroup shows the harm.
    pub container: Option<ContainerId>,
    pub phase: Phase,
    pub evidence: Evidence,
    /// The limits in force at the time. Targets are computed from these, so a replay is harmless.
    pub limits: Enforced,
    /// How long ago it happened, so that no two clocks are ever compared.
    pub age: Duration,
}
