//! Tracks how much of a node's allocatable CPU and memory its pods have claimed.
//!
//! The kubelet checks only that requests fit. Raised limits are counted here as well, so that the
//! memory Headroom hands out on a node is memory that the node has.

use derive_more::{Add, Sub};
use headroom_model::{Allotment, Amount, Bytes, Capacity, Millicores, Resource};

use crate::state::Sizable;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Add, Sub)]
pub(crate) struct Share<A> {
    pub(crate) requests: A,
    /// How far Headroom has raised limits, less what raised requests already cover.
    pub(crate) growth: A,
}

impl<A: Amount> Share<A> {
    pub(crate) fn of(size: Allotment<A>, original: Allotment<A>) -> Self {
        let above =
            |now: Option<A>, then: Option<A>| now.unwrap_or_default() - then.unwrap_or_default();
        Self {
            requests: size.request.unwrap_or_default(),
            growth: above(size.limit, original.limit) - above(size.request, original.request),
        }
    }

    /// Returns the sums that must each fit the node. CPU can be overcommitted without killing
    /// anything, so its growth has a pool of its own.
    fn pools(self) -> [A; 2] {
        match A::RESOURCE {
            Resource::Cpu => [self.requests, self.growth],
            Resource::Memory => [self.requests, self.requests + self.growth],
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Claim {
    pub(crate) cpu: Share<Millicores>,
    pub(crate) memory: Share<Bytes>,
}

impl Claim {
    pub(crate) fn covers(self, other: Self) -> bool {
        other.cpu - self.cpu == Share::default() && other.memory - self.memory == Share::default()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ledger {
    pub(crate) allocatable: Capacity,
    claimed: Claim,
}

impl Ledger {
    /// Whether `old` can become `new` on this node. An overfull pool may stay so, but not grow.
    pub(crate) fn admits<A: Sizable>(mut self, old: Share<A>, new: Share<A>) -> bool {
        let allocatable = A::capacity(self.allocatable);
        let before = *A::share(&mut self.claimed);
        let after = before - old + new;
        before.pools().into_iter().zip(after.pools()).all(|(was, is)| is <= was.max(allocatable))
    }

    fn exchange<A: Sizable>(&mut self, old: Share<A>, new: Share<A>) {
        let claimed = A::share(&mut self.claimed);
        *claimed = *claimed - old + new;
    }

    pub(crate) fn replace(&mut self, old: Claim, new: Claim) {
        self.exchange(old.cpu, new.cpu);
        self.exchange(old.memory, new.memory);
    }
}
