//! What an agent tells the controller.

use std::time::Duration;

use crate::{Bytes, ContainerId, CpuHistogram, Enforced, Event, Limits, Millicores, PodUid, Ratio};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// Everything that holds now. It follows the replay on each connection, and any loss of
    /// reports, and replaces what was known before.
    State(NodeState),
    Event(Event),
    /// A container appeared, or its limits changed at either level.
    Container(ContainerState),
    ContainerGone {
        pod: PodUid,
        container: ContainerId,
    },
    /// A pod's cgroup appeared, or its limits changed. It exists while its containers are down.
    Pod {
        pod: PodUid,
        limits: Limits,
    },
    Summary(Summary),
    /// Sent every few seconds, after a sweep: silence then means that the node is not watched.
    Heartbeat,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeState {
    pub pods: Vec<(PodUid, Limits)>,
    pub containers: Vec<ContainerState>,
    /// The start of each episode that has not ended.
    pub episodes: Vec<Event>,
    /// Whether the agent was told to, and is able to, write `memory.high`.
    pub can_brake: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerState {
    pub pod: PodUid,
    pub container: ContainerId,
    pub limits: Enforced,
}

/// One container's usage since its last summary. A container that exits gets a last, shorter one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub pod: PodUid,
    pub container: ContainerId,
    /// How long ago the span ended.
    pub age: Duration,
    pub usage: Usage,
}

/// Usage over a span of time. What could not be measured is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub span: Duration,
    pub cpu: Option<CpuUsage>,
    pub memory: Option<MemoryUsage>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuUsage {
    pub mean: Millicores,
    /// The highest rate between two samples.
    pub peak: Millicores,
    /// The rates between samples. Empty when the source has only means.
    pub rates: CpuHistogram,
    /// Of the span, the share for which a quota stopped it: usage was clipped that much.
    pub stalled: Option<Ratio>,
    /// Of the span, the share in which it waited for a CPU, throttling left out.
    pub waiting: Option<Ratio>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryUsage {
    /// The highest working set: `memory.current` less `inactive_file`, as the kubelet counts it.
    pub peak: Bytes,
    /// The latest `memory.current`, page cache and all. The kubelet sets no limit below it.
    pub current: Option<Bytes>,
    /// Of the span, the share in which it stalled on memory.
    pub stalled: Option<Ratio>,
}
