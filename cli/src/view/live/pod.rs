//! A pod, cut down to what is shown of it.

use std::collections::HashMap;

use headroom_api::native;
use headroom_model::{Bytes, Millicores, Size};
use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt, api::DynamicObject, core::ObjectMeta};
use serde::Deserialize;

use super::EventRow;
use crate::cluster::agent::{self, pages};

/// A watch reads pods straight into this, so that a large namespace takes little memory.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Pod)]
#[serde(from = "Pod")]
pub(crate) struct PodSummary {
    metadata: ObjectMeta,
    /// `None` before it is scheduled, and once it has finished.
    pub(super) node: Option<String>,
    pub(super) containers: Vec<ContainerSummary>,
}

#[derive(Clone, Debug)]
pub(super) struct ContainerSummary {
    pub(super) name: String,
    pub(super) id: Option<String>,
    pub(super) size: Size,
}

impl PodSummary {
    /// Adds the names of the pod and the container to an agent's event.
    pub(super) fn event_row(&self, event: pages::Event) -> EventRow {
        let named =
            self.containers.iter().find(|own| own.id.is_some() && own.id == event.container_id);
        EventRow {
            time: event.time,
            namespace: self.namespace().unwrap_or_default(),
            pod: self.name_any(),
            warning: !event.is_end(),
            message: if event.is_end() { String::new() } else { event.evidence_text() },
            container: named.map(|container| container.name.clone()).or(event.container),
            kind: event.kind,
        }
    }
}

impl From<Pod> for PodSummary {
    fn from(pod: Pod) -> Self {
        let containers = pod.spec.iter().flat_map(native::lasting_containers).map(|(spec, _)| {
            let status = agent::container_statuses(&pod).find(|status| status.name == spec.name);
            let id = status.and_then(agent::container_id).map(Into::into);
            let in_force = status.and_then(|status| status.resources.as_ref());
            let size = native::size(in_force.or(spec.resources.as_ref()));
            ContainerSummary { name: spec.name.clone(), id, size }
        });
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let node = agent::node_of(&pod).filter(|_| !matches!(phase, Some("Succeeded" | "Failed")));
        let (node, containers) = (node.map(Into::into), containers.collect());
        let ObjectMeta { name, namespace, uid, resource_version, .. } = pod.metadata;
        let metadata = ObjectMeta { name, namespace, uid, resource_version, ..<_>::default() };
        Self { metadata, node, containers }
    }
}

/// What the metrics API says, by namespace, pod and container.
pub(crate) type Metrics = HashMap<[String; 3], (Option<Millicores>, Option<Bytes>)>;

pub(crate) fn usage(pod: &DynamicObject) -> Metrics {
    let containers = pod.data["containers"].as_array().into_iter().flatten();
    let entries = containers.filter_map(|container| {
        let key = [pod.namespace()?, pod.name_any(), container["name"].as_str()?.into()];
        let [cpu, memory] =
            ["cpu", "memory"].map(|name| container["usage"][name].as_str().unwrap_or_default());
        Some((key, (cpu.parse().ok(), memory.parse().ok())))
    });
    entries.collect()
}
