//! What the API server offers.

use headroom_api::native::{OLDEST_MINOR, minor};
use kube::ResourceExt;

use super::finding::{Check, Finding, Outcome};
use crate::cluster::Cluster;

pub(super) fn version(context: &str, version: &str) -> Vec<Finding> {
    let mut check = Check::new("version", context);
    match minor(version) {
        None => check.unchecked(
            format_args!("the server calls its version {version:?}"),
            format_args!("make sure that it is 1.{OLDEST_MINOR} or later"),
        ),
        Some(..OLDEST_MINOR) => check.fault(
            format_args!("Kubernetes {version} cannot resize pods in place"),
            format_args!("upgrade to 1.{OLDEST_MINOR} or later"),
        ),
        Some(OLDEST_MINOR) => check.warning(
            format_args!("Kubernetes {version} cannot lower a memory limit in place"),
            "upgrade to 1.34, or accept that a raised limit lasts for the pod's life",
        ),
        Some(_) => check.pass(format_args!("Kubernetes {version}")),
    }
    check.findings
}

pub(super) async fn resize(check: &mut Check, cluster: &Cluster) -> Outcome {
    let served = cluster.ask(cluster.client.list_core_api_resources("v1")).await?;
    if !served.resources.iter().any(|it| it.name == "pods/resize") {
        check.fault(
            "the API server does not serve it",
            "turn the feature gate InPlacePodVerticalScaling on, in the control plane and kubelets",
        );
    }
    check.otherwise("the API server serves it");
    Ok(())
}

pub(super) async fn kinds(check: &mut Check, cluster: &Cluster) -> Outcome {
    let served = cluster.ask(cluster.client.list_api_group_resources("headroom.dev/v1alpha1"));
    let served = match served.await {
        Err(error) if error.code == Some(404) => Vec::new(),
        served => served?.resources,
    };
    let mut missing = headroom_api::crds();
    missing.retain(|crd| served.iter().all(|it| it.name != crd.spec.names.plural));
    if !missing.is_empty() {
        let names: Vec<_> = missing.iter().map(ResourceExt::name_any).collect();
        check.fault(
            format_args!("the cluster does not serve {}", names.join(", ")),
            "install the chart or daemonset.yaml, which hold them",
        );
    }
    check.otherwise("all of Headroom's kinds are served");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{super::Verdict, *};

    #[test]
    fn a_version_is_judged_whatever_its_vendor_appends() {
        let verdicts = ["v1.32.9-eks-1a2b", "v1.33.1+k3s1", "v1.100.0", "v0.0.0-master"]
            .map(|it| version("test", it)[0].verdict);
        assert_eq!(verdicts, [Verdict::Fault, Verdict::Warning, Verdict::Ok, Verdict::Unchecked]);
    }
}
