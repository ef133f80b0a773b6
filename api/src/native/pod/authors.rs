//! Reads from a pod's `managedFields` which of its sizes Headroom set last.

use headroom_sizing::{facts::Role, record::OwnValues};
use k8s_openapi::api::core::v1::Pod;

use crate::names;

/// Returns `None` if the API server does not track the pod's fields, which a user can switch off.
pub(super) fn own_values(pod: &Pod, container: &str, role: Role) -> Option<OwnValues> {
    let managers = pod.metadata.managed_fields.as_ref().filter(|all| !all.is_empty())?;
    let own = managers.iter().find(|entry| {
        entry.manager.as_deref() == Some(names::CONTROLLER)
            && entry.subresource.as_deref() == Some("resize")
    });
    let Some(fields) = own.and_then(|entry| entry.fields_v1.as_ref()) else {
        return Some(OwnValues::default());
    };
    let list = &fields.0["f:spec"][format!("f:{}", role.list()?)];
    let resources = &list[format!(r#"k:{{"name":"{container}"}}"#)]["f:resources"];
    let owns = |kind: &str, resource: &str| resources[kind].get(resource).is_some();
    Some(OwnValues {
        cpu_request: owns("f:requests", "f:cpu"),
        cpu_limit: owns("f:limits", "f:cpu"),
        memory_request: owns("f:requests", "f:memory"),
        memory_limit: owns("f:limits", "f:memory"),
    })
}
