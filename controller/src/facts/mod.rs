//! Reduces Kubernetes objects to the little that decisions need.

mod autoscaler;
mod namespace;
mod node;
mod persisted;
mod pod;
mod resources;
mod tuning;
mod workload;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use autoscaler::{Autoscaler, horizontal, vertical};
use headroom_api::native::{kind, owner};
use headroom_api::{SKIP_ANNOTATION, is_switched_on};
use headroom_model::Namespace;
use headroom_sizing::facts::{Version, WorkloadId, WorkloadKind};
use kube::{Resource, api::ObjectMeta};
pub(crate) use namespace::{disruption_budget, limit_range, namespace, quota, tightest};
pub(crate) use node::node;
pub(crate) use persisted::template_patch;
pub(crate) use pod::{draft, pod};
pub(crate) use resources::write_changes;
pub(crate) use tuning::{Originals, Tunable};
pub(crate) use workload::{Revision, Workload, WorkloadObject, workload};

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

pub(crate) fn version(object: &impl Resource) -> Version {
    let text = object.meta().resource_version.as_deref();
    Version(text.and_then(|text| text.parse().ok()).unwrap_or_default())
}

fn is_skipped(metadata: &ObjectMeta) -> bool {
    is_switched_on(metadata, SKIP_ANNOTATION)
}

fn lookup<'a, V>(map: Option<&'a BTreeMap<String, V>>, key: &str) -> Option<&'a V> {
    map?.get(key)
}

/// Whether it is of a kind that is not watched, and known only from what it owns.
pub(crate) const fn is_foreign(id: &WorkloadId) -> bool {
    matches!(id.kind, WorkloadKind::Other(_))
}

/// A Kubernetes object, written as a user would write it.
#[cfg(test)]
pub(crate) fn yaml<K: serde::de::DeserializeOwned>(text: &str) -> K {
    serde_json::from_value(serde_saphyr::from_str(text).unwrap()).unwrap()
}
