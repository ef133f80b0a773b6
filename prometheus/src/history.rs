//! Turns one workload's series into profiles, and into its past throttling and kills.

use std::{collections::BTreeMap, time::Duration};

use headroom_api::{PrometheusSource, SourceProblem};
use headroom_model::{
    Amount, Bytes, ContainerName, CpuUsage, MemoryUsage, Millicores, Ratio, Timestamp, Usage,
};
use headroom_sizing::{
    facts::WorkloadId,
    profile::{Profile, UsagePhase},
};

use crate::{
    NoData, Range, Server,
    answer::Series,
    query::{self, Queries},
};

/// One workload on one server. Each read is all or nothing, so that no gap passes for low usage.
pub struct History<'a> {
    id: &'a WorkloadId,
    containers: &'a [ContainerName],
    source: &'a PrometheusSource,
    queries: Queries,
    range: Range,
}

pub struct Imported {
    pub profiles: BTreeMap<ContainerName, Profile>,
    /// Some setups drop RSS. The working set covers it, so no gap passes for low usage.
    pub has_rss: bool,
}

/// The share of its active scheduler periods in which a container used up its quota.
#[derive(Clone, Copy, Debug)]
pub struct Throttling {
    pub overall: Ratio,
    pub worst_hour: Ratio,
}

#[derive(Clone, Debug, Default)]
pub struct Kills {
    pub count: u64,
    /// The end of each step that had one, with the memory limit then, where that is known.
    pub at_limits: Vec<(Timestamp, Bytes)>,
}

impl<'a> History<'a> {
    pub fn of(
        id: &'a WorkloadId,
        containers: &'a [ContainerName],
        source: &'a PrometheusSource,
        range: Range,
    ) -> Result<Self, NoData> {
        let queries = Queries::new(id, containers, &source.matchers)?;
        Ok(Self { id, containers, source, queries, range })
    }

    pub async fn usage(&self, server: &Server) -> Result<Imported, NoData> {
        let Self { id, queries, range, .. } = self;
        let window = self.source.rate_window;
        let peak = |metric| queries.peak(metric, range.step.max(window));
        let measures = [
            (query::CPU, queries.cpu(range.step, window), cpu as fn(f64) -> Usage),
            (query::WORKING_SET, peak(query::WORKING_SET), working_set),
            (query::RSS, peak(query::RSS), rss),
        ];
        let phase = if id.kind.is_batch() { UsagePhase::Run } else { UsagePhase::Steady };
        let mut imported = Imported { profiles: BTreeMap::new(), has_rss: true };
        for (metric, query, usage) in measures {
            let series = self.read(server, &query, *range).await?;
            match (series.is_empty(), metric) {
                (true, query::RSS) => imported.has_rss = false,
                (true, _) => return Err(self.lacks(metric, server)),
                (false, _) => {}
            }
            for Series { container, points, .. } in series {
                let profile = imported.profiles.entry(container).or_default();
                for (end, value) in points {
                    profile.record(&Usage { span: range.step, ..usage(value) }, end, phase);
                }
            }
        }
        Ok(imported)
    }

    /// Leaves out a container that has no CPU limit, or whose counters the server drops.
    pub async fn throttling(
        &self,
        server: &Server,
    ) -> Result<BTreeMap<ContainerName, Throttling>, NoData> {
        let range = self.range.hourly();
        let rise = |metric| self.queries.rise(metric, range.step);
        let throttled = self.read(server, &rise(query::THROTTLED_PERIODS), range).await?;
        if throttled.is_empty() {
            return Ok(BTreeMap::new());
        }
        let periods = self.read(server, &rise(query::PERIODS), range).await?;
        let shares = throttled.into_iter().filter_map(|Series { container, points, .. }| {
            let hours = beside(&points, &periods, &container);
            let share = |(part, whole): (f64, f64)| Ratio::of(part as u64, whole as u64);
            let worst_hour =
                hours.iter().filter_map(|&(_, part, whole)| share((part, whole))).max()?;
            let sums = hours.iter().fold((0.0, 0.0), |sum, hour| (sum.0 + hour.1, sum.1 + hour.2));
            Some((container, Throttling { overall: share(sums)?, worst_hour }))
        });
        Ok(shares.collect())
    }

    /// Leaves out a container of which kube-state-metrics has said nothing.
    pub async fn kills(&self, server: &Server) -> Result<BTreeMap<ContainerName, Kills>, NoData> {
        let (hourly, step) = (self.range.hourly(), self.range.step);
        let restarts = self.queries.peak(query::RESTARTS, hourly.step);
        let restarts = self.read(server, &restarts, hourly).await?;
        let has_restarted =
            restarts.iter().flat_map(|it| &it.points).any(|&(_, count)| count > 0.0);
        let mut known: BTreeMap<_, _> =
            restarts.into_iter().map(|series| (series.container, Kills::default())).collect();
        if !has_restarted && !self.id.kind.is_batch() {
            return Ok(known);
        }
        let kills = self.read(server, &self.queries.kills(step), self.range).await?;
        if kills.is_empty() {
            return Ok(known);
        }
        let limits = self.queries.memory_limit(step.max(Duration::from_mins(5)));
        let limits = self.read(server, &limits, self.range).await?;
        for Series { container, points, .. } in kills {
            let at_limits = beside(&points, &limits, &container).into_iter();
            let at_limits = at_limits.map(|(at, _, limit)| (at, Bytes(1).scale(limit))).collect();
            let count = points.iter().map(|&(_, count)| count).sum::<f64>() as u64;
            known.insert(container, Kills { count, at_limits });
        }
        Ok(known)
    }

    async fn read(
        &self,
        server: &Server,
        query: &str,
        range: Range,
    ) -> Result<Vec<Series>, NoData> {
        let mut series = server.range(query, range).await?;
        series.retain(|it| self.containers.contains(&it.container) && !it.points.is_empty());
        if series.windows(2).any(|pair| pair[0].cluster != pair[1].cluster) {
            let (address, id, matchers) = (server.address(), self.id, server.wording.matchers);
            let message = format!(
                "{address} has {id} under more than one value of the label cluster; name this \
                 cluster's in {matchers}"
            );
            return Err(NoData(SourceProblem::SeveralClusters, message));
        }
        Ok(series)
    }

    fn lacks(&self, metric: &str, server: &Server) -> NoData {
        let also = (!self.source.matchers.0.is_empty())
            .then(|| format!(", and {}", server.wording.matchers));
        let message = format!(
            "{} has no {metric} for the pods of {}; unless they are new, check that it scrapes the \
             kubelets' /metrics/cadvisor{}",
            server.address(),
            self.id,
            also.unwrap_or_default(),
        );
        NoData(SourceProblem::Empty, message)
    }
}

/// Pairs each point with the value that the container has among `others` at the same time.
fn beside(
    points: &[(Timestamp, f64)],
    others: &[Series],
    container: &ContainerName,
) -> Vec<(Timestamp, f64, f64)> {
    let others = others.iter().filter(|other| other.container == *container);
    let others: BTreeMap<_, _> = others.flat_map(|other| other.points.iter().copied()).collect();
    points.iter().filter_map(|&(at, value)| Some((at, value, *others.get(&at)?))).collect()
}

fn cpu(cores: f64) -> Usage {
    let mean = Millicores(1000).scale(cores);
    Usage { cpu: Some(CpuUsage { mean, peak: mean, ..CpuUsage::default() }), ..Usage::default() }
}

fn working_set(bytes: f64) -> Usage {
    let memory = MemoryUsage { working_set: Bytes(1).scale(bytes), ..MemoryUsage::default() };
    Usage { memory: Some(memory), ..Usage::default() }
}

/// Turns RSS into usage. RSS leaves out shared and kernel memory, so the working set is read too.
fn rss(bytes: f64) -> Usage {
    Usage { memory: Some(MemoryUsage::unreclaimable(Bytes(1).scale(bytes))), ..Usage::default() }
}
