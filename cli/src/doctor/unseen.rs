//! Pods that run on a node, and whose containers its agent does not find.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};

use crate::{
    agent::pages::Container,
    cluster::{Cluster, RequestError},
};

pub(super) async fn pods_on(cluster: &Cluster, node: &str) -> Result<Vec<Pod>, RequestError> {
    let chosen = ListParams::default().fields(&format!("spec.nodeName={node}"));
    cluster.list(&cluster.api::<Pod>(), chosen).await
}

/// The IDs of the containers that run and were not `found`.
pub(super) fn missing(pods: &[Pod], found: &[Container]) -> HashSet<String> {
    let is_found = |id: &&str| found.iter().any(|it| it.id.as_deref() == Some(id));
    pods.iter().flat_map(running).filter(|id| !is_found(id)).map(Into::into).collect()
}

/// Each pod that runs one of these containers, as `namespace/name`.
pub(super) fn owners(pods: &[Pod], containers: &HashSet<String>) -> Vec<String> {
    let pods = pods.iter().filter(|pod| running(pod).any(|id| containers.contains(id)));
    pods.map(|pod| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())).collect()
}

/// A terminating pod's status lags behind its containers.
fn running(pod: &Pod) -> impl Iterator<Item = &str> {
    let status = pod.status.iter().filter(|_| pod.metadata.deletion_timestamp.is_none());
    let lists = status.flat_map(|it| [&it.container_statuses, &it.init_container_statuses]);
    lists.flatten().flatten().filter_map(|container| {
        container.state.as_ref()?.running.as_ref()?;
        container.container_id.as_deref()?.rsplit("://").next()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn pod(name: &str, state: &str) -> Pod {
        let status = json!({"containerID": format!("containerd://{name}"), "state": {state: {}}});
        let metadata = json!({"name": name, "namespace": "shop"});
        from_value(json!({"metadata": metadata, "status": {"containerStatuses": [status]}}))
            .unwrap()
    }

    #[test]
    fn a_pod_is_named_if_a_container_was_not_found_though_it_ran_before_and_after() {
        let found = [from_value(json!({"container_id": "seen"})).unwrap()];
        let before = ["seen", "hidden", "exits"].map(|name| pod(name, "running"));
        let mut after = ["seen", "hidden", "starts"].map(|name| pod(name, "running")).to_vec();
        after.push(pod("exits", "terminated"));
        assert_eq!(owners(&after, &missing(&before, &found)), ["shop/hidden"]);
    }
}
