//! Reduces nodes, pods and volumes to what the scheduler's filters look at, for the packing.

mod pod;

use std::collections::BTreeMap;

use headroom_model::Bytes;
use headroom_sizing::{
    facts::{Requirement, Selector},
    packing::{self, Amounts, NODE_NAME, NodeSelector, Taint},
};
use k8s_openapi::{
    api::{
        core::v1::{self, Node, NodeSelectorRequirement, PersistentVolume},
        storage::v1::CSINode,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::ResourceExt;
pub use pod::{claim_names, pod};

use super::{capacity, lookup, namespace::requirement, node_class};

/// The labels by which Karpenter, EKS, eksctl, GKE, AKS, kOps and DigitalOcean name a node's pool.
const POOL_LABELS: [&str; 7] = [
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
];
/// The labels that confine an older volume, whose values are joined by two underscores.
const ZONE_LABELS: [&str; 4] = [
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];
/// The most volumes on a node whose drivers state no limit. It is more than its pods could have.
const ANY_VOLUMES: u64 = 1 << 20;

/// A node. Its pool is named by `pool_label`, or else by a well-known label or its class.
pub fn node(node: &Node, drivers: Option<&CSINode>, pool_label: Option<&str>) -> packing::Node {
    let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
    let (labels, annotations) = (node.labels(), node.annotations());
    let is_control_plane = labels.contains_key("node-role.kubernetes.io/control-plane");
    let mut named_labels = super::labels(&node.metadata);
    named_labels.insert(NODE_NAME.into(), node.name_any().into());
    let named = pool_label.into_iter().chain(POOL_LABELS).find_map(|key| labels.get(key));
    let pool = named.map(String::as_str).or(is_control_plane.then_some("control-plane"));
    let is_kept =
        ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"]
            .iter()
            .any(|&key| annotations.get(key).is_some_and(|value| value == "true"));
    let mut conditions = status.into_iter().flat_map(|status| &status.conditions).flatten();
    let taints = spec.into_iter().flat_map(|spec| &spec.taints).flatten();
    let taints = taints.filter(|taint| taint.effect != "PreferNoSchedule").map(|taint| Taint {
        key: taint.key.clone(),
        value: taint.value.clone().unwrap_or_default(),
        effect: taint.effect.clone(),
    });
    let list = status.and_then(|status| status.allocatable.as_ref());
    let drivers = drivers.into_iter().flat_map(|node| &node.spec.drivers);
    let volumes = drivers.filter_map(|it| it.allocatable.as_ref()?.count?.try_into().ok()).min();
    packing::Node {
        pool: pool.map(Into::into).or_else(|| node_class(node)).unwrap_or("unknown".into()),
        labels: named_labels,
        taints: taints.collect(),
        allocatable: Amounts::new(
            capacity(list),
            count(list, "pods"),
            count(list, "ephemeral-storage"),
            volumes.unwrap_or(ANY_VOLUMES),
        ),
        is_closed: spec.and_then(|spec| spec.unschedulable) == Some(true)
            || !conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
        stays: is_control_plane || is_kept,
    }
}

/// A bound volume.
#[derive(Clone, Debug)]
pub struct Volume {
    /// The nodes that can reach it, or `None` if that cannot be modelled.
    reach: Option<Vec<NodeSelector>>,
    /// Whether only one node at a time may attach it.
    pub is_exclusive: bool,
}

/// Returns the namespace and name of a volume's claim, and the volume.
pub fn volume(volume: &PersistentVolume) -> Option<((String, String), Volume)> {
    let phase = volume.status.as_ref()?.phase.as_deref();
    let spec = volume.spec.as_ref().filter(|_| phase == Some("Bound"))?;
    let claim = spec.claim_ref.as_ref()?;
    let zones = ZONE_LABELS.iter().filter_map(|&key| {
        let values = volume.labels().get(key)?.split("__").map(Into::into).collect();
        Some(Some(vec![Selector(vec![(key.into(), Requirement::In(values))])]))
    });
    let required = spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
    let volume = Volume {
        reach: required.map(node_selector).into_iter().chain(zones).collect(),
        is_exclusive: !spec.access_modes.iter().flatten().any(|mode| mode.ends_with("Many")),
    };
    Some(((claim.namespace.clone()?, claim.name.clone()?), volume))
}

/// Reads a node selector, unless it compares numbers. An empty term selects no node.
fn node_selector(selector: &v1::NodeSelector) -> Option<NodeSelector> {
    let read = |key: &str, it: &NodeSelectorRequirement| {
        Some((key.to_owned(), requirement(&it.operator, it.values.as_deref())?))
    };
    let terms = selector.node_selector_terms.iter().map(|term| {
        let labels = term.match_expressions.iter().flatten().map(|it| read(&it.key, it));
        let fields = term.match_fields.iter().flatten().map(|it| read(NODE_NAME, it));
        labels.chain(fields).collect::<Option<_>>().map(Selector)
    });
    terms.filter(|term| *term != Some(Selector::default())).collect()
}

/// Reads a whole number of bytes or pieces.
fn count(list: Option<&BTreeMap<String, Quantity>>, name: &str) -> u64 {
    lookup(list, name).and_then(|Quantity(text)| text.parse().ok()).map_or(0, |Bytes(count)| count)
}
