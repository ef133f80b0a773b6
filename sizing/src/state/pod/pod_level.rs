//! Pod-level resources, which the engine sizes as one more container.

use headroom_model::{
    CpuHistogram, CpuUsage, Evidence, Harm, MemorySplit, MemoryUsage, OomScope, QuotaLevel,
    Resource, Size, Summary, Usage,
};

use super::{Container, Pod};
use crate::{
    facts::{POD_LEVEL, Role},
    state::Received,
};

impl Pod {
    /// Returns the index of its pod-level resources, if it has any.
    pub(crate) fn pod_level(&self) -> Option<usize> {
        self.containers.iter().rposition(|container| container.facts.role == Role::Pod)
    }

    /// Returns the index of the size that ran out, for harm to the container at `index`.
    pub(crate) fn short_of(&self, index: usize, evidence: Evidence) -> usize {
        let is_pods = matches!(
            evidence,
            Evidence::Throttled { level: QuotaLevel::Pod, .. }
                | Evidence::OomKill { scope: OomScope::Pod, .. }
        );
        let is_shared = |&shared: &usize| {
            self.bounds(shared, evidence.harm())
                && (is_pods || !self.bounds(index, evidence.harm()))
        };
        self.pod_level().filter(is_shared).unwrap_or(index)
    }

    /// Whether the container at `index` sets the value that this harm runs into.
    pub(super) fn bounds(&self, index: usize, harm: Harm) -> bool {
        let Size { cpu, memory } = self.containers[index].facts.spec;
        match (harm, harm.resource()) {
            (Harm::CpuPressure, _) => cpu.request.is_some(),
            (_, Resource::Cpu) => cpu.limit.is_some(),
            (_, Resource::Memory) => memory.limit.is_some(),
        }
    }

    /// Takes in one container's summary. With each of the first container's, it returns one for the
    /// whole pod, once every other container has had one.
    pub(crate) fn add_up(
        &mut self,
        index: usize,
        summary: &Received<Summary>,
    ) -> Option<(usize, Received<Summary>)> {
        let shared = self.pod_level()?;
        self.containers[index].latest_usage = Some(Box::new(summary.report.usage.clone()));
        let mut others =
            self.lasting().skip(1).map(|other: &Container| other.latest_usage.as_deref());
        let first = (index == 0).then(|| summary.report.usage.clone())?;
        let usage = others.try_fold(first, |sum, other| Some(together(&sum, other?)))?;
        let report = Summary { container: POD_LEVEL.into(), usage, ..summary.report.clone() };
        Some((shared, Received { arrived: summary.arrived, report }))
    }
}

/// The usage of two containers, if their peaks came at the same time.
fn together(one: &Usage, other: &Usage) -> Usage {
    let cpu = one.cpu.as_ref().zip(other.cpu.as_ref()).map(|(ours, theirs)| {
        let (peak, mut rates) = (ours.peak + theirs.peak, CpuHistogram::default());
        rates.record(peak, one.span);
        CpuUsage {
            mean: ours.mean + theirs.mean,
            peak,
            rates,
            stalled: ours.stalled.max(theirs.stalled),
            waiting: ours.waiting.max(theirs.waiting),
        }
    });
    let memory = one.memory.zip(other.memory).map(|(ours, theirs)| MemoryUsage {
        working_set: ours.working_set + theirs.working_set,
        split: ours.split.zip(theirs.split).map(|(ours, theirs)| MemorySplit {
            unreclaimable: ours.unreclaimable + theirs.unreclaimable,
            needed_cache: ours.needed_cache + theirs.needed_cache,
            other_cache: ours.other_cache + theirs.other_cache,
            cache_is_cold: ours.cache_is_cold && theirs.cache_is_cold,
            // Two probes seldom end together, so all of the other container's cache counts as warm.
            warm_cache: (ours.warm_cache.or(theirs.warm_cache)).map(|_| {
                [ours, theirs].iter().map(|it| it.warm_cache.unwrap_or(it.other_cache)).sum()
            }),
        }),
        current: ours.current.zip(theirs.current).map(|(ours, theirs)| ours + theirs),
        stalled: ours.stalled.max(theirs.stalled),
        runtime: if ours.runtime.kind.is_some() { ours.runtime } else { theirs.runtime },
    });
    Usage { span: one.span, cpu, memory }
}
