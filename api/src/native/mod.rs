//! Reduces Kubernetes' own objects to the facts that decisions need, for the controller and the
//! plugin alike. It also makes the patches that write sizes and targets back into them.
//!
//! Each file has a function from one kind of object to its facts, such as [`pod`] and [`node`]. An
//! owner of pods becomes a [`Workload`], and an HPA or VPA an [`Autoscaler`]. The way back is
//! [`write_changes`] for a container, [`template_patch`] for a template and [`Tunable`] for an HPA.

mod autoscaler;
mod namespace;
mod node;
mod persisted;
pub mod placement;
mod pod;
mod resources;
mod runtime;
mod tuning;
mod workload;

use std::collections::BTreeMap;

use headroom_model::{Name, Namespace, intern};
use headroom_sizing::facts::{Labels, Version, WorkloadId, WorkloadKind};
use kube::{Resource, core::ObjectMeta};

pub use autoscaler::{Autoscaler, horizontal, vertical};
pub(crate) use namespace::selector;
pub use namespace::{disruption_budget, limit_range, namespace, quota, tightest};
pub use node::{node, node_class};
pub use persisted::{DamagedAnnotation, template_patch};
pub use pod::{
    any_pod, draft, exemption, feed, pod,
    status::{actual_size, is_ready, resize_condition, status_of},
};
pub use resources::{
    amount, capacity, containers, effective_size, is_sidecar, lasting_containers, pod_level, size,
    write_changes,
};
pub use runtime::claims;
pub use tuning::Tunable;
pub use workload::{Revision, Top, Workload, WorkloadObject, workload};

use crate::{SKIP_ANNOTATION, is_switched_on, spec::workload_kind};

/// The first minor version with `pods/resize` switched on.
pub const OLDEST_MINOR: u32 = 33;

/// An object's name. The namespace of a cluster-wide object is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub namespace: Namespace,
    pub name: Name,
}

impl ObjectKey {
    pub fn of(object: &impl Resource) -> Self {
        let ObjectMeta { namespace, name, .. } = object.meta();
        Self {
            namespace: namespace.as_deref().unwrap_or_default().into(),
            name: name.as_deref().unwrap_or_default().into(),
        }
    }

    pub fn workload(self, kind: WorkloadKind) -> WorkloadId {
        WorkloadId { namespace: self.namespace, kind, name: self.name }
    }
}

pub fn version(object: &impl Resource) -> Version {
    let text = object.meta().resource_version.as_deref();
    Version(text.and_then(|text| text.parse().ok()).unwrap_or_default())
}

fn labels(metadata: &ObjectMeta) -> Labels {
    metadata.labels.iter().flatten().map(|(key, value)| (intern(key), intern(value))).collect()
}

fn is_skipped(metadata: &ObjectMeta) -> bool {
    is_switched_on(metadata, SKIP_ANNOTATION)
}

fn lookup<'a, V>(map: Option<&'a BTreeMap<String, V>>, key: &str) -> Option<&'a V> {
    map?.get(key)
}

/// Whether the workload is of a custom kind. Those are not watched, and are known only from the
/// objects that they own.
pub const fn is_foreign(id: &WorkloadId) -> bool {
    matches!(id.kind, WorkloadKind::Other(_))
}

/// Parses the minor version: the 34 of `v1.34.2-eks-1a2b3c`.
pub fn minor(version: &str) -> Option<u32> {
    let rest = version.trim_start_matches('v').strip_prefix("1.")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The object's direct controller.
pub fn owner(metadata: &ObjectMeta) -> Option<WorkloadId> {
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    let namespace = metadata.namespace.as_deref()?.into();
    let kind = kind(&owner.api_version, &owner.kind)?;
    Some(WorkloadId { namespace, kind, name: intern(&owner.name) })
}

/// The workload kind that an owner reference names. It is `None` for a static pod's node, and for
/// another project's kind that has a built-in one's name.
pub fn kind(api_version: &str, name: &str) -> Option<WorkloadKind> {
    let kind = workload_kind(name);
    let built_in_group = match kind {
        WorkloadKind::Other(_) => return (name != "Node").then_some(kind),
        WorkloadKind::ReplicationController => "",
        WorkloadKind::Job | WorkloadKind::CronJob => "batch",
        WorkloadKind::Deployment
        | WorkloadKind::StatefulSet
        | WorkloadKind::DaemonSet
        | WorkloadKind::ReplicaSet => "apps",
    };
    (api_version.split_once('/').map_or("", |(group, _)| group) == built_in_group).then_some(kind)
}

/// A Kubernetes object, written as a user would write it.
#[cfg(test)]
fn yaml<K: serde::de::DeserializeOwned>(text: &str) -> K {
    serde_json::from_value(serde_saphyr::from_str(text).unwrap()).unwrap()
}
