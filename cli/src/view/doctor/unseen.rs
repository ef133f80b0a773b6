//! Pods that run on a node, and whose containers its agent does not find.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Pod;

use crate::cluster::{
    agent::{self, pages::Container},
    full_name,
};

/// The IDs of the containers that run and were not `found`.
pub(super) fn missing(pods: &[Pod], found: &[Container]) -> HashSet<String> {
    let is_found = |id: &&str| found.iter().any(|container| container.id.as_deref() == Some(id));
    pods.iter().flat_map(running).filter(|id| !is_found(id)).map(Into::into).collect()
}

/// Each pod that runs one of these containers, as `namespace/name`.
pub(super) fn owners(pods: &[Pod], containers: &HashSet<String>) -> Vec<String> {
    let pods = pods.iter().filter(|pod| running(pod).any(|id| containers.contains(id)));
    pods.map(full_name).collect()
}

/// The IDs of a pod's running containers. A terminating pod has none, since its status lags.
fn running(pod: &Pod) -> impl Iterator<Item = &str> {
    let statuses =
        agent::container_statuses(pod).filter(|_| pod.metadata.deletion_timestamp.is_none());
    statuses.filter_map(|status| {
        status.state.as_ref()?.running.as_ref().and(agent::container_id(status))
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
