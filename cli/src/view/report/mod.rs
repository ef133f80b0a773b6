//! The facts of a report, gathered from each `WorkloadSizing`.
//!
//! A [`Report`] has a [`Workload`] for each, with its [`Readiness`] for Auto and the usage of each
//! [`Container`]. [`Sums`] adds up any set of workloads.

pub(crate) mod amounts;
mod readiness;

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use anyhow::Result;
use headroom_api::{
    SizingPolicy, WorkloadRef, WorkloadSizing, WorkloadSizingStatus,
    spec::UpdateType,
    status::{Money, Recommendation, Savings},
};
use headroom_model::{Allotment, Amount, Bytes, Capacity, Millicores, Size, Timestamp};
use headroom_sizing::{
    facts::POD_LEVEL,
    profile::{High, Profile},
    record::{HistoryEntry, Slot, Stored},
};
use itertools::Itertools;
use kube::ResourceExt;
use serde::Serialize;

use super::nodes::{self, Nodes};
use crate::cluster::{Cluster, UNMANAGED};
use readiness::Readiness;

pub(crate) use readiness::{AutoReadiness, Check};

/// How far back an incident counts against a workload.
pub(crate) const RECENT: Duration = Duration::from_hours(7 * 24);

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) context: String,
    /// `None` is the whole cluster.
    pub(crate) namespace: Option<String>,
    pub(crate) now: Timestamp,
    /// The greatest saving first.
    pub(crate) workloads: Vec<Workload>,
    /// Only for the whole cluster, since all namespaces share the nodes.
    pub(crate) nodes: Option<Nodes>,
    /// For a scan, where its usage is from and what that cannot show.
    pub(crate) caveats: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Workload {
    pub(crate) namespace: String,
    pub(crate) reference: WorkloadRef,
    pub(crate) policy: String,
    pub(crate) status: WorkloadSizingStatus,
    /// Unknown for an enrolled workload, which has no policy to say.
    pub(crate) mode: Option<UpdateType>,
    /// Decoded from the status, as is `history`.
    #[serde(skip)]
    pub(crate) containers: Vec<Container>,
    /// Oldest first.
    #[serde(skip)]
    pub(crate) history: Vec<HistoryEntry>,
    pub(crate) readiness: Readiness,
}

pub(crate) struct Container {
    pub(crate) slot: Slot,
    /// There is none in Observe mode.
    pub(crate) advice: Option<Recommendation>,
    pub(crate) cpu: ResourceUsage<Millicores>,
    pub(crate) memory: ResourceUsage<Bytes>,
    /// The limit at which it was recently OOM-killed.
    pub(crate) killed_at: Option<Bytes>,
}

/// One resource of one container.
pub(crate) struct ResourceUsage<A> {
    pub(crate) current: Allotment<A>,
    pub(crate) reachable: Allotment<A>,
    pub(crate) usage: Vec<High<A>>,
    /// Held on top of `usage`, and not shown to be cold.
    cache: A,
    replicas: u32,
}

/// Requests, summed over replicas.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals<A> {
    pub(crate) original: A,
    pub(crate) current: A,
    pub(crate) reachable: A,
    /// What is requested now above the highest usage known, if any is.
    pub(crate) never_used: Option<A>,
}

pub(crate) async fn read(cluster: &Cluster) -> Result<Vec<Report>> {
    let (sizings, policies) = (cluster.sizings(None).await?, cluster.list().await?);
    let mode = |policy: SizingPolicy| {
        Some(((policy.namespace(), policy.name_any()), policy.status?.r#type?))
    };
    let modes: BTreeMap<_, _> = policies.into_iter().filter_map(mode).collect();
    let now = Timestamp::from(jiff::Timestamp::now());
    let workloads = sizings.into_iter().filter_map(|sizing| {
        let mode = modes.get(&(sizing.namespace(), sizing.spec.policy.clone())).copied();
        let watched = sizing.status.iter().filter_map(readiness::watched).collect();
        Workload::new(&sizing, mode, watched, now)
    });
    let workloads =
        workloads.sorted_by_key(|workload| Reverse(workload.savings().map(|sum| sum.cents)));
    let (context, namespace) = (cluster.context.clone(), cluster.namespace.clone());
    let nodes = match namespace {
        None => cluster.optional(nodes::read(cluster, None).await, "nodes are left out")?,
        Some(_) => None,
    };
    let nodes = nodes.filter(|nodes| !nodes.pools.is_empty());
    Ok(vec![Report {
        context,
        namespace,
        now,
        workloads: workloads.collect(),
        nodes,
        caveats: Vec::new(),
    }])
}

impl Workload {
    /// `seen` are the findings that depend on who has watched it.
    pub(super) fn new(
        sizing: &WorkloadSizing,
        mode: Option<UpdateType>,
        seen: Vec<Check>,
        now: Timestamp,
    ) -> Option<Self> {
        let (stored, namespace) = (sizing.stored(), sizing.namespace().unwrap_or_default());
        let status = sizing.status.clone().filter(|status| status.state != UNMANAGED)?;
        let (containers, history) =
            (containers(&status, &stored, now), stored.record.history.entries().collect_vec());
        let readiness = Readiness::of(&status, mode, (&containers, &history), seen, now);
        let (reference, policy) = (sizing.spec.workload_ref.clone(), sizing.spec.policy.clone());
        Some(Self { namespace, reference, policy, status, mode, containers, history, readiness })
    }

    pub(crate) fn savings(&self) -> Option<Money> {
        self.status.savings.map(|savings| savings.estimated_monthly_savings)
    }
}

pub(super) fn containers(
    status: &WorkloadSizingStatus,
    stored: &Stored,
    now: Timestamp,
) -> Vec<Container> {
    let slots = status.recommendations.iter().map(|advice| (advice.slot(), Some(advice)));
    let mut slots: BTreeMap<_, _> = slots.collect();
    // Beside recommendations, any other history is of a container that is gone or excluded.
    if slots.is_empty() {
        slots.extend(stored.checkpoints.keys().map(|slot| (slot.clone(), None)));
    }
    let all = slots.into_iter().map(|(slot, advice)| {
        let profile = stored.checkpoints.get(&slot).and_then(|bytes| Profile::restore(bytes).ok());
        let profile = profile.unwrap_or_default();
        let memory = advice
            .and_then(|advice| advice.memory_use)
            .filter(|memory| memory.unreclaimable.is_some());
        let cache = memory.map_or(Bytes(0), |memory| memory.needed_cache + memory.other_cache);
        Container {
            cpu: ResourceUsage::new(advice, profile.cpu_timeline(), now),
            memory: ResourceUsage {
                cache,
                ..ResourceUsage::new(advice, memory_timeline(&profile), now)
            },
            killed_at: profile.killed_since(now - RECENT),
            slot,
            advice: advice.cloned(),
        }
    });
    all.collect()
}

/// The grade of a workload's worst container.
pub(crate) fn grade(status: &WorkloadSizingStatus) -> Option<&str> {
    let lasting = status.recommendations.iter().filter(|advice| !advice.init);
    lasting.map(|advice| advice.grade.as_str()).max().filter(|grade| *grade != "-")
}

impl Container {
    /// What all its replicas would use in an average slot of time, if each were the busiest.
    pub(super) fn used(&self) -> Option<Capacity> {
        // A pod-level figure is its containers' over again.
        self.advice.as_ref().filter(|advice| !advice.init && advice.container != POD_LEVEL)?;
        Some(Capacity { cpu: self.cpu.used()?, memory: self.memory.used()? })
    }
}

/// Unreclaimable memory, and before that was measured the working set.
fn memory_timeline(profile: &Profile) -> Vec<High<Bytes>> {
    let (mut timeline, unreclaimable) =
        (profile.working_set_timeline(), profile.unreclaimable_timeline());
    timeline.retain(|high| unreclaimable.first().is_none_or(|first| high.to <= first.from));
    timeline.extend(unreclaimable);
    timeline
}

impl<A: Amount> ResourceUsage<A> {
    fn new(advice: Option<&Recommendation>, mut usage: Vec<High<A>>, now: Timestamp) -> Self {
        // The last slot of time is still open.
        if let Some(last) = usage.last_mut().filter(|last| last.from < now) {
            last.to = last.to.min(now);
        }

        let sizes = advice
            .map(|advice| [advice.current, advice.reachable.unwrap_or(advice.current)])
            .unwrap_or_default();
        let [current, reachable] = sizes.map(|size| A::of(&Size::from(size)));
        let replicas = advice.map_or(0, |advice| advice.replicas);
        Self { current, reachable, usage, cache: A::default(), replicas }
    }

    fn used(&self) -> Option<A> {
        let sum = self.usage.iter().map(|high| high.amount).reduce(A::add)?;
        Some(sum.scale(f64::from(self.replicas) / self.usage.len() as f64))
    }

    pub(crate) fn peak(&self) -> Option<A> {
        self.usage.iter().map(|high| high.amount).max()
    }
}

/// Sums the requests above peak usage. As in savings, a container with no request counts for nothing.
fn never_used<'a, A: Amount>(resources: impl Iterator<Item = &'a ResourceUsage<A>>) -> Option<A> {
    let unused = resources.filter_map(|resource| {
        let each = resource.current.request? - (resource.peak()? + resource.cache);
        Some(A::new(each.get().saturating_mul(resource.replicas.into())))
    });
    unused.reduce(A::add)
}

/// The sums of some workloads.
pub(crate) struct Sums {
    pub(crate) cpu: Totals<Millicores>,
    pub(crate) memory: Totals<Bytes>,
    pub(crate) savings: Money,
}

impl Sums {
    pub(crate) fn of<'a>(workloads: impl Iterator<Item = &'a Workload> + Clone) -> Self {
        let containers = workloads.clone().flat_map(|workload| &workload.containers);
        let savings: Savings = workloads.filter_map(|workload| workload.status.savings).sum();
        Self {
            cpu: Totals {
                original: savings.cpu_request_total,
                current: savings.cpu_request_in_force,
                reachable: savings.reachable().cpu,
                never_used: never_used(containers.clone().map(|container| &container.cpu)),
            },
            memory: Totals {
                original: savings.memory_request_total,
                current: savings.memory_request_in_force,
                reachable: savings.reachable().memory,
                never_used: never_used(containers.map(|container| &container.memory)),
            },
            savings: savings.estimated_monthly_savings,
        }
    }
}
