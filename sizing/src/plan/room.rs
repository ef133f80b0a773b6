//! What a pod may grow into: its node, its namespace's quotas and ranges, and the growth budgets.
//!
//! These bound the pod as a whole, so its containers take their parts one after another.

use headroom_model::{Allotment, Amount, Size};

use super::{Planner, limit_range::suits_request};
use crate::{
    facts::Range,
    state::{QuotaRoom, Sizable},
};

/// Tests whether the pod still fits if the container at `index` gets some amount of one resource.
pub(super) struct Room<'a> {
    pub(super) planner: &'a Planner<'a>,
    /// The planned sizes of the containers before `index`, and the current sizes of the rest.
    pub(super) sizes: &'a [Size],
    pub(super) index: usize,
}

impl Room<'_> {
    /// The bounds that LimitRanges put on this one size.
    pub(super) fn range<A: Sizable>(&self) -> &Range<A> {
        let namespace = &self.planner.constraints.namespace;
        let is_shared = self.planner.pod.pod_level() == Some(self.index);
        A::range(if is_shared { &namespace.pod_range } else { &namespace.container_range })
    }

    /// Whether the pod-level resources that the pod has now would cover the container.
    pub(super) fn fits_pod_level<A: Sizable>(&self, size: Allotment<A>) -> bool {
        let shared = self.planner.pod.pod_level().filter(|&shared| shared != self.index);
        shared.is_none_or(|shared| {
            !A::of(&self.spec(shared)).is_below(A::of(&self.planner.within(self.with(size))))
        })
    }

    pub(super) fn fits_pod_range<A: Sizable>(&self, size: Allotment<A>) -> bool {
        let Some(max) = A::range(&self.planner.constraints.namespace.pod_range).max else {
            return true;
        };
        let most = Allotment::new(max, max).at_least(self.total(|index| self.spec(index)));
        !most.is_below(self.total(self.with(size)))
    }

    /// Whether LimitRanges find the request large enough, by itself and for the limit.
    pub(super) fn suits_request<A: Sizable>(&self, size: Allotment<A>) -> bool {
        let namespace = &self.planner.constraints.namespace;
        let of_pod = A::range(&namespace.pod_range);
        suits_request(self.range(), size)
            && (*of_pod == <_>::default() || suits_request(of_pod, self.total(self.with(size))))
    }

    /// Whether the quotas have room. Only a return to the original may use a new pod's room.
    pub(super) fn fits_quotas<A: Sizable>(&self, size: Allotment<A>) -> bool {
        let QuotaRoom { left, spare } = self.planner.constraints.quota;
        if A::of(&left) == Allotment::default() {
            return true;
        }
        // A quota gets back what is cut only once the kubelet has cut it.
        let held = |index: usize| {
            let actual = self.planner.pod.containers[index].facts.actual;
            self.spec(index).at_least(actual.unwrap_or_default())
        };
        let has = self.total::<A>(held);
        let growth_to = |total: Allotment<A>| total.merge(has, A::sub);
        let original = |index: usize| self.planner.pod.containers[index].record.original;
        let most = A::of(&spare).at_least(growth_to(self.total(original))).at_most(A::of(&left));
        let sizes = self.with(size);
        !most.is_below(growth_to(self.total(|index| sizes(index).at_least(held(index)))))
    }

    /// Whether the node has room. For an unscheduled pod, that is a node with only its daemons.
    pub(super) fn fits_node<A: Sizable>(&self, size: Allotment<A>) -> bool {
        let (pod, sizes) = (self.planner.pod, self.with(size));
        let Some(node) = self.planner.node else {
            let most = A::capacity(self.planner.constraints.node_room);
            let written = pod.share::<A>(|index| self.spec(index)).requests;
            return pod.share::<A>(sizes).requests <= most.max(written);
        };
        let grown = pod.share::<A>(|index| sizes(index).at_least(pod.footprint(index)));
        node.ledger.admits(pod.share(|index| pod.footprint(index)), grown)
    }

    fn with<A: Amount>(&self, amount: Allotment<A>) -> impl Fn(usize) -> Size {
        let mut size = self.sizes[self.index];
        *A::of_mut(&mut size) = amount;
        move |index| if index == self.index { size } else { self.sizes[index] }
    }

    fn spec(&self, index: usize) -> Size {
        self.planner.pod.containers[index].facts.spec
    }

    fn total<A: Amount>(&self, size_of: impl Fn(usize) -> Size) -> Allotment<A> {
        self.planner.pod.total(size_of)
    }
}

/// Returns `want` if it fits. Otherwise it returns the largest value that fits and is at least
/// `least` times `have`, or else `have`.
pub(super) fn most<A: Amount>(
    have: Option<A>,
    want: Option<A>,
    least: f64,
    fits: impl Fn(A) -> bool,
) -> Option<A> {
    let (have, want) = have.zip(want)?;
    if fits(want) {
        return Some(want);
    }
    // Usually there is no room at all, so the search is skipped for that frequent case.
    let worthwhile = have.scale(least).round_up_to(A::LIMIT_STEP);
    if worthwhile >= want || !fits(worthwhile) {
        return Some(have);
    }
    Some(bisect(worthwhile, want, A::LIMIT_STEP, |value| !fits(value)) - A::LIMIT_STEP)
}

/// Finds the least multiple of `step` that passes a test which fails at `low` and holds at `high`.
pub(super) fn bisect<A: Amount>(low: A, high: A, step: A, holds: impl Fn(A) -> bool) -> A {
    let (mut low, mut high) = (low.get() / step.get(), high.get().div_ceil(step.get()));
    let amount = |steps: u64| A::new(steps.saturating_mul(step.get()));
    while high.saturating_sub(low) > 1 {
        let middle = low.midpoint(high);
        if holds(amount(middle)) { high = middle } else { low = middle }
    }
    amount(high)
}
