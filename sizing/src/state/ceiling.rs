//! How far the guard may raise a container.

use headroom_model::{Allotment, Amount, Millicores, Resource};

use crate::recommend::{DEFAULT_CEILING, ResourceTuning};

/// The smallest CPU raise that wins anything from other pods. The kubelet gives a pod one more
/// `cpu.weight` for each 26m that it requests, from 29m on.
pub(crate) const WEIGHT_STEP: Millicores = Millicores(30);

/// Returns the most that the guard may give. It depends on the original, which raises never move.
pub(crate) fn ceiling<A: Amount>(
    original: Allotment<A>,
    tuning: &ResourceTuning<A>,
) -> Allotment<A> {
    let most = |given: Option<A>| {
        tuning.max_allowed.unwrap_or(given.unwrap_or_default().scale(DEFAULT_CEILING))
    };
    let one_step = (A::RESOURCE == Resource::Cpu && tuning.max_allowed.is_none()).then(|| {
        (original.request.unwrap_or_default() + A::new(WEIGHT_STEP.0)).round_up_to(A::LIMIT_STEP)
    });
    Allotment::new(
        most(original.request).max(one_step.unwrap_or_default()),
        most(original.limit).round_down_to(A::LIMIT_STEP),
    )
}
