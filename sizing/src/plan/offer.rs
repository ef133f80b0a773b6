//! What a planned change would do to one pod.

use headroom_model::{Resource, Size};

use super::{Horizon, Plan, Planner};
use crate::{
    facts::ResizeCondition,
    outcome::Hold,
    state::{
        Container,
        qos::{self, QosClass},
    },
};

pub(crate) enum Offer {
    /// The pod has that size already, or is on its way to another.
    Nothing,
    /// The pod as a whole gets no planned change.
    Barred(Hold),
    /// The whole change is held. These are each container's holds.
    Held(Vec<Vec<Hold>>),
    /// The pod takes all or part of the change. `plan` lists only the holds that the change adds.
    Sizes { wanted: Vec<Size>, baselines: Vec<Size>, plan: Plan },
}

impl Offer {
    /// Returns what keeps the container at `index` from all or some of the change.
    pub(crate) fn holds(&self, index: usize) -> &[Hold] {
        match self {
            Self::Nothing => &[],
            Self::Barred(hold) => std::slice::from_ref(hold),
            Self::Held(holds) | Self::Sizes { plan: Plan { holds, .. }, .. } => &holds[index],
        }
    }

    /// Returns why the pod gets none of the change.
    pub(crate) fn refusals(self) -> Vec<Hold> {
        match self {
            Self::Nothing | Self::Sizes { .. } => Vec::new(),
            Self::Barred(hold) => vec![hold],
            Self::Held(holds) => holds.concat(),
        }
    }
}

impl Planner<'_> {
    pub(crate) fn offer(&self, mut wanted: Vec<Size>) -> Offer {
        let (pod, baselines) = (self.pod, self.pod.baselines());
        if pod.qos_class(&wanted) == QosClass::BestEffort {
            return Offer::Barred(Hold::QosClass);
        }
        if wanted == baselines {
            let pinned = pod.containers.iter().any(|container| container.record.pinned);
            return if pinned { Offer::Barred(Hold::UserEdit) } else { Offer::Nothing };
        }
        if let Some(hold) = pod.off_limits(self.workload).or_else(|| self.objection_to_its_state())
        {
            return Offer::Barred(hold);
        }
        // A pod that keeps being killed would have every reduction reverted for its restarts.
        if pod.containers.iter().any(|container| self.was_killed_lately(container)) {
            wanted.iter_mut().zip(&baselines).for_each(|(size, &has)| *size = size.at_least(has));
            if wanted == baselines {
                return Offer::Barred(Hold::Harmed(Resource::Memory));
            }
        }
        let (mut plan, without) = (self.plan(&wanted), self.plan(&baselines));
        // A waiting revert must not be planned over. A gap that keeps the QoS class is not one.
        if pod.specs().iter().zip(&baselines).any(|(spec, &baseline)| spec.is_below(baseline)) {
            if let Some(hold) = pod.holds.first() {
                return Offer::Barred(hold.clone());
            }
            if !self.constraints.looks_ahead() && without.sizes != pod.specs() {
                return Offer::Nothing;
            }
        }

        let is_held = plan.holds.iter().any(|holds| !holds.is_empty());
        for (holds, known) in plan.holds.iter_mut().zip(&without.holds) {
            holds.retain(|hold| !known.contains(hold));
        }
        // A small cut is made only along with a change that is due, and not with one that is held.
        let is_small_cut = |(new, old): (&Size, &Size)| !old.is_below(*new) && old.is_near(*new);
        let after = self.baselines_after(&wanted, &plan.sizes);
        let rides_alone =
            is_held && after != wanted && plan.sizes.iter().zip(&without.sizes).all(is_small_cut);
        // The plans may differ only in how the raises share a budget.
        if plan.sizes != without.sizes && after != baselines && !rides_alone {
            Offer::Sizes { wanted, baselines: after, plan }
        } else {
            Offer::Held(plan.holds)
        }
    }

    /// Holds a pod that is already unhealthy, since its trouble would say nothing about the change.
    fn objection_to_its_state(&self) -> Option<Hold> {
        let (pod, is_settled) = (self.pod, self.constraints.horizon == Horizon::Settled);
        let is_overdue =
            |container: &Container| container.startup_deadline().is_some_and(|at| self.now >= at);
        if is_settled && self.workload.has_crash_loop(pod, self.now) {
            return Some(Hold::CrashLoop);
        }
        if !pod.facts.ready && (!is_settled || pod.containers.iter().any(is_overdue)) {
            return Some(Hold::NotReady);
        }
        let is_blocked = |condition: &ResizeCondition| *condition != ResizeCondition::InProgress;
        (pod.resize.is_idle() && pod.facts.resize.as_ref().is_some_and(is_blocked))
            .then(|| Hold::Stuck("the kubelet has an earlier resize that it cannot apply".into()))
    }

    fn baselines_after(&self, wanted: &[Size], granted: &[Size]) -> Vec<Size> {
        let each = self.pod.containers.iter().zip(wanted).zip(granted);
        each.map(|((container, &wanted), &granted)| {
            if wanted == container.record.baseline {
                return wanted;
            }
            // A Guaranteed pod gets the larger of a request and its limit as both.
            let joined = Size { cpu: qos::join(wanted.cpu), memory: qos::join(wanted.memory) };
            container.baseline_for(if container.guaranteed { joined } else { wanted }, granted)
        })
        .collect()
    }
}
