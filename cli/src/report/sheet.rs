//! The facts of a report, gathered from each `WorkloadSizing`.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use headroom_api::{
    SizingPolicy, WorkloadSizing, WorkloadSizingStatus,
    spec::UpdateType,
    status::{Money, Recommendation, Savings},
};
use headroom_model::{Allotment, Amount, Bytes, Millicores, Size, Timestamp};
use headroom_sizing::{
    profile::{High, Profile},
    record::{HistoryEntry, Slot},
};
use kube::ResourceExt;

use super::readiness::Readiness;
use crate::workload::UNMANAGED;

/// How far back an incident counts against a workload.
pub(super) const RECENT: Duration = Duration::from_hours(7 * 24);

pub(super) struct Report<'a> {
    pub(super) context: String,
    /// `None` is the whole cluster.
    pub(super) namespace: Option<String>,
    pub(super) now: Timestamp,
    /// The greatest saving first.
    pub(super) workloads: Vec<Workload<'a>>,
}

pub(super) struct Workload<'a> {
    pub(super) sizing: &'a WorkloadSizing,
    pub(super) status: &'a WorkloadSizingStatus,
    /// Unknown for an enrolled workload, which has no policy to say.
    pub(super) mode: Option<UpdateType>,
    pub(super) containers: Vec<Container<'a>>,
    /// Oldest first.
    pub(super) history: Vec<HistoryEntry>,
    pub(super) readiness: Readiness,
}

pub(super) struct Container<'a> {
    pub(super) slot: Slot,
    /// There is none in Observe mode.
    pub(super) advice: Option<&'a Recommendation>,
    pub(super) cpu: Lane<Millicores>,
    pub(super) memory: Lane<Bytes>,
    /// The limit at which it was recently OOM-killed.
    pub(super) killed_at: Option<Bytes>,
}

/// One resource of one container.
pub(super) struct Lane<A> {
    pub(super) current: Allotment<A>,
    pub(super) reachable: Allotment<A>,
    pub(super) usage: Vec<High<A>>,
    /// Held on top of `usage`, and not shown to be cold.
    cache: A,
    replicas: u32,
}

/// Requests, summed over replicas.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals<A> {
    pub(super) original: A,
    pub(super) current: A,
    pub(super) reachable: A,
    /// What is requested now above the highest usage known, if any is.
    pub(super) never_used: Option<A>,
}

impl<'a> Report<'a> {
    pub(super) fn new(
        context: String,
        namespace: Option<String>,
        sizings: &'a [WorkloadSizing],
        policies: &[SizingPolicy],
        now: Timestamp,
    ) -> Self {
        let mode = |it: &SizingPolicy| {
            Some(((it.namespace(), it.name_any()), it.status.as_ref()?.r#type?))
        };
        let modes: BTreeMap<_, _> = policies.iter().filter_map(mode).collect();
        let workloads = sizings.iter().filter_map(|sizing| {
            let status = sizing.status.as_ref().filter(|it| it.state != UNMANAGED)?;
            let mode = modes.get(&(sizing.namespace(), sizing.spec.policy.clone())).copied();
            Some(Workload::new(sizing, status, mode, now))
        });
        let mut workloads: Vec<_> = workloads.collect();
        workloads.sort_by_key(|it| Reverse(it.savings().map(|it| it.cents)));
        Self { context, namespace, now, workloads }
    }
}

impl<'a> Workload<'a> {
    fn new(
        sizing: &'a WorkloadSizing,
        status: &'a WorkloadSizingStatus,
        mode: Option<UpdateType>,
        now: Timestamp,
    ) -> Self {
        let stored = sizing.stored();
        let mut slots: BTreeMap<_, _> = (status.recommendations.iter())
            .map(|it| {
                let class = it.node_class.as_deref().map(Into::into);
                (Slot { container: it.container.as_str().into(), class }, Some(it))
            })
            .collect();
        // Beside recommendations, any other history is of a container that is gone or excluded.
        if slots.is_empty() {
            slots.extend(stored.checkpoints.keys().map(|slot| (slot.clone(), None)));
        }
        let containers = slots.into_iter().map(|(slot, advice)| {
            let profile = stored.checkpoints.get(&slot).and_then(|it| Profile::restore(it).ok());
            let profile = profile.unwrap_or_default();
            let memory =
                advice.and_then(|it| it.memory_use).filter(|it| it.unreclaimable.is_some());
            let cache = memory.map_or(Bytes(0), |it| it.needed_cache + it.other_cache);
            Container {
                cpu: Lane::new(advice, profile.cpu_timeline(), now),
                memory: Lane { cache, ..Lane::new(advice, memory_timeline(&profile), now) },
                killed_at: profile.killed_since(now - RECENT),
                slot,
                advice,
            }
        });
        let (containers, history): (Vec<_>, Vec<_>) =
            (containers.collect(), stored.record.history.into_iter().collect());
        let readiness = Readiness::of(status, mode, &containers, &history, now);
        Self { sizing, status, mode, containers, history, readiness }
    }

    pub(super) fn savings(&self) -> Option<Money> {
        self.status.savings.map(|it| it.estimated_monthly_savings)
    }

    /// Its worst container's.
    pub(super) fn grade(&self) -> Option<&'a str> {
        self.status.recommendations.iter().map(|it| it.grade.as_str()).max().filter(|it| *it != "-")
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

impl<A: Amount> Lane<A> {
    fn new(advice: Option<&Recommendation>, mut usage: Vec<High<A>>, now: Timestamp) -> Self {
        // The last slot of time is still open.
        if let Some(last) = usage.last_mut().filter(|it| it.from < now) {
            last.to = last.to.min(now);
        }

        let sizes =
            advice.map(|it| [it.current, it.reachable.unwrap_or(it.current)]).unwrap_or_default();
        let [current, reachable] = sizes.map(|it| A::of(&Size::from(it)));
        Self {
            current,
            reachable,
            usage,
            cache: A::default(),
            replicas: advice.map_or(0, |it| it.replicas),
        }
    }

    pub(super) fn peak(&self) -> Option<A> {
        self.usage.iter().map(|it| it.amount).max()
    }
}

/// As in the controller's savings, a container with no request counts for nothing.
fn never_used<'a, A: Amount>(lanes: impl Iterator<Item = &'a Lane<A>>) -> Option<A> {
    let unused = lanes.filter_map(|lane| {
        let each = lane.current.request? - (lane.peak()? + lane.cache);
        Some(A::new(each.get().saturating_mul(lane.replicas.into())))
    });
    unused.reduce(A::add)
}

/// The sums of some workloads.
pub(super) struct Sums {
    pub(super) cpu: Totals<Millicores>,
    pub(super) memory: Totals<Bytes>,
    pub(super) savings: Money,
}

impl Sums {
    pub(super) fn of<'a>(workloads: impl Iterator<Item = &'a Workload<'a>> + Clone) -> Self {
        let containers = workloads.clone().flat_map(|it| &it.containers);
        let savings: Savings = workloads.filter_map(|it| it.status.savings).sum();
        Self {
            cpu: Totals {
                original: savings.cpu_request_total,
                current: savings.cpu_request_in_force,
                reachable: savings.reachable().cpu,
                never_used: never_used(containers.clone().map(|it| &it.cpu)),
            },
            memory: Totals {
                original: savings.memory_request_total,
                current: savings.memory_request_in_force,
                reachable: savings.reachable().memory,
                never_used: never_used(containers.map(|it| &it.memory)),
            },
            savings: savings.estimated_monthly_savings,
        }
    }
}
