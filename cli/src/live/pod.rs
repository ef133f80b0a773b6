//! A pod, cut down to what is shown of it.

use std::collections::HashMap;

use headroom_api::native;
use headroom_model::{Bytes, Millicores, Size};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::DynamicObject};

use super::entry::Entry;
use crate::agent::{node_of, pages};

/// An agent works an event's time out anew whenever it is asked, so a repeat differs a little.
const SAME_EVENT: SignedDuration = SignedDuration::from_millis(15);

pub(super) struct KnownPod {
    pub(super) namespace: String,
    pub(super) name: String,
    /// `None` before it is scheduled, and once it has finished.
    pub(super) node: Option<String>,
    pub(super) containers: Vec<KnownContainer>,
    /// When each kind of event last came, and for which container.
    pub(super) heard: HashMap<(String, Option<String>), Timestamp>,
}

pub(super) struct KnownContainer {
    pub(super) name: String,
    pub(super) id: Option<String>,
    pub(super) size: Size,
}

impl KnownPod {
    /// `None` for an event that it has heard before.
    pub(super) fn hear(&mut self, event: pages::Event) -> Option<Entry> {
        let key = (event.kind.clone(), event.container_id.clone());
        if self.heard.get(&key).is_some_and(|&last| event.time.duration_since(last) < SAME_EVENT) {
            return None;
        }
        self.heard.insert(key, event.time);
        let named =
            self.containers.iter().find(|it| it.id.is_some() && it.id == event.container_id);
        Some(Entry {
            time: event.time,
            namespace: self.namespace.clone(),
            pod: self.name.clone(),
            warning: !event.is_end(),
            message: if event.is_end() { String::new() } else { event.evidence_text() },
            container: named.map(|it| it.name.clone()).or(event.container),
            kind: event.kind,
        })
    }
}

impl From<&Pod> for KnownPod {
    fn from(pod: &Pod) -> Self {
        let statuses =
            pod.status.iter().flat_map(|it| [&it.container_statuses, &it.init_container_statuses]);
        let statuses = statuses.flatten().flatten();
        let containers =
            pod.spec.iter().flat_map(native::lasting_containers).map(|(container, _)| {
                let status = statuses.clone().find(|it| it.name == container.name);
                let id = status.and_then(|it| it.container_id.as_deref()?.rsplit('/').next());
                let in_force = status.and_then(|it| it.resources.as_ref());
                let size = native::size(in_force.or(container.resources.as_ref()));
                KnownContainer { name: container.name.clone(), id: id.map(Into::into), size }
            });
        let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            node: node_of(pod)
                .filter(|_| !matches!(phase, Some("Succeeded" | "Failed")))
                .map(Into::into),
            containers: containers.collect(),
            heard: HashMap::new(),
        }
    }
}

/// What the metrics API says, by namespace, pod and container.
pub(super) type Metrics = HashMap<[String; 3], (Option<Millicores>, Option<Bytes>)>;

pub(super) fn usage(pod: &DynamicObject) -> Metrics {
    let containers = pod.data["containers"].as_array().into_iter().flatten();
    let entries = containers.filter_map(|it| {
        let key = [pod.namespace()?, pod.name_any(), it["name"].as_str()?.into()];
        let [cpu, memory] =
            ["cpu", "memory"].map(|name| it["usage"][name].as_str().unwrap_or_default());
        Some((key, (cpu.parse().ok(), memory.parse().ok())))
    });
    entries.collect()
}
