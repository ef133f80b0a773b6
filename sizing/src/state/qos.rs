//! A resize may not change a pod's QoS class.

use headroom_model::{Allotment, Amount, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QosClass {
    Guaranteed,
    Burstable,
    BestEffort,
}

impl QosClass {
    pub(crate) fn of<'a>(mut sizes: impl Iterator<Item = &'a Size> + Clone) -> Self {
        fn is_unset<A: Amount>(size: Allotment<A>) -> bool {
            size.request.max(size.limit).unwrap_or_default() == A::default()
        }
        fn is_exact<A: Amount>(size: Allotment<A>) -> bool {
            size.request == size.limit && !is_unset(size)
        }
        if sizes.clone().all(|size| is_unset(size.cpu) && is_unset(size.memory)) {
            Self::BestEffort
        } else if sizes.all(|size| is_exact(size.cpu) && is_exact(size.memory)) {
            Self::Guaranteed
        } else {
            Self::Burstable
        }
    }
}

/// Makes request and limit equal, at the larger.
pub(crate) fn join<A: Amount>(size: Allotment<A>) -> Allotment<A> {
    let both = size.request.max(size.limit);
    Allotment { request: both, limit: both }
}

/// Makes request and limit equal again, at the value between them that is nearest to `current`.
pub(crate) fn rejoin<A: Amount>(current: Allotment<A>, next: Allotment<A>) -> Allotment<A> {
    let (low, high) = (next.request.min(next.limit), next.request.max(next.limit));
    let both = current.limit.clamp(low, high);
    Allotment { request: both, limit: both }
}

/// Keeps request and limit slightly apart in `next`. Returns false if they were equal already.
pub(crate) fn keep_gap<A: Amount>(current: Allotment<A>, next: &mut Allotment<A>) -> bool {
    if current.request == current.limit {
        return false;
    }
    if next.request > current.request {
        next.request = next.request.map(|request| request - A::UNIT).max(current.request);
    } else {
        next.limit = next.limit.map(|limit| limit + A::LIMIT_STEP).min(current.limit);
    }
    true
}
