//! The agents' debug endpoints, reached through the API server and so by the user's own rights.

mod link;
pub(crate) mod pages;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
pub(crate) use link::{Link, LinkError};

use crate::cluster::{Cluster, RequestError};

const LABELS: &str = "app.kubernetes.io/name=headroom,app.kubernetes.io/component=agent";

/// The agents of one node or of all, without any that are being replaced.
pub(crate) async fn pods(home: &Cluster, node: Option<&str>) -> Result<Vec<Pod>, RequestError> {
    let mut chosen = ListParams::default().labels(LABELS);
    chosen.field_selector = node.map(|node| format!("spec.nodeName={node}"));
    let mut pods = home.list(&home.api::<Pod>(), chosen).await?;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
    Ok(pods)
}

pub(crate) fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

pub(crate) fn is_running(pod: &Pod) -> bool {
    let mut statuses = pod.status.iter().flat_map(|it| &it.container_statuses).flatten();
    statuses.any(|it| it.state.as_ref().is_some_and(|state| state.running.is_some()))
}
