//! A namespace's LimitRanges and quotas, which the API server would enforce by refusing the resize.

use headroom_model::{Allotment, Amount, Size};

use crate::facts::Range;

impl<A: Amount> Range<A> {
    /// As much of the way from `current` to `next` as stays in range. What is out of it already,
    /// because the range came later, may stay.
    pub(super) fn restrain(&self, current: Allotment<A>, mut next: Allotment<A>) -> Allotment<A> {
        if let Some(min) = self.min {
            next = next.at_least(Allotment::new(min, min).at_most(current));
        }
        if let Some(max) = self.max {
            next = next.at_most(Allotment::new(max, max).at_least(current));
        }
        if let (Some(ratio), Some(request), Some(limit)) =
            (self.max_ratio, next.request, next.limit)
        {
            // The request gives up its fall before the limit gives up its rise.
            let request =
                request.max(limit.scale(1.0 / ratio).min(current.request.unwrap_or_default()));
            let most = A::new((request.get() as f64 * ratio) as u64).round_down_to(A::LIMIT_STEP);
            next = Allotment::new(request, limit.min(most.max(current.limit.unwrap_or_default())));
        }
        next
    }

    /// What is left under the maximum, once these have their part.
    pub(super) fn room(&self, sizes: impl Iterator<Item = Size>) -> Allotment<A> {
        let Some(max) = self.max else { return Allotment::default() };
        sizes.fold(Allotment::new(max, max), |room, size| room.merge(A::of(&size), A::sub))
    }

    /// Whether a pod's totals may go from the one to the other.
    pub(super) fn admits_totals(&self, current: &[Size], next: &[Size]) -> bool {
        let total = |sizes: &[Size]| Allotment {
            request: sizes.iter().filter_map(|size| A::of(size).request).reduce(A::add),
            limit: sizes.iter().filter_map(|size| A::of(size).limit).reduce(A::add),
        };
        self.restrain(total(current), total(next)) == total(next)
    }
}

/// Takes the growth from `current` to `next` out of `room`, as far as it reaches.
pub(super) fn draw<A: Amount>(
    room: &mut Allotment<A>,
    current: Allotment<A>,
    next: Allotment<A>,
    least: f64,
) -> Allotment<A> {
    let take = |room: &mut Option<A>, has: Option<A>, wants: Option<A>| {
        let (Some(room), Some(has)) = (room, has) else { return wants };
        let granted =
            super::most(wants.min(Some(has)), wants, least, |value| value <= has + *room)?;
        *room = *room - (granted - has);
        Some(granted)
    };
    Allotment {
        request: take(&mut room.request, current.request, next.request),
        limit: take(&mut room.limit, current.limit, next.limit),
    }
}
