//! Each setting in force, with its value and the layer that it came from.

use headroom_api::{Defaults, Layer, Resolved, SizingPolicy};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
pub(super) struct Setting {
    pub(super) path: String,
    /// As a policy would spell it. Null is "not set".
    pub(super) value: Value,
    pub(super) layer: &'static str,
    /// The name of the object that sets it.
    pub(super) object: Option<String>,
}

pub(super) const BUILT_IN: &str = "BuiltIn";

pub(super) fn settings(
    policy: &SizingPolicy,
    defaults: &Defaults<'_>,
    resolved: &Resolved,
) -> Vec<Setting> {
    let setting = |(path, layer, value): (&str, Layer, &Value)| {
        let (layer, object) = match layer {
            Layer::Container => ("Container", Some(policy.name_any())),
            // What a container's entry leaves out is shown once, for all containers.
            _ if path.starts_with("containers[") => return None,
            Layer::Policy => ("SizingPolicy", Some(policy.name_any())),
            Layer::Namespace => ("SizingDefaults", Some(defaults.namespace?.name_any())),
            Layer::Cluster => ("ClusterSizingDefaults", Some(defaults.cluster.first()?.name_any())),
            Layer::RuntimeProfile => ("RuntimeProfile", Some(policy.name_any())),
            Layer::BuiltIn => (BUILT_IN, None),
        };
        Some(Setting { path: path.into(), value: value.clone(), layer, object })
    };
    resolved.origins.iter().filter_map(setting).collect()
}
