//! A pod's requests and limits as a whole, as the scheduler, the kubelet and quotas count them.

use headroom_model::{Allotment, Amount, Size};

use super::Pod;
use crate::{
    facts::{PodPhase, Quota, QuotaScope},
    state::{Claim, Share, Sizable, qos::QosClass},
};

impl Pod {
    /// Returns the pod's effective size: the sum of its containers and sidecars or, if larger, any
    /// init container plus the sidecars that run beside it. `size_of` takes a container's index.
    pub(crate) fn total<A: Amount>(&self, size_of: impl Fn(usize) -> Size) -> Allotment<A> {
        let all = 0..self.containers.len();
        let sidecars = all.clone().filter(|&index| self.containers[index].facts.sidecar);
        let add = |sum, index| combine(sum, A::of(&size_of(index)), A::add);
        let inits = self.facts.init_containers.iter();
        inits
            .map(|init| sidecars.clone().take(init.after_sidecars).fold(A::of(&init.size), add))
            .fold(all.fold(Allotment::default(), add), |most, init| combine(most, init, A::max))
    }

    /// Returns the pod's total plus the runtime's overhead, which is what a quota charges.
    pub(crate) fn charge<A: Sizable>(&self, size_of: impl Fn(usize) -> Size) -> Allotment<A> {
        let overhead = A::capacity(self.facts.overhead);
        self.total(size_of).merge(Allotment::new(overhead, overhead), A::add)
    }

    /// Returns what a quota charges for the pod at its original sizes.
    pub(crate) fn original_charge(&self) -> Size {
        let original = |index: usize| self.containers[index].record.original;
        Size { cpu: self.charge(original), memory: self.charge(original) }
    }

    pub(crate) fn claim(&self) -> Claim {
        let footprint = |index| self.footprint(index);
        match self.facts.phase {
            PodPhase::Finished => Claim::default(),
            _ => Claim { cpu: self.share(footprint), memory: self.share(footprint) },
        }
    }

    /// Returns the pod's entry in its node's ledger at these sizes.
    pub(crate) fn share<A: Sizable>(&self, size_of: impl Fn(usize) -> Size) -> Share<A> {
        let growth = |index: usize| {
            Share::of(A::of(&size_of(index)), A::of(&self.containers[index].record.original)).growth
        };
        let requests = self.total::<A>(&size_of).request.unwrap_or_default();
        // What an init container has left unused covers growth, too.
        let grown = (0..self.containers.len())
            .map(|index| A::of(&size_of(index)).request.unwrap_or_default() + growth(index));
        Share {
            requests: requests + A::capacity(self.facts.overhead),
            growth: grown.sum::<A>() - requests,
        }
    }

    pub(crate) fn is_covered_by(&self, quota: &Quota) -> bool {
        let scopes = &self.facts.scopes;
        quota.scopes.iter().all(|scope| match scope {
            QuotaScope::Terminating(is) => scopes.terminating == *is,
            QuotaScope::BestEffort(is) => {
                (self.qos_class(&self.specs()) == QosClass::BestEffort) == *is
            }
            QuotaScope::CrossNamespaceAffinity => scopes.cross_namespace_affinity,
            QuotaScope::PriorityClass(class) => class.is_met_by(scopes.priority_class.as_deref()),
        })
    }
}

/// Combines each value with `by`. A value that only one side sets is kept.
fn combine<A: Amount>(one: Allotment<A>, other: Allotment<A>, by: fn(A, A) -> A) -> Allotment<A> {
    let value = |one: Option<A>, other| one.into_iter().chain(other).reduce(by);
    Allotment { request: value(one.request, other.request), limit: value(one.limit, other.limit) }
}
