//! What a workload's `HorizontalPodAutoscaler`s scale on.

use headroom_model::{Amount, ContainerName, Name, Resource};

/// One utilisation metric of an HPA on the workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scaling {
    pub resource: Resource,
    /// The container that the metric reads, or `None` for the sum over the pod.
    pub container: Option<ContainerName>,
    pub target_percent: u32,
    /// The mean usage per pod in the HPA's status, in millicores or bytes. Unlike the utilisation,
    /// it does not go stale when Headroom changes a request.
    pub usage: Option<u64>,
    pub position: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    AtMin,
    Between,
    AtMax,
}

impl Scaling {
    pub(crate) fn covers<A: Amount>(&self, container: &ContainerName) -> bool {
        self.resource == A::RESOURCE && self.container.as_ref().is_none_or(|name| name == container)
    }
}

/// The HPA that sets a workload's replica count, unless another controller owns it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hpa {
    pub tuning: TunableHpa,
    pub replicas: u32,
    pub max_replicas: u32,
    /// The replicas that its metrics call for, even if that is under its minimum. There it leaves
    /// out utilisation targets, since those depend on requests that may have been cut.
    pub needed: Option<u32>,
}

/// An HPA that has opted in to absolute targets, or that still has Headroom's annotation for them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TunableHpa {
    pub name: Name,
    pub opted_in: bool,
    pub targets: Vec<HpaTarget>,
    /// The `minReplicas` that the user wrote, and the one that Headroom has put in its place.
    pub written_min: u32,
    pub lowered_min: Option<u32>,
    /// Whether an annotation describes a value that the user has edited since.
    pub has_stale_note: bool,
}

impl TunableHpa {
    pub fn min_replicas(&self) -> u32 {
        self.lowered_min.unwrap_or(self.written_min)
    }

    /// Whether Headroom may edit it, and no request can move its replica count.
    pub(crate) fn is_tuned(&self) -> bool {
        self.opted_in && self.targets.iter().all(|target| target.tuned_to.is_some())
    }
}

/// A target that the user gave as a utilisation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HpaTarget {
    pub resource: Resource,
    /// The container that the target is for, or `None` for the sum over the pod.
    pub container: Option<ContainerName>,
    pub percent: u32,
    /// The mean per pod that Headroom has put in its place, in millicores or bytes.
    pub tuned_to: Option<u64>,
}
