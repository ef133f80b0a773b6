//! How far a request may move under a `HorizontalPodAutoscaler`.
//!
//! An HPA scales on usage over request, so any change of a request affects it. A request may thus
//! differ from the original only while the HPA would still stay at its minimum or maximum.

use std::ops::RangeInclusive;

use headroom_model::{Amount, Timestamp};

use crate::{
    facts::{Position, Scaling},
    state::{Container, Pod, Workload},
};

/// How far a change must leave utilisation from the target: twice the HPA's tolerance.
const MARGIN: f64 = 0.8;

/// The requests that a workload's HPAs allow one container.
pub(crate) struct HpaBounds<A> {
    /// The range into which the request may be moved.
    pub(crate) to_move: RangeInclusive<A>,
    /// The range in which the request may stay. It is wider, so that the request does not flap.
    pub(crate) to_stay: RangeInclusive<A>,
}

/// Returns the bounds on a container's request, or `None` if no HPA scales on it.
pub(crate) fn hpa_bounds<A: Amount>(
    workload: &Workload,
    pod: &Pod,
    container: &Container,
    now: Timestamp,
) -> Option<HpaBounds<A>> {
    let request = |container: &Container| A::of(&container.record.original).request;
    let original = request(container)?;
    // An HPA that has only just reached a bound does not count as being at it.
    let is_lagging = workload.facts.metrics_lag_until(now).is_some();
    let name = &container.facts.name;
    let metrics = workload.facts.scaling.iter().filter(|metric| {
        let mut scaled = pod.scaled_by::<A>(metric.container.as_ref());
        metric.resource == A::RESOURCE && scaled.any(|other| other.facts.name == *name)
    });
    let range = |margin, without_usage| {
        let factors = metrics.clone().map(|metric| {
            if is_lagging {
                return (1.0, 1.0);
            }
            let covered = pod.scaled_by::<A>(metric.container.as_ref());
            let peak = |other: &Container| workload.peak_for_hpa::<A>(&other.facts.name, now);
            let peak: A = covered.clone().filter_map(peak).sum();
            factors(metric, covered.filter_map(request).sum(), peak, margin)
                .unwrap_or(without_usage)
        });
        let (low, high) = factors.reduce(|one, other| (one.0.max(other.0), one.1.min(other.1)))?;
        Some(original.scale(low)..=original.scale(high))
    };
    Some(HpaBounds { to_move: range(MARGIN, (1.0, 1.0))?, to_stay: range(1.0, (0.0, f64::MAX))? })
}

/// Returns the lowest and highest multiples of the original requests that keep the HPA at its
/// bound, given a `margin`. At its minimum it must also stay there through `peak`, which may recur.
fn factors<A: Amount>(metric: &Scaling, requests: A, peak: A, margin: f64) -> Option<(f64, f64)> {
    let on_target = (requests.get() as f64 * f64::from(metric.target_percent) / 100.0).max(1.0);
    Some(match metric.position {
        Position::Between => (1.0, 1.0),
        Position::AtMin => {
            ((metric.usage?.max(peak.get()) as f64 / on_target / margin).min(1.0), 1.0)
        }
        Position::AtMax => (1.0, (metric.usage? as f64 / on_target * margin).max(1.0)),
    })
}
