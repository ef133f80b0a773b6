//! What Auto would do to a cluster in which Headroom is not installed, from its Prometheus.
//!
//! `discovery` finds the server. A [`Scanner`] lists the workloads, and `workload` gives each one's
//! history to an engine of its own. That yields the `WorkloadSizing` which a controller would have
//! written, so the other views take over from there.

pub(crate) mod discovery;
mod workload;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use headroom_api::{PrometheusSource, WorkloadSizing, status::Savings};
use headroom_model::Timestamp;
use headroom_prometheus::{Range, Server};
use headroom_sizing::{
    facts::{Exemption, PodFacts, WorkloadId, WorkloadKind},
    settings::Settings,
};
use serde::Serialize;

use super::{
    Located,
    facts::{Facts, Wanted},
    nodes::{self, Nodes},
    report::{self, Report},
    savings::{self, BlockedSavings, Grouping, SavingsSummary},
};
use crate::{
    cluster::{Cluster, WorkloadName},
    problem::require,
};

pub(crate) use workload::{Container, Workload};

/// As the controller does, since Prometheus has other work.
const WORKLOADS_AT_ONCE: usize = 4;
pub(crate) const KIND: &str = "Scan";

const CAVEATS: [&str; 4] = [
    "CPU is a mean over five minutes, which hides the bursts that a limit throttles. So no CPU limit \
     is lowered, and a container that was throttled may need more than is shown.",
    "Memory is read once a scrape, which misses short peaks, and it does not show which page cache \
     is needed.",
    "Start-ups and earlier images count as steady usage, and a kill counts only if it ended a container.",
    "Nothing guards or moves a size that you apply from a scan, so CPU covers the busy hours. \
     Installed, Headroom follows the day, and reverts a change within seconds of harm.",
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Scan {
    kind: &'static str,
    pub(crate) source: String,
    pub(crate) from: jiff::Timestamp,
    pub(crate) to: jiff::Timestamp,
    /// The greatest saving first.
    pub(crate) workloads: Vec<Located<Workload>>,
    pub(crate) total: Savings,
    pub(crate) out_of_reach: Vec<BlockedSavings>,
    /// With the other workloads as they are. `None` without the rights to count them.
    pub(crate) nodes: Option<Nodes>,
    pub(crate) caveats: Vec<String>,
}

pub(crate) struct Scanner<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) server: &'a Server,
    pub(crate) source: &'a PrometheusSource,
    pub(crate) settings: Arc<Settings>,
    pub(crate) now: Timestamp,
}

/// The workloads to scan, with their pods.
pub(crate) struct Targets {
    facts: Facts,
    pods: BTreeMap<WorkloadId, Vec<PodFacts>>,
}

impl Targets {
    /// Lists the CronJobs, and the other workloads that have pods.
    pub(crate) async fn read(
        cluster: &Cluster,
        name: Option<&WorkloadName>,
        selector: Option<&str>,
    ) -> Result<Self> {
        let mut pods = cluster.pods_by_workload(None).await?;
        pods.retain(|_, pods| pods.iter().any(|pod| pod.exempt != Some(Exemption::StaticPod)));
        let kinds: BTreeSet<_> =
            pods.keys().map(|id| id.kind.clone()).chain([WorkloadKind::CronJob]).collect();
        let is_custom = |kind: &WorkloadKind| matches!(kind, WorkloadKind::Other(_));
        let has_custom = kinds.iter().any(is_custom);
        let wanted = Wanted {
            kinds,
            selector: selector.map(Into::into),
            is_strict: true,
            ..Wanted::default()
        };
        let facts = Box::pin(Facts::read(cluster, &wanted)).await?;
        // An owner of another controller's kind is not read, so its pods' labels stand in for its own.
        let labelled = match selector.filter(|_| has_custom) {
            Some(selector) => Some(cluster.pods_by_workload(Some(selector)).await?),
            None => None,
        };
        for id in facts.workloads.keys().filter(|id| id.kind == WorkloadKind::CronJob) {
            pods.entry(id.clone()).or_default();
        }
        pods.retain(|id, _| {
            let is_labelled = || labelled.as_ref().is_none_or(|labelled| labelled.contains_key(id));
            (facts.workloads.contains_key(id) || is_custom(&id.kind) && is_labelled())
                && name.is_none_or(|name| name.matches(&id.into()))
        });
        require!(
            !pods.is_empty(),
            format!("no workload that has pods matches {}", cluster.scope_text()),
            "check -n and -l, or scan every namespace with -A"
        );
        Ok(Self { facts, pods })
    }

    pub(crate) fn count(&self) -> usize {
        self.pods.len()
    }
}

impl Scanner<'_> {
    /// Calls `advance` after each workload.
    pub(crate) async fn scan(
        &self,
        Targets { facts, pods }: Targets,
        advance: impl Fn(),
    ) -> Result<Scan> {
        let (cluster, history) = (self.cluster, self.settings.containers.tuning.history);
        let range = Range::before(self.now, history.window, history.step);
        let each = stream::iter(pods).map(async |(id, pods)| {
            let workload = self.workload(&id, pods, &facts, range).await?;
            advance();
            anyhow::Ok(Located::new(cluster, Some(id.namespace.to_string()), workload))
        });
        let mut workloads: Vec<_> = each.buffered(WORKLOADS_AT_ONCE).try_collect().await?;
        workloads.sort_by_key(|row| {
            Reverse(row.item.savings.map(|it| it.estimated_monthly_savings.cents))
        });

        let sizings: Vec<WorkloadSizing> =
            workloads.iter().filter_map(|row| row.item.sizing.clone()).collect();
        let whole = Grouping { by_workload: false, by_policy: false };
        let SavingsSummary { total, out_of_reach, .. } =
            SavingsSummary::new(savings::rows(cluster, &sizings, whole));
        let nodes =
            cluster.optional(nodes::with_sizes(cluster, &sizings).await, "nodes are left out")?;
        Ok(Scan {
            kind: KIND,
            source: self.server.address().into(),
            from: (self.now - history.window).into(),
            to: self.now.into(),
            caveats: caveats(&workloads),
            workloads,
            total,
            out_of_reach,
            nodes: nodes.filter(|nodes| !nodes.pools.is_empty()),
        })
    }
}

fn caveats(workloads: &[Located<Workload>]) -> Vec<String> {
    let sized = || workloads.iter().map(|row| &row.item).filter(|it| it.no_size.is_none());
    let containers = || sized().flat_map(|workload| &workload.containers);
    let limited = |it: &&Container| it.advice.current.limits.cpu.is_some();
    let lacks = [
        (
            sized().all(|it| !it.has_rss),
            "Prometheus has no container_memory_rss, so no memory is raised.",
        ),
        (
            containers().all(|it| it.oom_kills.is_none()),
            "Prometheus has no series of kube-state-metrics, so past OOM kills are not known.",
        ),
        (
            containers().any(|it| limited(&it))
                && containers().all(|it| it.throttled_periods.is_none()),
            "Prometheus has no container_cpu_cfs_throttled_periods_total, so past throttling is not known.",
        ),
    ];
    let lacks = lacks.into_iter().filter_map(|(is_lacking, text)| is_lacking.then_some(text));
    lacks.filter(|_| sized().next().is_some()).chain(CAVEATS).map(Into::into).collect()
}

impl Scan {
    pub(crate) fn into_report(self, cluster: &Cluster) -> Report {
        let now = self.to.into();
        let workloads = self.workloads.iter().filter_map(|Located { item, .. }| {
            report::Workload::new(item.sizing.as_ref()?, None, item.checks(), now)
        });
        let source = format!("Usage is from {}, since {:.0}.", self.source, self.from);
        let left_out = self.left_out().into_iter().map(|(_, line)| line);
        Report {
            context: cluster.context.clone(),
            namespace: cluster.namespace.clone(),
            now,
            workloads: workloads.collect(),
            caveats: [source].into_iter().chain(left_out).chain(self.caveats).collect(),
            nodes: self.nodes,
        }
    }

    /// One line for each reason that leaves workloads without a size, and whether it is a failure.
    pub(crate) fn left_out(&self) -> Vec<(bool, String)> {
        const NAMED: usize = 5;
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for row in &self.workloads {
            if let Some(reason) = &row.item.no_size {
                by_reason.entry(&reason.reason).or_default().push((row, &reason.message));
            }
        }
        let line = |rows: Vec<(&Located<Workload>, &String)>| {
            let name = |(row, _): &(&Located<Workload>, _)| {
                format!("{}/{}", row.namespace, crate::cluster::label(&row.item.reference))
            };
            let mut names = rows.iter().take(NAMED).map(name).collect::<Vec<_>>().join(", ");
            if rows.len() > NAMED {
                names = format!("{names} and {} more", rows.len() - NAMED);
            }
            (rows[0].0.item.has_failed, format!("no size for {names}: {}", rows[0].1))
        };
        by_reason.into_values().map(line).collect()
    }
}
