//! A read-only view of one managed pod, with everything that a decision about it needs.

use std::cell::OnceCell;

use headroom_model::{PodUid, Timestamp};

use super::{Constraints, Planner};
use crate::{
    settings::ContainerSettings,
    state::{Cluster, KernelView, Node, Pod, Workload},
};

pub(crate) struct PodContext<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) node: &'a Node,
    pub(crate) workload: &'a Workload,
    pub(crate) now: Timestamp,
    cluster: &'a Cluster,
    /// The constraints, gathered on first use, since most decisions end before they need them.
    constraints: OnceCell<Constraints>,
}

impl<'a> PodContext<'a> {
    /// Makes the view, or returns `None` unless a policy covers the pod.
    pub(crate) fn new(cluster: &'a Cluster, uid: &PodUid, now: Timestamp) -> Option<Self> {
        let pod = cluster.pods.get(uid)?;
        let (workload, node) = (cluster.workload_of(pod)?, cluster.nodes.get(&pod.facts.node)?);
        Some(Self { pod, node, workload, now, cluster, constraints: OnceCell::new() })
    }

    pub(crate) fn constraints(&self) -> &Constraints {
        let gather = || Constraints::on_pod(self.cluster, self.pod, self.workload, self.now);
        self.constraints.get_or_init(gather)
    }

    pub(crate) fn planner(&self) -> Planner<'_> {
        Planner::new(self.pod, Some(self.node), self.workload, self.constraints(), self.now)
    }

    /// The settings of the container at `index`.
    pub(crate) fn settings(&self, index: usize) -> &'a ContainerSettings {
        self.workload.settings.container(&self.pod.containers[index].facts.name)
    }

    /// What the kernel shows of the pod, if the agent is reporting.
    pub(crate) fn kernel(&self) -> Option<&'a KernelView> {
        self.node.watched_kernel(self.pod.uid(), self.now)
    }
}
