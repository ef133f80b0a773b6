//! Living with a `HorizontalPodAutoscaler`.
//!
//! It scales on usage over request, so any change of a request moves it. Requests may therefore
//! differ from the user's only while it is pinned to a bound by so much that they cannot free it.

use std::ops::RangeInclusive;

use headroom_model::{
    Allotment, Amount, Bytes, ContainerName, Millicores, Resource, Size, Timestamp,
};

use crate::{
    cluster::Scene,
    notice::Cause,
    pod::{Container, Pod},
    record::Slot,
    workload::Workload,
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
    /// At its minimum it must stay there through the window's `peak`, which may come again.
    fn factors<A: Amount>(&self, requests: A, peak: A, margin: f64) -> Option<(f64, f64)> {
        let on_target = (requests.get() as f64 * f64::from(self.target_percent) / 100.0).max(1.0);
        Some(match self.position {
            Position::Between => (1.0, 1.0),
            Position::AtMin => {
                ((self.usage?.max(peak.get()) as f64 / on_target / margin).min(1.0), 1.0)
            }
            Position::AtMax => (1.0, (self.usage? as f64 / on_target * margin).max(1.0)),
        })
    }
}

impl Workload {
    pub(crate) fn is_scaled_on<A: Amount>(&self, container: &Container) -> bool {
        self.facts.scaling.iter().any(|metric| metric.covers::<A>(&container.facts.name))
    }

    /// `None` if nothing scales on this container's request.
    pub(crate) fn leeway<A: Amount>(
        &self,
        pod: &Pod,
        container: &Container,
        now: Timestamp,
    ) -> Option<Leeway<A>> {
        let request = |container: &Container| A::of(&container.record.original).request;
        let original = request(container)?;
        let range = |margin, without_usage| {
            let metrics =
                self.facts.scaling.iter().filter(|it| it.covers::<A>(&container.facts.name));
            let factors = metrics.map(|metric| {
                let covered = pod.containers.iter().filter(|it| metric.covers::<A>(&it.facts.name));
                let peak: A = covered.clone().filter_map(|it| self.peak::<A>(it, now)).sum();
                metric
                    .factors(covered.filter_map(request).sum(), peak, margin)
                    .unwrap_or(without_usage)
            });
            let (low, high) =
                factors.reduce(|one, other| (one.0.max(other.0), one.1.min(other.1)))?;
            Some(original.scale(low)..=original.scale(high))
        };
        Some(Leeway { to_move: range(MARGIN, (1.0, 1.0))?, to_stay: range(1.0, (0.0, f64::MAX))? })
    }

    /// The most that an HPA has read of this container in the history window.
    fn peak<A: Amount>(&self, container: &Container, now: Timestamp) -> Option<A> {
        let name = &container.facts.name;
        let from = now - self.settings.container(name).tuning.history.window;
        let profile = self.profiles.get(&Slot { container: name.clone(), class: None })?;
        Some(A::new(match A::RESOURCE {
            Resource::Cpu => profile.cpu.steady_peak_since(from)?.get(),
            Resource::Memory => profile.memory.charged.since(from)?.get(),
        }))
    }

    /// These `baselines`, but with the user's own size for what an HPA scales on.
    pub(crate) fn for_template(&self, pod: &Pod, baselines: &[Size]) -> Vec<Size> {
        let size = |(container, baseline): (&Container, &Size)| {
            let of = |is_scaled| if is_scaled { &container.record.original } else { baseline };
            Size {
                cpu: of(self.is_scaled_on::<Millicores>(container)).cpu,
                memory: of(self.is_scaled_on::<Bytes>(container)).memory,
            }
        };
        let sizes: Vec<_> = pod.containers.iter().zip(baselines).map(size).collect();
        if pod.qos_class(&sizes) == pod.qos_class(baselines) { sizes } else { pod.originals() }
    }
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
        let Some(leeway) = self.workload.leeway::<A>(self.pod, container, self.now) else {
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
