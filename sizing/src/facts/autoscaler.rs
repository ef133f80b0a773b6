//! What a workload's `HorizontalPodAutoscaler`s scale on.

use headroom_model::{Amount, ContainerName, Resource};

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

impl Scaling {
    pub(crate) fn covers<A: Amount>(&self, container: &ContainerName) -> bool {
        self.resource == A::RESOURCE && self.container.as_ref().is_none_or(|name| name == container)
    }
}
