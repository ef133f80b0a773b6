//! Gathers what blocks or limits changes to a workload and to each of its pods.

use headroom_model::{Capacity, Timestamp};

use crate::{
    facts::{DisruptionBudget, NamespaceFacts},
    outcome::Hold,
    settings::Allowance,
    state::{Cluster, Pod, QuotaRoom, Workload},
};

/// The holds on each kind of change, and the bounds on its size. Only `restart` blocks a revert.
#[derive(Clone, Debug)]
pub(crate) struct Constraints {
    pub(crate) growth: Option<Hold>,
    pub(crate) planned: Option<Hold>,
    pub(crate) reduction: Option<Hold>,
    pub(crate) restart: Option<Hold>,
    /// Whether the workload's HPAs may be tuned and its template written.
    pub(crate) may_edit: bool,
    pub(crate) api_minor_version: u32,
    pub(crate) namespace: NamespaceFacts,
    pub(crate) quota: QuotaRoom,
    /// What is left of this minute's growth budgets.
    pub(crate) budget: Allowance,
    /// The most that an unscheduled pod may request, if that is more than it came with.
    pub(crate) node_room: Capacity,
    pub(crate) horizon: Horizon,
}

/// The time that a plan is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Horizon {
    Now,
    /// The pod's next planned change. A boost or a silent agent is no obstacle.
    NextChange,
    /// The size at which the pod will settle. Temporary obstacles are ignored.
    Settled,
}

impl Constraints {
    pub(crate) fn on_workload(cluster: &Cluster, workload: &Workload, now: Timestamp) -> Self {
        let settings = &workload.settings;
        let namespace = cluster.namespaces.get(&workload.id.namespace).cloned().unwrap_or_default();
        let closed = settings.schedule.as_ref().is_some_and(|schedule| !schedule.is_open(now));

        let growth = (cluster.facts.paused.then_some(Hold::ClusterPaused))
            .or(namespace.frozen.then_some(Hold::NamespaceFrozen))
            .or(settings.paused.then_some(Hold::PolicyPaused));
        let planned = (growth.clone())
            .or(cluster.facts.catching_up.then_some(Hold::CatchingUp))
            .or(closed.then_some(Hold::OutsideSchedule))
            .or(workload.facts.rolling_out.then_some(Hold::MidRollout))
            .or(workload.facts.conflicting_vpa.clone().map(Hold::VpaConflict))
            .or(workload.facts.awaiting_external.then_some(Hold::AwaitingVpa));
        Self {
            reduction: planned.clone().or_else(|| storm(cluster, workload, now)),
            may_edit: growth.is_none() && !workload.facts.skipped,
            growth,
            planned,
            restart: None,
            api_minor_version: cluster.facts.minor_version,
            namespace,
            quota: QuotaRoom::default(),
            budget: Allowance {
                cpu: cluster.budget_left(workload, now),
                memory: cluster.budget_left(workload, now),
            },
            node_room: <_>::default(),
            horizon: Horizon::Now,
        }
    }

    pub(crate) fn on_pod(
        cluster: &Cluster,
        pod: &Pod,
        workload: &Workload,
        now: Timestamp,
    ) -> Self {
        Self {
            // A pod that is not Ready serves nobody, so restarting it disrupts nothing.
            restart: objection_to_a_restart(cluster, pod, workload, now)
                .filter(|_| pod.facts.ready),
            quota: cluster.quotas.room(pod, now),
            ..Self::on_workload(cluster, workload, now)
        }
    }

    pub(crate) fn looks_ahead(&self) -> bool {
        self.horizon != Horizon::Now
    }

    /// Gathers the constraints on a pod that is being created.
    pub(crate) fn on_new_pod(
        cluster: &Cluster,
        pod: &Pod,
        workload: &Workload,
        now: Timestamp,
    ) -> Self {
        let constraints = Self::on_pod(cluster, pod, workload, now);
        // Other new pods, and sidecars that are yet to be injected, may need all that is left.
        let none = constraints.quota.left.less(constraints.quota.left);
        let is_offered = |room: &Capacity| {
            cluster.nodes.values().any(|node| node.ledger.allocatable.holds(*room))
        };
        // A pod that is tied to one node must fit what is free there, which a resize can check.
        let is_free = pod.facts.node.as_str().is_empty();
        let node_room = workload.record.node_room.filter(|room| is_free && is_offered(room));
        Self {
            // Keeping the workload's size is no change, so no rollout or schedule blocks it.
            reduction: storm(cluster, workload, now),
            quota: QuotaRoom { left: none, spare: none },
            // The scheduler paces new pods.
            budget: Allowance::default(),
            node_room: node_room.unwrap_or_default(),
            ..constraints
        }
    }
}

fn storm(cluster: &Cluster, workload: &Workload, now: Timestamp) -> Option<Hold> {
    let until = cluster.storms.paused_until(&workload.id.namespace, now)?;
    Some(Hold::RevertStorm { until })
}

/// Returns why a resize may not restart the pod now.
///
/// A disruption budget's status lags, so its pods restart one at a time whatever it allows.
pub(crate) fn objection_to_a_restart(
    cluster: &Cluster,
    pod: &Pod,
    workload: &Workload,
    now: Timestamp,
) -> Option<Hold> {
    if !pod.may_restart() {
        return None;
    }
    let id = &pod.facts.id;
    let restarting = cluster.restarting.iter().filter_map(|uid| cluster.pods.get(uid));
    let neighbours = restarting.filter(|other| other.facts.id.namespace == id.namespace);
    let others = neighbours.filter(|other| *other.uid() != id.uid && other.is_restarting(now));
    let siblings = others.clone().filter(|other| other.facts.workload == pod.facts.workload);
    let budgets = cluster.namespaces.get(&id.namespace).map(|facts| &*facts.disruption_budgets);
    let mut budgets =
        budgets.into_iter().flatten().filter(|budget| budget.selector.selects(&pod.facts.labels));
    let is_in_use = |budget: &DisruptionBudget| {
        others.clone().any(|other| budget.selector.selects(&other.facts.labels))
    };
    if siblings.count() >= workload.settings.max_concurrent_resizes.get() as usize
        || budgets.clone().any(is_in_use)
    {
        return Some(Hold::Restarting);
    }
    let spent = budgets.find(|budget| !budget.allows_disruption)?;
    Some(Hold::DisruptionBudget(spent.name.clone()))
}
