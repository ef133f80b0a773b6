//! LimitRanges as the API server applies them: to the whole pod, on every resize.

use headroom_model::{Allotment, Amount, Bytes, Millicores, Resource, Size};

use super::Planner;
use crate::{facts::Range, outcome::Hold, state::Sizable};

/// The slack in bytes. Fractions of a byte are read rounded up, so a pod at a bound seems past it.
const FRACTIONS: u64 = 64;

/// Whether the range allows this size. `was` is the pod's size, which the API server has accepted.
fn admits<A: Amount>(range: &Range<A>, size: Allotment<A>, was: Allotment<A>) -> bool {
    let slack = A::new(if A::RESOURCE == Resource::Memory { FRACTIONS } else { 0 });
    let is_under = |max: A| {
        let max =
            was.limit.filter(|&limit| limit <= max + slack).map_or(max, |limit| limit.max(max));
        size.limit.is_some() && size.request.max(size.limit) <= Some(max)
    };
    suits_request(range, size)
        && range.min.zip(size.limit).is_none_or(|(min, limit)| limit >= min)
        && range.max.is_none_or(is_under)
}

/// Whether the request is large enough, by itself and for its limit.
pub(super) fn suits_request<A: Amount>(range: &Range<A>, size: Allotment<A>) -> bool {
    size.request >= range.min && range.max_ratio.is_none_or(|ratio| ratio.allows(size))
}

/// Moves from `current` towards `next` as far as the range's minimum and maximum allow.
pub(super) fn clamp<A: Amount>(
    range: &Range<A>,
    current: Allotment<A>,
    mut next: Allotment<A>,
) -> Allotment<A> {
    if let Some(min) = range.min {
        next = next.at_least(Allotment::new(min, min).at_most(current));
    }
    if let Some(max) = range.max {
        let most = max.round_down_to(A::LIMIT_STEP);
        next = next.at_most(Allotment::new(most, most).at_least(current));
    }
    next
}

impl Planner<'_> {
    /// Returns why the API server would refuse these sizes, or permanently add a default to them.
    pub(super) fn objection_of_limit_ranges(&self, sizes: &[Size]) -> Option<Hold> {
        self.objection::<Millicores>(sizes).or_else(|| self.objection::<Bytes>(sizes))
    }

    fn objection<A: Sizable>(&self, sizes: &[Size]) -> Option<Hold> {
        let (pod, namespace) = (self.pod, &self.constraints.namespace);
        let spec = |index: usize| pod.containers[index].facts.spec;
        let containers = 0..pod.pod_level().unwrap_or(sizes.len());
        let mut all = containers.map(|index| (A::of(&sizes[index]), A::of(&spec(index))));

        let defaults = A::of(&namespace.container_defaults);
        let gains_a_value = |(size, _): (Allotment<A>, _)| {
            size.request.is_none() && defaults.request.is_some()
                || size.limit.is_none() && defaults.limit.is_some()
        };
        if all.clone().any(gains_a_value) {
            return Some(Hold::LimitRangeDefault(A::RESOURCE));
        }
        let total = pod.total(|index| sizes[index]);
        let is_in_range = admits(A::range(&namespace.pod_range), total, pod.total(spec))
            && all.all(|(size, was)| admits(A::range(&namespace.container_range), size, was));
        (!is_in_range).then_some(Hold::LimitRange(A::RESOURCE))
    }
}
