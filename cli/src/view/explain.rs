//! How one workload's sizes were worked out, and why each pod is or is not changing.

use anyhow::Result;
use headroom_api::{
    Defaults, Layer, Resolved, SizingPolicy, WorkloadSizing,
    status::{Autoscaler, Recommendation},
};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::Value;

use super::{
    Located,
    preview::{PodPreview, Preview, Previewer},
    recommendations::of_containers,
    recording::{self, Recording},
    status::StatusRow,
};
use crate::cluster::{Cluster, WorkloadName};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Explanation {
    #[serde(flatten)]
    pub(crate) status: StatusRow,
    pub(crate) recommendations: Vec<Recommendation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) autoscaler: Option<Autoscaler>,
    pub(crate) settings: Vec<Setting>,
    /// Why `settings` is empty, or may be wrong.
    pub(crate) settings_caveat: Option<String>,
    #[serde(rename = "verdicts")]
    pub(crate) pods: Vec<PodPreview>,
    /// The latest first.
    pub(crate) recordings: Vec<Recording>,
}

pub(crate) async fn read(
    cluster: &Cluster,
    workload: &WorkloadName,
) -> Result<Vec<Located<Explanation>>> {
    let sizing = cluster.sizing(workload).await?;
    Ok(vec![Located::new(cluster, sizing.namespace(), of(cluster, &sizing).await?)])
}

pub(super) async fn of(cluster: &Cluster, sizing: &WorkloadSizing) -> Result<Explanation> {
    let previewer = Previewer::new(cluster, std::slice::from_ref(sizing)).await?;
    let Preview { policy, resolved, mode, pods } = previewer.preview(sizing).await?;

    let (settings, fault) = match policy.as_ref().zip(resolved) {
        None => (Vec::new(), Some("no policy that covers the workload was found".into())),
        Some((_, Err(error))) => (Vec::new(), Some(error.to_string())),
        Some((policy, Ok(resolved))) => {
            (settings(policy, &previewer.layers.defaults(sizing), &resolved), None)
        }
    };
    let blind =
        "you may not read all defaults, so settings from them are missing or shown as built in";
    Ok(Explanation {
        status: StatusRow { mode, ..StatusRow::new(sizing, policy.as_ref()) },
        recommendations: of_containers(sizing).cloned().collect(),
        autoscaler: sizing.status.as_ref().and_then(|status| status.autoscaler.clone()),
        settings,
        settings_caveat: if previewer.layers.complete { fault } else { Some(blind.into()) },
        pods,
        recordings: recording::of(sizing),
    })
}

/// A setting in force, with the layer that it came from.
#[derive(Serialize)]
pub(crate) struct Setting {
    pub(crate) path: String,
    /// As a policy would spell it. Null is "not set".
    pub(crate) value: Value,
    pub(crate) layer: &'static str,
    /// The name of the object that sets it.
    pub(crate) object: Option<String>,
}

pub(crate) const BUILT_IN: &str = "BuiltIn";

fn settings(policy: &SizingPolicy, defaults: &Defaults<'_>, resolved: &Resolved) -> Vec<Setting> {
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
