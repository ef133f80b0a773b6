//! Gathers what stands in the way of changes to a workload and to each of its pods.

use headroom_model::Timestamp;

use super::Cluster;
use crate::{
    Hold,
    facts::DisruptionBudget,
    plan::{Permit, QuotaRoom},
    pod::Pod,
    workload::Workload,
};

impl Cluster {
    pub(super) fn permit(&self, workload: &Workload, now: Timestamp) -> Permit {
        let settings = &workload.settings;
        let namespace = self.namespaces.get(&workload.id.namespace).cloned().unwrap_or_default();
        let closed = settings.schedule.as_ref().is_some_and(|schedule| !schedule.is_open(now));

        let growth = (self.facts.paused.then_some(Hold::ClusterPaused))
            .or(namespace.frozen.then_some(Hold::NamespaceFrozen))
            .or(settings.paused.then_some(Hold::PolicyPaused));
        let planned = (growth.clone())
            .or(self.facts.catching_up.then_some(Hold::CatchingUp))
            .or(closed.then_some(Hold::OutsideSchedule))
            .or(workload.facts.rolling_out.then_some(Hold::MidRollout))
            .or(workload.facts.rival.clone().map(Hold::Rival))
            .or(workload.facts.awaiting_external.then_some(Hold::AwaitingVpa));
        Permit {
            reduction: planned.clone().or_else(|| self.storm(workload, now)),
            growth,
            planned,
            restart: None,
            api_minor_version: self.facts.minor_version,
            namespace,
            quota: QuotaRoom::default(),
            budget: self.budgets.left(workload, self.facts.budget, now),
            node_room: <_>::default(),
            looks_ahead: false,
        }
    }

    pub(super) fn permit_for(&self, pod: &Pod, workload: &Workload, now: Timestamp) -> Permit {
        let permit = self.permit(workload, now);
        Permit {
            // One that is not Ready serves nobody.
            restart: self.objection_to_a_restart(pod, workload, now).filter(|_| pod.facts.ready),
            quota: self.quotas.room(pod, now),
            ..permit
        }
    }

    pub(super) fn storm(&self, workload: &Workload, now: Timestamp) -> Option<Hold> {
        let until = self.breaker.tripped_until(&workload.id.namespace, now)?;
        Some(Hold::RevertStorm { until })
    }

    /// A budget's status lags behind its pods, so they restart one at a time whatever it allows.
    pub(super) fn objection_to_a_restart(
        &self,
        pod: &Pod,
        workload: &Workload,
        now: Timestamp,
    ) -> Option<Hold> {
        if !pod.may_restart() {
            return None;
        }
        let id = &pod.facts.id;
        let others = self.restarting.iter().filter_map(|uid| self.pods.get(uid)).filter(|other| {
            other.facts.id.namespace == id.namespace
                && other.facts.id.uid != id.uid
                && other.is_restarting(now)
        });
        let siblings = others.clone().filter(|other| other.facts.workload == pod.facts.workload);
        let budgets = self.namespaces.get(&id.namespace).map(|it| &*it.disruption_budgets);
        let mut budgets =
            budgets.into_iter().flatten().filter(|budget| budget.selects(&pod.facts.labels));
        let is_in_use =
            |budget: &DisruptionBudget| others.clone().any(|it| budget.selects(&it.facts.labels));
        if siblings.count() >= workload.settings.max_concurrent_resizes.get() as usize
            || budgets.clone().any(is_in_use)
        {
            return Some(Hold::Restarting);
        }
        let spent = budgets.find(|budget| !budget.allows_disruption)?;
        Some(Hold::DisruptionBudget(spent.name.clone()))
    }
}
