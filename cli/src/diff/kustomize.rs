//! The recommended sizes as a kustomize component.
//!
//! A bare patch must name the namespace that its workload has before the overlay sets one, which
//! cannot be known here. A component's patches have a `target`, which needs none.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};
use serde_saphyr::LitString;

use super::{live::Workload, template};
use crate::{
    cluster::{Cluster, workload_resource},
    problem::problem,
};

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Component {
    api_version: &'static str,
    kind: &'static str,
    patches: Vec<Patch>,
}

#[derive(serde::Serialize)]
struct Patch {
    target: Value,
    patch: LitString,
}

/// Makes the component, with namespaces in its targets if the cluster is not within one.
pub(crate) fn component(workloads: &[Workload], cluster: &Cluster) -> Result<Component> {
    let mut patches = Vec::new();
    for workload in workloads {
        let (advice, kind) = (&workload.advice, &workload.advice.workload.kind);
        let Some(mut patch) = sizes(workload) else { continue };
        let Some(resource) = workload_resource(kind) else {
            let name = advice.path();
            cluster.fail(problem!(
                "{name} is left out: kustomize would replace all the containers of a {kind}",
                "update its file with -f and --write"
            ));
            continue;
        };
        // A target's name is a regular expression.
        let mut target = json!({"kind": kind, "name": advice.workload.name.replace('.', "\\.")});
        if cluster.namespace.is_none() {
            target["namespace"] = advice.namespace.as_str().into();
        }

        patch["apiVersion"] = resource.api_version.into();
        patch["kind"] = resource.kind.into();
        patch["metadata"] = json!({"name": advice.workload.name});
        patches.push(Patch { target, patch: LitString(serde_saphyr::to_string(&patch)?) });
    }
    let api_version = "kustomize.config.k8s.io/v1alpha1";
    Ok(Component { api_version, kind: "Component", patches })
}

/// Makes a patch of a workload's sizes, even those that need no change: they may come from the
/// component that this one replaces.
fn sizes(workload: &Workload) -> Option<Value> {
    let (object, kind) = (workload.edited(), &workload.advice.workload.kind);
    let mut lists = BTreeMap::<_, Vec<_>>::new();
    for container in template::containers(kind, &object) {
        let mut resources = Value::Null;
        for list in ["requests", "limits"] {
            for resource in ["cpu", "memory"] {
                if let Some(amount) = container.resources[list].get(resource) {
                    resources[list][resource] = amount.clone();
                }
            }
        }
        // kustomize moves the containers that a patch names to the front, so all are named.
        let mut entry = json!({"name": container.name});
        if !resources.is_null() && workload.advice.followed.contains(container.name) {
            entry["resources"] = resources;
        }
        lists.entry(container.list).or_default().push(entry);
    }
    lists.retain(|_, entries| entries.iter().any(|entry| entry.get("resources").is_some()));
    let steps = template::pod_spec(kind).rsplit('/').filter(|step| !step.is_empty());
    (!lists.is_empty()).then(|| steps.fold(json!(lists), |inner, step| json!({step: inner})))
}
