//! The kinds of harm that an agent detects, and the events that report them.

use std::time::Duration;

use strum::{Display, EnumString, IntoStaticStr};

use crate::{Bytes, ContainerId, Enforced, Millicores, PodUid, Ratio, Resource, Samples};

/// The share of a memory limit above which stalls are blamed on the limit. If that much is
/// unreclaimable, an OOM kill is near. If cache makes up the share, only cache is short.
pub const CROWDED: f64 = 0.8;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    EnumString,
    IntoStaticStr,
    serde::Serialize,
    serde::Deserialize,
)]
#[strum(serialize_all = "snake_case")]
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

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The cgroup whose CPU quota throttled the container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuotaLevel {
    Container,
    Pod,
}

/// The cgroup whose memory ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum OomScope {
    #[display("at the container's limit")]
    Container,
    #[display("at the pod's limit")]
    Pod,
    /// The node, or a cgroup above the pod. A larger limit would not have helped.
    #[display("because the node ran out of memory")]
    Node,
    /// A cgroup that the container made inside its own. The kill says nothing about its size.
    #[display("at the limit of a cgroup inside the container")]
    Nested,
}

/// The measurements behind an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Evidence {
    #[display("throttled{} for {stalled} of the time ({periods} of periods), using {usage} CPU",
        if *level == QuotaLevel::Pod { " by the pod's quota" } else { "" })]
    Throttled {
        level: QuotaLevel,
        /// The share of its active scheduler periods in which the container used up its quota.
        periods: Ratio,
        /// The share of wall time for which the container was throttled.
        stalled: Ratio,
        usage: Millicores,
    },
    #[display("waiting for a CPU {waiting} of the time, using {usage} CPU")]
    CpuPressure {
        /// The share of wall time in which a task waited for a CPU, apart from throttling.
        waiting: Ratio,
        usage: Millicores,
    },
    #[display("stalled on memory {stalled} of the time, rereading {}/s, with {} unreclaimable",
        refaulted.approximate(), unreclaimable.approximate())]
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
    #[display("near the memory limit with {} unreclaimable, growing {}/s",
        unreclaimable.approximate(), growth.approximate())]
    MemoryNearLimit {
        unreclaimable: Bytes,
        /// The growth per second, or zero when usage is flat or falling.
        growth: Bytes,
    },
    #[display("held by the brake with {} unreclaimable, growing {}/s",
        unreclaimable.approximate(), growth.approximate())]
    MemoryHeld {
        unreclaimable: Bytes,
        /// The growth per second before the container reached the brake.
        growth: Bytes,
    },
    #[display("OOM-killed {scope} ({processes} process{})", if *processes == 1 { "" } else { "es" })]
    OomKill { scope: OomScope, processes: u32 },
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
    /// The container's last minute, up to the start of the harm. Only some events have it.
    pub samples: Samples,
}
