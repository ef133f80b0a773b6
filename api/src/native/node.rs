//! A node, without anything that a heartbeat changes.

use headroom_model::{Bytes, Capacity, Name};
use headroom_sizing::facts::NodeFacts;
use k8s_openapi::api::core::v1::Node;

use super::{capacity, minor};

pub fn node(node: &Node) -> NodeFacts {
    let Some(status) = &node.status else { return NodeFacts::default() };
    let has = |name: &str| {
        let mut conditions = status.conditions.iter().flatten();
        conditions.any(|condition| condition.type_ == name && condition.status == "True")
    };
    let kubelet = status.node_info.as_ref().and_then(|info| minor(&info.kubelet_version));
    NodeFacts {
        allocatable: capacity(status.allocatable.as_ref()),
        memory_pressure: has("MemoryPressure"),
        other_pressure: has("DiskPressure") || has("PIDPressure"),
        minor_version: kubelet.unwrap_or_default(),
        class: node_class(node),
    }
}

/// The instance type, or else the node's shape. Like machines report slightly different memory,
/// so it is rounded up to a power of two.
pub fn node_class(node: &Node) -> Option<Name> {
    let labels = node.metadata.labels.as_ref();
    if let Some(name) = labels.and_then(|labels| labels.get("node.kubernetes.io/instance-type")) {
        return Some(name.as_str().into());
    }
    let capacity = capacity(node.status.as_ref()?.capacity.as_ref());
    let gibibytes = capacity.memory.0.div_ceil(Bytes::gib(1).0).next_power_of_two();
    let cores = capacity.cpu.0.div_ceil(1000);
    (capacity != Capacity::default()).then(|| format!("{cores}cpu-{gibibytes}gi").into())
}

#[cfg(test)]
mod tests {
    use headroom_model::Millicores;

    use super::*;
    use crate::native::yaml;

    fn facts(labels: &str, memory: &str, heartbeat: &str) -> NodeFacts {
        node(&yaml(&format!(
            "
            metadata: {{name: worker, labels: {{{labels}}}}}
            status:
              capacity: {{cpu: '4', memory: {memory}}}
              allocatable: {{cpu: 3920m, memory: 14Gi}}
              nodeInfo: {{kubeletVersion: v1.34.1-gke.100}}
              conditions:
              - {{type: MemoryPressure, status: 'False', lastHeartbeatTime: '{heartbeat}'}}
              - {{type: PIDPressure, status: 'True', lastHeartbeatTime: '{heartbeat}'}}
            "
        )))
    }

    #[test]
    fn like_machines_share_a_class_and_a_heartbeat_changes_nothing() {
        let expected = NodeFacts {
            allocatable: Capacity { cpu: Millicores(3920), memory: Bytes::gib(14) },
            memory_pressure: false,
            other_pressure: true,
            minor_version: 34,
            class: Some("4cpu-16gi".into()),
        };
        assert_eq!(facts("", "16374584Ki", "2026-01-01T00:00:00Z"), expected);
        assert_eq!(facts("", "15680112Ki", "2026-01-01T00:05:00Z"), expected);
    }

    #[test]
    fn the_instance_type_is_the_class_where_there_is_one() {
        let labels = "node.kubernetes.io/instance-type: m7g.xlarge";
        assert_eq!(facts(labels, "16Gi", "2026-01-01T00:00:00Z").class, Some("m7g.xlarge".into()));
    }
}
