//! HPAs that show `<unknown>`, and why, since Headroom changes no request under one that has no
//! reading. Also those that it is asked to tune and may not.

use futures::{StreamExt, stream};
use headroom_api::{
    native::lasting_containers,
    status::{Right, Withheld},
};
use k8s_openapi::api::{
    autoscaling::v2::{HorizontalPodAutoscaler, MetricSpec},
    core::v1::{Pod, ResourceRequirements},
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use serde_json::json;

use super::{
    AT_ONCE,
    controller::Deployed,
    finding::{Check, Outcome, grouped},
    policies::full_name,
};
use crate::cluster::{Cluster, RequestError, object_name};

const METRICS_API: &str = "metrics.k8s.io/v1beta1";

/// What is wrong, and its fix.
type Cause = (String, String);

pub(super) async fn check(
    check: &mut Check,
    cluster: &Cluster,
    deployed: Option<&Deployed>,
) -> Outcome {
    let all =
        cluster.list(&cluster.api::<HorizontalPodAutoscaler>(), ListParams::default()).await?;
    if deployed.is_some_and(|it| it.changes_pods() && !it.has(Right::HpaTuning)) {
        let withheld = Withheld(Right::HpaTuning).to_string();
        let tuned = all.iter().filter(|hpa| needs_tuning(hpa));
        for (names, (cause, fix)) in
            grouped(tuned.filter_map(|hpa| Some((full_name(hpa), withheld.rsplit_once("; ")?))))
        {
            check.fault(format_args!("{names}: {cause}"), fix);
        }
    }
    let blind: Vec<_> = all.iter().filter(|hpa| !unread_metrics(hpa).is_empty()).collect();
    if blind.is_empty() {
        check.otherwise(format_args!(
            "{} {}, and none shows <unknown>",
            all.len(),
            cluster.whereabouts()
        ));
        return Ok(());
    }
    let api_fault = metrics_api_fault(cluster).await?;
    let answers =
        stream::iter(blind).map(async |hpa| (hpa, causes(cluster, hpa, api_fault.as_ref()).await));
    let mut found = Vec::new();
    for (hpa, causes) in answers.buffered(AT_ONCE).collect::<Vec<_>>().await {
        let causes = causes.unwrap_or_else(|error| {
            check.cut_short(&error);
            api_fault.iter().cloned().collect()
        });
        let causes = if causes.is_empty() { vec![own_words(hpa)] } else { causes };
        found.extend(causes.into_iter().map(|cause| (full_name(hpa), cause)));
    }
    for (names, (cause, fix)) in grouped(found) {
        check.fault(format_args!("{names}: <unknown>, because {cause}"), fix);
    }
    Ok(())
}

/// It has opted in, or has yet to be put back.
fn needs_tuning(hpa: &HorizontalPodAutoscaler) -> bool {
    let annotations = hpa.annotations();
    annotations.get("headroom.dev/auto-tune").is_some_and(|it| it == "true")
        || annotations.contains_key("headroom.dev/tuned")
}

/// As kubectl sees it: a metric is unknown if the status has no reading at its index.
fn unread_metrics(hpa: &HorizontalPodAutoscaler) -> Vec<&MetricSpec> {
    let status = hpa.status.as_ref();
    let mut conditions = status.iter().flat_map(|it| &it.conditions).flatten();
    // Its workload is scaled to zero, on purpose.
    if conditions.any(|it| it.reason.as_deref() == Some("ScalingDisabled")) {
        return Vec::new();
    }
    let readings = status.and_then(|it| it.current_metrics.as_deref()).unwrap_or_default();
    let metrics = hpa.spec.iter().flat_map(|it| &it.metrics).flatten().enumerate();
    let unread =
        metrics.filter(|&(index, _)| readings.get(index).is_none_or(|it| it.type_.is_empty()));
    unread.map(|(_, metric)| metric).collect()
}

async fn metrics_api_fault(cluster: &Cluster) -> Result<Option<Cause>, RequestError> {
    let (cause, fix) = match cluster.ask(cluster.client.list_api_group_resources(METRICS_API)).await
    {
        Ok(_) => return Ok(None),
        Err(error) if error.code == Some(404) => (
            "the cluster has no metrics API",
            "install metrics-server, which an HPA needs and Headroom does not",
        ),
        Err(error) if error.code == Some(503) => (
            "the metrics API does not answer",
            "see why with `kubectl describe apiservice v1beta1.metrics.k8s.io`",
        ),
        Err(error) => return Err(error),
    };
    Ok(Some((cause.into(), fix.into())))
}

async fn causes(
    cluster: &Cluster,
    hpa: &HorizontalPodAutoscaler,
    api_fault: Option<&Cause>,
) -> Result<Vec<Cause>, RequestError> {
    let metrics = unread_metrics(hpa).into_iter().filter_map(|metric| {
        let of_pod = metric.resource.as_ref().map(|it| (&it.name, &it.target, None));
        of_pod.or(metric
            .container_resource
            .as_ref()
            .map(|it| (&it.name, &it.target, Some(&it.container))))
    });
    let metrics: Vec<_> = metrics.collect();
    let mut causes = Vec::from_iter(api_fault.filter(|_| !metrics.is_empty()).cloned());
    for (resource, _, only) in metrics.into_iter().filter(|it| it.1.type_ == "Utilization") {
        let requests = |set: Option<&ResourceRequirements>| {
            set.and_then(|it| it.requests.as_ref()).is_some_and(|it| it.contains_key(resource))
        };
        // Pods and not the template, since an injected sidecar is the usual culprit.
        let pods = pods_of(&cluster.within(hpa.namespace().as_deref()), hpa).await?;
        let specs = pods.iter().filter_map(|pod| pod.spec.as_ref());
        let specs = specs.filter(|it| only.is_some() || !requests(it.resources.as_ref()));
        let counted = specs
            .flat_map(lasting_containers)
            .filter(|(it, _)| only.is_none_or(|name| *name == it.name));
        causes.extend(counted.filter(|(it, _)| !requests(it.resources.as_ref())).map(|(it, _)| {
            let cause = format!("the container {} has no {resource} request", it.name);
            (cause, "give it one, or scale by AverageValue".into())
        }));
    }
    causes.sort();
    causes.dedup();
    Ok(causes)
}

/// Found as the HPA finds them, by the selector in its target's scale.
async fn pods_of(
    cluster: &Cluster,
    hpa: &HorizontalPodAutoscaler,
) -> Result<Vec<Pod>, RequestError> {
    let target = json!(hpa.spec)["scaleTargetRef"].take();
    let [api_version, kind, name] =
        ["apiVersion", "kind", "name"].map(|it| target[it].as_str().unwrap_or_default());
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    // These become part of a URL, and the API server does not check them all.
    if [version, name, &kind.to_lowercase()].into_iter().any(|it| object_name(it).is_err()) {
        return Ok(Vec::new());
    }
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let namespace = cluster.namespace.as_deref().unwrap_or_default();
    let targets =
        Api::<DynamicObject>::namespaced_with(cluster.client.clone(), namespace, &resource);
    let label_selector = match cluster.ask(targets.get_scale(name)).await {
        // The HPA's own condition says so.
        Err(error) if error.code == Some(404) => return Ok(Vec::new()),
        scale => scale?.status.and_then(|it| it.selector),
    };
    if label_selector.is_none() {
        return Ok(Vec::new());
    }
    cluster.list(&cluster.api(), ListParams { label_selector, ..ListParams::default() }).await
}

fn own_words(hpa: &HorizontalPodAutoscaler) -> Cause {
    let mut conditions = hpa.status.iter().flat_map(|it| &it.conditions).flatten();
    let failed = conditions.find(|it| it.status == "False" && it.type_ != "ScalingLimited");
    let cause = failed.and_then(|it| it.message.clone());
    let (namespace, name) = (hpa.namespace().unwrap_or_default(), hpa.name_any());
    let fix = format!(
        "see more with `kubectl -n {namespace} describe hpa {name}`; new pods take a minute"
    );
    (cause.unwrap_or_else(|| "it has had no reading yet".into()), fix)
}
