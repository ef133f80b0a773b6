//! What an agent tells the controller.

use std::time::Duration;

use crate::{
    Bytes, ContainerId, CpuHistogram, Enforced, Event, Limits, Millicores, PodUid, Ratio, Runtime,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// The node's whole current state, which replaces what was known. It is sent after the replay
    /// on each connection, and after any loss of reports.
    State(NodeState),
    Event(Event),
    /// A container appeared, or its state changed.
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
    /// A sign of life, sent every few seconds after a sweep. Silence means an unwatched node.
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
    /// Whether it can also write `memory.reclaim`.
    pub can_probe: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerState {
    pub pod: PodUid,
    pub container: ContainerId,
    pub limits: Enforced,
    /// Whether something else has set its `memory.high`. Only an agent that can brake checks.
    pub has_foreign_high: bool,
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
    /// The share of the span in which the container was throttled, and so its usage clipped.
    pub stalled: Option<Ratio>,
    /// The share of the span in which the container waited for a CPU, apart from throttling.
    pub waiting: Option<Ratio>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryUsage {
    /// The highest working set: `memory.current` less `inactive_file`, as the kubelet counts it.
    pub working_set: Bytes,
    /// The memory by kind, or `None` from a source that knows only the working set.
    pub split: Option<MemorySplit>,
    /// The latest `memory.current`, page cache and all. The kubelet sets no limit below it.
    pub current: Option<Bytes>,
    /// The share of the span in which the container stalled on memory.
    pub stalled: Option<Ratio>,
    /// The runtime that the container's command lines show.
    pub runtime: Runtime,
}

impl MemoryUsage {
    /// Returns the usage of a container that holds no cache.
    pub fn unreclaimable(peak: Bytes) -> Self {
        let split = MemorySplit { unreclaimable: peak, ..MemorySplit::default() };
        Self { working_set: peak, split: Some(split), ..Self::default() }
    }

    /// Returns the working set without any cache that has been shown to be cold.
    pub fn in_use(self) -> Bytes {
        self.split.map_or(self.working_set, MemorySplit::in_use)
    }
}

/// A container's memory, by what it would cost to take it away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemorySplit {
    /// Anonymous, shared, locked and unreclaimable kernel memory. Only swap or a kill frees it.
    pub unreclaimable: Bytes,
    /// The cache that the container holds while it stalls on reading back evicted pages.
    pub needed_cache: Bytes,
    /// The rest of the working set: active page cache and reclaimable slab.
    pub other_cache: Bytes,
    /// Whether the kernel has recently replaced all the cache without stalling the container.
    pub cache_is_cold: bool,
    /// The cache that a probe has just found to be in use. It found the rest to be cold.
    pub warm_cache: Option<Bytes>,
}

impl MemorySplit {
    pub fn needed(self) -> Bytes {
        self.unreclaimable + self.needed_cache
    }

    /// Returns all the memory except cache that has been shown to be cold.
    pub fn in_use(self) -> Bytes {
        self.needed() + if self.cache_is_cold { Bytes(0) } else { self.other_cache }
    }

    /// Returns the peak of this split and a `later` one. Cache evicted by growth is not added.
    pub fn peak(self, later: Self) -> Self {
        let unreclaimable = self.unreclaimable.max(later.unreclaimable);
        let needed = self.needed().max(later.needed());
        let all = (self.needed() + self.other_cache).max(later.needed() + later.other_cache);
        let (needed_cache, other_cache) = (needed - unreclaimable, all - needed);
        let warm_cache = self.warm_cache.max(later.warm_cache);
        Self { unreclaimable, needed_cache, other_cache, warm_cache, ..later }
    }
}
