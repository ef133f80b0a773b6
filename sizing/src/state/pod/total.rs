//! A pod's requests and limits as a whole, as the scheduler, the kubelet and quotas count them.

use headroom_model::{Allotment, Amount, ContainerName, Size};

use super::{Container, Pod};
use crate::{
    facts::{PodPhase, Quota, QuotaScope, Role, containers_total},
    state::{Claim, Share, Sizable, qos::QosClass},
};

impl Pod {
    /// Returns the pod's effective size. `size_of` takes a container's index.
    pub(crate) fn total<A: Amount>(&self, size_of: impl Fn(usize) -> Size) -> Allotment<A> {
        let own = self.pod_level().map(|index| A::of(&size_of(index))).unwrap_or_default();
        let Allotment { request, limit } = self.containers_total::<A>(size_of);
        Allotment { request: own.request.max(request), limit: own.limit.or(limit) }
    }

    pub(crate) fn containers_total<A: Amount>(
        &self,
        size_of: impl Fn(usize) -> Size,
    ) -> Allotment<A> {
        containers_total(&self.containers.iter().map(|container| container.facts.role), size_of)
    }

    /// The containers whose requests an HPA divides by, for a metric of one container or of the pod.
    pub(crate) fn scaled_by<'a, A: Amount>(
        &'a self,
        named: Option<&'a ContainerName>,
    ) -> impl Iterator<Item = &'a Container> + Clone {
        let is_shared = self
            .pod_level()
            .is_some_and(|index| A::of(&self.containers[index].facts.spec).request.is_some());
        self.containers.iter().filter(move |Container { facts, .. }| match named {
            Some(name) => facts.name == *name,
            None if is_shared => facts.role == Role::Pod,
            None => facts.role.lasts(),
        })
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
        let grown = |index: usize| {
            let (mut size, original) = (size_of(index), &self.containers[index].record.original);
            let Share { requests, growth } = Share::of(A::of(&size), A::of(original));
            A::of_mut(&mut size).request = Some(requests + growth);
            size
        };
        let requests = self.total::<A>(&size_of).request.unwrap_or_default();
        // What an init container has left unused covers growth, too.
        let grown = self.total::<A>(grown).request.unwrap_or_default();
        Share { requests: requests + A::capacity(self.facts.overhead), growth: grown - requests }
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
