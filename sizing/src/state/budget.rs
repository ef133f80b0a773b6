//! How much requests have grown in the last minute, per policy and for the whole cluster.

use std::{collections::VecDeque, time::Duration};

use headroom_model::{Amount, Capacity, Name, Namespace, PodUid, Size, Timestamp};

use super::{Cluster, Container, Pod, Sizable, Workload};

const WINDOW: Duration = Duration::from_mins(1);

#[derive(Debug, Default)]
pub(crate) struct Budgets(VecDeque<Spending>);

#[derive(Debug)]
struct Spending {
    at: Timestamp,
    pod: PodUid,
    namespace: Namespace,
    policy: Name,
    amount: Capacity,
}

impl Cluster {
    /// What this workload may still add, under its policy's budget and the cluster's.
    pub(crate) fn budget_left<A: Sizable>(&self, workload: &Workload, now: Timestamp) -> Option<A> {
        let budget = &workload.settings.budget;
        let recent = || self.budgets.0.iter().filter(|spending| now.since(spending.at) < WINDOW);
        let amount = |spending: &Spending| A::capacity(spending.amount);
        let ours = recent().filter(|spending| {
            spending.policy == budget.policy && spending.namespace == workload.id.namespace
        });
        let of_policy = A::allowance(budget.per_minute).map(|most| most - ours.map(amount).sum());
        let of_all = A::allowance(self.facts.budget).map(|most| most - recent().map(amount).sum());
        of_policy.into_iter().chain(of_all).min()
    }
}

impl Budgets {
    /// Charges a resize of the pod to the budgets. What a revert gives back is free.
    pub(crate) fn spend(
        &mut self,
        workload: &Workload,
        pod: &Pod,
        resize: [&[Size]; 2],
        now: Timestamp,
    ) {
        fn growth<A: Amount>(pod: &Pod, [from, to]: [&[Size]; 2]) -> A {
            let sizes = from.iter().zip(to);
            let request = |size| A::of(size).request.unwrap_or_default();
            let above = |((from, to), container): ((_, _), &Container)| {
                let restored =
                    A::of(&container.record.baseline.at_most(container.record.last_good));
                request(to) - request(from).max(restored.request.unwrap_or_default())
            };
            sizes.zip(&pod.containers).map(above).sum()
        }
        while self.0.pop_front_if(|spending| now.since(spending.at) >= WINDOW).is_some() {}
        let amount = Capacity { cpu: growth(pod, resize), memory: growth(pod, resize) };
        if amount != Capacity::default() {
            let (pod, namespace) = (pod.uid().clone(), workload.id.namespace.clone());
            let policy = workload.settings.budget.policy.clone();
            self.0.push_back(Spending { at: now, pod, namespace, policy, amount });
        }
    }

    /// Gives back what was charged at `sent` for a write that did not happen.
    pub(crate) fn refund(&mut self, pod: &PodUid, sent: Timestamp) {
        let is_that_write = |spending: &Spending| spending.pod == *pod && spending.at == sent;
        if let Some(index) = self.0.iter().rposition(is_that_write) {
            self.0.remove(index);
        }
    }
}
