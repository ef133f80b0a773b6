//! Living with a `HorizontalPodAutoscaler`.
//!
//! It scales on usage over request, so any change of a request moves it. Requests may therefore
//! differ from the user's only while it is pinned to a bound by so much that they cannot free it.

use std::ops::RangeInclusive;

use headroom_model::{Allotment, Amount, Bytes, ContainerName, Millicores, Resource};

use crate::{
    cluster::Scene,
    notice::Cause,
    pod::{Container, Pod},
};

/// A change leaves utilisation this far from the target, which is twice the HPA's tolerance.
const MARGIN: f64 = 0.8;

/// One utilisation metric of an HPA on the workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scaling {
    pub resource: Resource,
    /// `None` is the sum over the pod.
    pub container: Option<ContainerName>,
    pub target_percent: u32,
    /// The mean per pod in the HPA's status, in millicores or bytes. Unlike its utilisation, this
    /// is not made stale by our own change.
    pub usage: Option<u64>,
    pub position: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    AtMin,
    Between,
    AtMax,
}

/// What the autoscalers allow one container's request to be.
pub(crate) struct Leeway<A> {
    /// It may be moved to within this.
    pub(crate) to_move: RangeInclusive<A>,
    /// It may stay within this, which is wider, so that it is not moved to and fro.
    pub(crate) to_stay: RangeInclusive<A>,
}

impl Scaling {
    fn covers<A: Amount>(&self, container: &ContainerName) -> bool {
        self.resource == A::RESOURCE && self.container.as_ref().is_none_or(|name| name == container)
    }

    /// The multiples of the original requests at which it stays at its bound, given a `margin`.
    fn factors<A: Amount>(&self, pod: &Pod, margin: f64) -> Option<(f64, f64)> {
        if self.position == Position::Between {
            return Some((1.0, 1.0));
        }
        let covered =
            pod.containers.iter().filter(|container| self.covers::<A>(&container.facts.name));
        let requests: A =
            covered.filter_map(|container| A::of(&container.record.original).request).sum();
        let on_target = (requests.get() as f64 * f64::from(self.target_percent) / 100.0).max(1.0);
        let load = self.usage? as f64 / on_target;
        Some(match self.position {
            Position::AtMin => ((load / margin).min(1.0), 1.0),
            _ => (1.0, (load * margin).max(1.0)),
        })
    }
}

/// `None` if nothing scales on this container's request.
pub(crate) fn leeway<A: Amount>(
    scaling: &[Scaling],
    pod: &Pod,
    container: &Container,
) -> Option<Leeway<A>> {
    let original = A::of(&container.record.original).request?;
    let range = |margin, without_usage| {
        let metrics = scaling.iter().filter(|metric| metric.covers::<A>(&container.facts.name));
        let factors =
            metrics.map(|metric| metric.factors::<A>(pod, margin).unwrap_or(without_usage));
        let (low, high) = factors.reduce(|one, other| (one.0.max(other.0), one.1.min(other.1)))?;
        Some(original.scale(low)..=original.scale(high))
    };
    Some(Leeway { to_move: range(MARGIN, (1.0, 1.0))?, to_stay: range(1.0, (0.0, f64::MAX))? })
}

impl Scene<'_> {
    /// Once an HPA is free to move, it gets back the requests that its target was written for.
    pub(crate) fn follow_autoscalers(&mut self) {
        for index in 0..self.pod.containers.len() {
            self.follow::<Millicores>(index);
            self.follow::<Bytes>(index);
        }
    }

    fn follow<A: Amount>(&mut self, index: usize) {
        let container = &self.pod.containers[index];
        let Some(leeway) = leeway::<A>(&self.workload.facts.scaling, self.pod, container) else {
            return;
        };
        // A raise that it has yet to get is the planner's to cut short, and to give a reason for.
        let (record, spec) = (&container.record, container.facts.spec);
        let wanted = A::of(&record.baseline.at_least(record.raise.at_most(spec)));
        if container.record.pinned
            || wanted.request.is_none_or(|request| leeway.to_stay.contains(&request))
        {
            return;
        }
        let guaranteed = self.pod.is_guaranteed();
        let container = &mut self.pod.containers[index];
        let record = &mut container.record;
        let original = A::of(&record.original);
        *A::of_mut(&mut record.baseline) = original;
        *A::of_mut(&mut record.last_good) = original;
        let raise = A::of_mut(&mut record.raise);
        *raise = Allotment { request: None, limit: raise.limit.filter(|_| !guaranteed) };
        container.want(Cause::Autoscaler, self.now);
        self.workload.forget_size::<A>(&container.facts.name, original, self.now);
    }
}
