//! Reduces Kubernetes objects to the little that decisions need.

mod fixed_memory;
mod node;
mod pod;
mod resources;
mod workload;

use std::{collections::BTreeMap, sync::Arc};

use headroom_api::{FREEZE_ANNOTATION, SKIP_ANNOTATION};
use headroom_model::Namespace;
use headroom_sizing::facts::{NamespaceFacts, Version, WorkloadId, WorkloadKind};
use k8s_openapi::api::core::v1;
use kube::{Resource, api::ObjectMeta};
pub(crate) use node::node;
pub(crate) use pod::{draft, pod};
pub(crate) use resources::write_changes;
pub(crate) use workload::{Workload, WorkloadObject, workload};

/// An object's name. The namespace of a cluster-wide object is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectKey {
    pub(crate) namespace: Namespace,
    pub(crate) name: Arc<str>,
}

impl ObjectKey {
    pub(crate) fn of(object: &impl Resource) -> Self {
        let ObjectMeta { namespace, name, .. } = object.meta();
        Self {
            namespace: namespace.as_deref().unwrap_or_default().into(),
            name: name.as_deref().unwrap_or_default().into(),
        }
    }

    pub(crate) fn workload(self, kind: WorkloadKind) -> WorkloadId {
        WorkloadId { namespace: self.namespace, kind, name: self.name }
    }
}

pub(crate) fn namespace(namespace: &v1::Namespace) -> NamespaceFacts {
    NamespaceFacts {
        frozen: is_switched_on(&namespace.metadata, FREEZE_ANNOTATION),
        ..NamespaceFacts::default()
    }
}

pub(crate) fn version(object: &impl Resource) -> Version {
    let text = object.meta().resource_version.as_deref();
    Version(text.and_then(|text| text.parse().ok()).unwrap_or_default())
}

fn is_skipped(metadata: &ObjectMeta) -> bool {
    is_switched_on(metadata, SKIP_ANNOTATION)
}

/// These annotations stop Headroom, so only a plain `false` is read as "go on".
fn is_switched_on(metadata: &ObjectMeta, annotation: &str) -> bool {
    lookup(metadata.annotations.as_ref(), annotation)
        .is_some_and(|value| !value.eq_ignore_ascii_case("false"))
}

fn lookup<'a, V>(map: Option<&'a BTreeMap<String, V>>, key: &str) -> Option<&'a V> {
    map?.get(key)
}

/// The object's controller, if that is of a kind that Headroom follows.
fn owner(metadata: &ObjectMeta) -> Option<WorkloadId> {
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    // Other projects have kinds with these names, so the group counts too.
    let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
    let kind = match (group, owner.kind.as_str()) {
        ("apps", "Deployment") => WorkloadKind::Deployment,
        ("apps", "StatefulSet") => WorkloadKind::StatefulSet,
        ("apps", "DaemonSet") => WorkloadKind::DaemonSet,
        ("apps", "ReplicaSet") => WorkloadKind::ReplicaSet,
        ("", "ReplicationController") => WorkloadKind::ReplicationController,
        ("batch", "Job") => WorkloadKind::Job,
        ("batch", "CronJob") => WorkloadKind::CronJob,
        _ => return None,
    };
    let namespace = metadata.namespace.as_deref()?.into();
    Some(WorkloadId { namespace, kind, name: owner.name.as_str().into() })
}

/// A Kubernetes object, written as a user would write it.
#[cfg(test)]
pub(crate) fn yaml<K: serde::de::DeserializeOwned>(text: &str) -> K {
    serde_json::from_value(serde_saphyr::from_str(text).unwrap()).unwrap()
}
