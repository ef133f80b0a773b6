//! One row of `top`: a container's size beside its latest numbers.

use std::cmp::Reverse;

use headroom_model::{Allotment, Amount, Bytes, Millicores, Ratio};

use super::{
    board::Board,
    pod::{KnownContainer, KnownPod},
};
use crate::agent::pages::{Container, share};

pub(super) struct Reading<'a> {
    pub(super) pod: &'a KnownPod,
    pub(super) container: &'a str,
    pub(super) cpu: Gauge<Millicores>,
    /// Unreclaimable memory, or the working set if that is all that is known.
    pub(super) memory: Gauge<Bytes>,
    pub(super) needed_cache: Option<Bytes>,
    pub(super) other_cache: Option<Bytes>,
    /// Whether usage comes from the metrics API, for want of an agent.
    pub(super) coarse: bool,
    pub(super) throttled: Option<Ratio>,
    pub(super) waiting: Option<Ratio>,
    pub(super) stalled: Option<Ratio>,
    pub(super) brake: Option<&'a str>,
    pub(super) episodes: &'a [String],
}

#[derive(Clone, Copy)]
pub(super) struct Gauge<A> {
    pub(super) used: Option<A>,
    pub(super) size: Allotment<A>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Order {
    /// Harmed containers first, and otherwise by name, so that rows keep still.
    #[default]
    Harm,
    Cpu,
    Memory,
}

impl Order {
    pub(super) const fn next(self) -> Self {
        match self {
            Self::Harm => Self::Cpu,
            Self::Cpu => Self::Memory,
            Self::Memory => Self::Harm,
        }
    }
}

impl<A: Amount> Gauge<A> {
    /// The kernel has a new limit seconds before the pod's status does. It also rounds limits, and
    /// then the pod's own spelling is the better one.
    fn new(used: Option<A>, size: Allotment<A>, enforced: Option<A>) -> Self {
        let differs = |enforced: &A| {
            size.limit.is_some_and(|it| it.get().abs_diff(enforced.get()) >= A::LIMIT_STEP.get())
        };
        Self { used, size: Allotment { limit: enforced.filter(differs).or(size.limit), ..size } }
    }
}

impl Board {
    pub(super) fn readings(&self, order: Order) -> Vec<Reading<'_>> {
        let placed = self.pods.values().filter(|pod| pod.node.is_some());
        let mut all: Vec<_> = placed
            .flat_map(|pod| pod.containers.iter().map(|container| self.reading(pod, container)))
            .collect();
        all.sort_by_key(|it| {
            let rank = match order {
                Order::Harm => Some(u64::from(!it.episodes.is_empty())),
                Order::Cpu => it.cpu.used.map(Amount::get),
                Order::Memory => it.memory.used.map(Amount::get),
            };
            (Reverse(rank), &it.pod.namespace, &it.pod.name, it.container)
        });
        all
    }

    fn reading<'a>(&'a self, pod: &'a KnownPod, container: &'a KnownContainer) -> Reading<'a> {
        let KnownContainer { name, id, size } = container;
        let agent = pod.node.as_ref().and_then(|node| self.links.get(node));
        let live = agent.zip(id.as_ref()).and_then(|(agent, id)| agent.numbers.get(id));
        let (cpu, memory) = if let Some(live) = live {
            (
                live.cpu_millicores.map(Millicores),
                live.unreclaimable_bytes.or(live.working_set_bytes).map(Bytes),
            )
        } else {
            let key = [&pod.namespace, &pod.name, name].map(String::clone);
            self.metrics.get(&key).copied().unwrap_or_default()
        };
        Reading {
            pod,
            container: name,
            cpu: Gauge::new(cpu, size.cpu, live.and_then(Container::enforced_cpu)),
            memory: Gauge::new(
                memory.map(Bytes::approximate),
                size.memory,
                live.and_then(Container::enforced_memory),
            ),
            needed_cache: live.and_then(|it| it.needed_cache_bytes).map(Bytes),
            other_cache: live.and_then(|it| it.other_cache_bytes).map(Bytes),
            coarse: live.is_none(),
            throttled: live.and_then(|it| it.throttled).map(share),
            waiting: live.and_then(|it| it.cpu_waiting).map(share),
            stalled: live.and_then(|it| it.memory_stalled).map(share),
            brake: live.and_then(|it| it.brake.as_deref()),
            episodes: live.map_or(&[], |it| &it.episodes),
        }
    }
}
