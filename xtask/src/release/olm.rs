//! A bundle for the Operator Lifecycle Manager.
//!
//! A bundle cannot hold a DaemonSet or an admission policy, so those come from the chart. Nor has
//! it the webhooks, whose certificates and Service OLM would insist on making itself.

use std::{fmt::Write, fs, path::Path};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::VERSION;
use crate::chart::{Chart, NAMESPACE, OLDEST_KUBERNETES};

const BASE: &str = include_str!("../../../packaging/olm/clusterserviceversion.yaml");
const ANNOTATIONS: &str = include_str!("../../../packaging/olm/annotations.yaml");
const EXAMPLE: &str = include_str!("../../../examples/recommend.yaml");
const CONTROLLER: &str = "headroom-controller";

pub(super) fn write(chart: &Chart, bundle: &Path) -> Result<()> {
    let rendered = chart.render(&[
        // What OpenShift needs does no harm elsewhere.
        "--set=webhook.enabled=false,openshift.enabled=true",
        "--show-only=templates/controller.yaml",
        "--show-only=templates/crds.yaml",
        "--show-only=templates/export.yaml",
        "--show-only=templates/rbac.yaml",
    ])?;
    let mut version = service_version()?;
    let mut objects = Vec::new();
    for object in serde_saphyr::from_multiple(&rendered)? {
        objects.extend(absorb(&mut version, object)?);
    }

    for folder in ["manifests", "metadata"] {
        fs::create_dir_all(bundle.join(folder))?;
    }
    for mut object in objects.into_iter().chain([version]) {
        // OLM puts each object in the subscription's namespace.
        object["metadata"].as_object_mut().and_then(|fields| fields.remove("namespace"));
        let (kind, name) = identity(&object);
        let file = format!("manifests/{name}.{}.yaml", kind.to_lowercase());
        fs::write(bundle.join(file), serde_saphyr::to_string(&object)?)?;
    }
    fs::write(bundle.join("metadata/annotations.yaml"), ANNOTATIONS)?;
    Ok(fs::write(bundle.join("Dockerfile"), dockerfile()?)?)
}

fn service_version() -> Result<Value> {
    let mut version: Value = serde_saphyr::from_str(BASE)?;
    version["metadata"]["name"] = format!("headroom.v{VERSION}").into();
    let annotations = &mut version["metadata"]["annotations"];
    annotations["alm-examples"] =
        json!([serde_saphyr::from_str::<Value>(EXAMPLE)?]).to_string().into();
    annotations["operatorframework.io/suggested-namespace"] = NAMESPACE.into();
    version["spec"]["version"] = VERSION.into();
    version["spec"]["minKubeVersion"] = OLDEST_KUBERNETES.into();
    Ok(version)
}

/// Notes an object in the `ClusterServiceVersion`. Returns it if it also needs a file of its own.
fn absorb(version: &mut Value, object: Value) -> Result<Option<Value>> {
    let install = &mut version["spec"]["install"]["spec"];
    match identity(&object) {
        ("ClusterRole", CONTROLLER) => {
            install["clusterPermissions"] =
                json!([{"serviceAccountName": CONTROLLER, "rules": object["rules"]}]);
        }
        // OLM makes these from the permissions.
        ("ClusterRoleBinding" | "ServiceAccount", CONTROLLER) => {}
        // Listed under `permissions`, the Role would be granted in every namespace. A subject with
        // no namespace is in the binding's own.
        ("RoleBinding", CONTROLLER) => {
            let mut binding = object;
            binding["subjects"] = json!([{"kind": "ServiceAccount", "name": CONTROLLER}]);
            return Ok(Some(binding));
        }
        ("Deployment", CONTROLLER) => {
            let labels = &object["metadata"]["labels"];
            install["deployments"] =
                json!([{"name": CONTROLLER, "label": labels, "spec": object["spec"]}]);
            let image = &object["spec"]["template"]["spec"]["containers"][0]["image"];
            version["metadata"]["annotations"]["containerImage"] = image.clone();
        }
        ("CustomResourceDefinition", name) => {
            let (kind, served) = (&object["spec"]["names"]["kind"], &object["spec"]["versions"][0]);
            let owned = &mut version["spec"]["customresourcedefinitions"]["owned"];
            let mut all = owned.as_array().cloned().unwrap_or_default();
            all.push(json!({
                "name": name,
                "kind": kind,
                "version": served["name"],
                "displayName": kind,
                "description": served["schema"]["openAPIV3Schema"]["description"],
            }));
            *owned = all.into();
            return Ok(Some(object));
        }
        ("ClusterRole" | "PodDisruptionBudget" | "PriorityClass" | "Role" | "Service", _) => {
            return Ok(Some(object));
        }
        (kind, name) => bail!("the bundle has no place for the chart's {kind} {name}"),
    }
    Ok(None)
}

fn identity(object: &Value) -> (&str, &str) {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    (text("/kind"), text("/metadata/name"))
}

/// The image's labels must repeat the annotations.
fn dockerfile() -> Result<String> {
    let file: Value = serde_saphyr::from_str(ANNOTATIONS)?;
    let mut text = String::from("FROM scratch\n");
    for (key, value) in file["annotations"].as_object().into_iter().flatten() {
        writeln!(text, "LABEL {key}={value}")?;
    }
    Ok(text + "COPY manifests /manifests/\nCOPY metadata /metadata/\n")
}
