//! One row of `top`: a container's size beside its latest numbers.

use std::cmp::Reverse;

use headroom_model::{Allotment, Amount, Bytes, Millicores, Ratio};
use kube::ResourceExt;

use super::{LiveState, PodSummary, pod::ContainerSummary};
use crate::cluster::agent::pages;

pub(crate) struct ContainerRow<'a> {
    pub(crate) namespace: String,
    pub(crate) pod: String,
    pub(crate) container: String,
    pub(crate) cpu: Gauge<Millicores>,
    /// Unreclaimable memory, or the working set if that is all that is known.
    pub(crate) memory: Gauge<Bytes>,
    pub(crate) needed_cache: Option<Bytes>,
    pub(crate) other_cache: Option<Bytes>,
    /// Whether usage comes from the metrics API, for want of an agent.
    pub(crate) coarse: bool,
    pub(crate) throttled: Option<Ratio>,
    pub(crate) waiting: Option<Ratio>,
    pub(crate) stalled: Option<Ratio>,
    pub(crate) brake: Option<&'a str>,
    pub(crate) episodes: &'a [String],
}

#[derive(Clone, Copy)]
pub(crate) struct Gauge<A> {
    pub(crate) used: Option<A>,
    pub(crate) size: Allotment<A>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum SortOrder {
    /// Harmed containers first, and otherwise by name, so that rows keep still.
    #[default]
    Harm,
    Cpu,
    Memory,
}

impl SortOrder {
    pub(crate) const fn next(self) -> Self {
        match self {
            Self::Harm => Self::Cpu,
            Self::Cpu => Self::Memory,
            Self::Memory => Self::Harm,
        }
    }
}

impl<A: Amount> Gauge<A> {
    /// Takes the kernel's limit where it differs from the pod's.
    ///
    /// The kernel has a new limit seconds before the pod's status does. It also rounds limits, and
    /// then the pod's own spelling is the better one.
    fn new(used: Option<A>, size: Allotment<A>, enforced: Option<A>) -> Self {
        let differs = |enforced: &A| {
            size.limit
                .is_some_and(|limit| limit.get().abs_diff(enforced.get()) >= A::LIMIT_STEP.get())
        };
        Self { used, size: Allotment { limit: enforced.filter(differs).or(size.limit), ..size } }
    }
}

impl LiveState {
    pub(crate) fn rows(&self, order: SortOrder) -> Vec<ContainerRow<'_>> {
        let mut all = Vec::new();
        for pod in self.pods().iter().filter(|pod| pod.node.is_some()) {
            all.extend(pod.containers.iter().map(|container| self.row(pod, container)));
        }
        all.sort_by_cached_key(|row| {
            let rank = match order {
                SortOrder::Harm => Some(u64::from(!row.episodes.is_empty())),
                SortOrder::Cpu => row.cpu.used.map(Amount::get),
                SortOrder::Memory => row.memory.used.map(Amount::get),
            };
            (Reverse(rank), [&row.namespace, &row.pod, &row.container].map(String::clone))
        });
        all
    }

    fn row(&self, pod: &PodSummary, container: &ContainerSummary) -> ContainerRow<'_> {
        let ContainerSummary { name, id, size } = container;
        let key = [pod.namespace().unwrap_or_default(), pod.name_any(), name.clone()];
        let agent = pod.node.as_ref().and_then(|node| self.agents.get(node));
        let live = agent.zip(id.as_ref()).and_then(|(agent, id)| agent.numbers.get(id));
        let (cpu, memory) = match live {
            Some(live) => (
                live.cpu_millicores.map(Millicores),
                live.unreclaimable_bytes.or(live.working_set_bytes).map(Bytes),
            ),
            None => self.metrics.get(&key).copied().unwrap_or_default(),
        };
        let ([namespace, pod, container], memory) = (key, memory.map(Bytes::approximate));
        ContainerRow {
            namespace,
            pod,
            container,
            cpu: Gauge::new(cpu, size.cpu, live.and_then(pages::Container::enforced_cpu)),
            memory: Gauge::new(
                memory,
                size.memory,
                live.and_then(pages::Container::enforced_memory),
            ),
            needed_cache: live.and_then(|live| live.needed_cache_bytes).map(Bytes),
            other_cache: live.and_then(|live| live.other_cache_bytes).map(Bytes),
            coarse: live.is_none(),
            throttled: live.and_then(|live| live.throttled).map(pages::share),
            waiting: live.and_then(|live| live.cpu_waiting).map(pages::share),
            stalled: live.and_then(|live| live.memory_stalled).map(pages::share),
            brake: live.and_then(|live| live.brake.as_deref()),
            episodes: live.map_or(&[], |live| &live.episodes),
        }
    }
}
