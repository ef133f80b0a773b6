//! The agents' debug endpoints, reached through the API server and so by the user's own rights.

mod connection;
pub(crate) mod pages;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::api::ListParams;

use super::Cluster;
use crate::problem::Problem;

pub(crate) use connection::{AgentConnection, name_rights};

const LABELS: &str = "app.kubernetes.io/name=headroom,app.kubernetes.io/component=agent";

/// Lists the agents of one node or of all, without any that are being replaced.
pub(crate) async fn pods(home: &Cluster, node: Option<&str>) -> Result<Vec<Pod>, Problem> {
    let mut chosen = ListParams::default().labels(LABELS);
    chosen.field_selector = node.map(|node| format!("spec.nodeName={node}"));
    let mut pods = home.list_matching::<Pod>(chosen).await?;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
    Ok(pods)
}

pub(crate) fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

pub(crate) fn is_running(pod: &Pod) -> bool {
    container_statuses(pod)
        .any(|status| status.state.as_ref().is_some_and(|state| state.running.is_some()))
}

/// The statuses of a pod's containers, and then of its init containers.
pub(crate) fn container_statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let status = pod.status.iter();
    status
        .flat_map(|status| [&status.container_statuses, &status.init_container_statuses])
        .flatten()
        .flatten()
}

/// A container's ID as agents know it, without the runtime's prefix.
pub(crate) fn container_id(status: &ContainerStatus) -> Option<&str> {
    status.container_id.as_deref()?.rsplit('/').next()
}
