//! HPAs that show `<unknown>`, and why, since Headroom changes no request under one that has no
//! reading. Also those that it is asked to tune and may not.

use std::iter;

use futures::{StreamExt, stream};
use headroom_api::{
    names,
    native::{self, Autoscaler, lasting_containers},
    status::{Right, Withheld},
};
use itertools::Itertools;
use k8s_openapi::api::{
    autoscaling::v2::{HorizontalPodAutoscaler, MetricSpec},
    core::v1::{Pod, ResourceRequirements},
};
use kube::{
    ResourceExt,
    api::{ApiResource, GroupVersionKind, ListParams},
};
use serde_json::json;

use super::{
    AT_ONCE, CheckStatus, Installation,
    finding::{Check, Outcome},
};
use crate::{
    cluster::Cluster,
    problem::{Problem, problem},
};

const METRICS_API: &str = "metrics.k8s.io/v1beta1";

pub(super) async fn check(check: &mut Check, install: &Installation) -> Outcome {
    let cluster = &install.cluster;
    let all = cluster.list::<HorizontalPodAutoscaler>().await?;
    if install.deployed.iter().any(|found| found.changes_pods() && !found.has(Right::HpaTuning)) {
        let (cause, fix) = Withheld(Right::HpaTuning).cause_and_fix();
        let tuned = all.iter().filter(|hpa| needs_tuning(hpa));
        check.each(CheckStatus::Fault, tuned.zip(iter::repeat(Problem::new(cause, fix))));
    }
    let blind: Vec<_> = all.iter().filter(|hpa| !unread_metrics(hpa).is_empty()).collect();
    let summary = format!("{} {}, and none shows <unknown>", all.len(), cluster.scope_text());
    if blind.is_empty() {
        return Ok(summary);
    }
    let api_fault = metrics_api_fault(cluster).await?;
    let answers =
        stream::iter(blind).map(async |hpa| (hpa, causes(cluster, hpa, api_fault.as_ref()).await));
    let mut found = Vec::new();
    for (hpa, causes) in answers.buffered(AT_ONCE).collect::<Vec<_>>().await {
        let causes = causes.unwrap_or_else(|error| {
            check.cut_short(error);
            api_fault.iter().cloned().collect()
        });
        let causes = if causes.is_empty() { vec![own_words(hpa)] } else { causes };
        found.extend(causes.into_iter().map(|problem| (hpa, problem)));
    }
    check.each(CheckStatus::Fault, found);
    Ok(summary)
}

/// Whether an HPA has opted in to tuning, or has yet to be put back.
fn needs_tuning(hpa: &HorizontalPodAutoscaler) -> bool {
    matches!(native::horizontal(hpa), Some((_, Autoscaler::Horizontal { tunable: Some(_), .. })))
}

/// The metrics that kubectl shows as unknown: those with no reading at their index in the status.
fn unread_metrics(hpa: &HorizontalPodAutoscaler) -> Vec<&MetricSpec> {
    let status = hpa.status.as_ref();
    let mut conditions = status.iter().flat_map(|status| &status.conditions).flatten();
    // Its workload is scaled to zero, on purpose.
    if conditions.any(|found| found.reason.as_deref() == Some("ScalingDisabled")) {
        return Vec::new();
    }
    let readings = status.and_then(|status| status.current_metrics.as_deref()).unwrap_or_default();
    let metrics = hpa.spec.iter().flat_map(|spec| &spec.metrics).flatten().enumerate();
    let unread = metrics
        .filter(|&(index, _)| readings.get(index).is_none_or(|reading| reading.type_.is_empty()));
    unread.map(|(_, metric)| metric).collect()
}

fn unknown(cause: &str, fix: &str) -> Problem {
    problem!("<unknown>, because {cause}", "{fix}")
}

async fn metrics_api_fault(cluster: &Cluster) -> Result<Option<Problem>, Problem> {
    match cluster.request(cluster.client.list_api_group_resources(METRICS_API)).await {
        Ok(_) => Ok(None),
        Err(error) if error.is_not_found() => Ok(Some(unknown(
            "the cluster has no metrics API",
            "install metrics-server, which an HPA needs and Headroom does not",
        ))),
        Err(error) if error.code == Some(503) => Ok(Some(unknown(
            "the metrics API does not answer",
            "see why with `kubectl describe apiservice v1beta1.metrics.k8s.io`",
        ))),
        Err(error) => Err(error),
    }
}

async fn causes(
    cluster: &Cluster,
    hpa: &HorizontalPodAutoscaler,
    api_fault: Option<&Problem>,
) -> Result<Vec<Problem>, Problem> {
    let metrics = unread_metrics(hpa).into_iter().filter_map(|metric| {
        let of_pod = metric.resource.as_ref().map(|own| (&own.name, &own.target, None));
        let of_container = metric.container_resource.as_ref();
        of_pod.or(of_container.map(|own| (&own.name, &own.target, Some(&own.container))))
    });
    let metrics: Vec<_> = metrics.collect();
    let mut causes = Vec::from_iter(api_fault.filter(|_| !metrics.is_empty()).cloned());
    for (resource, _, only) in
        metrics.into_iter().filter(|(_, target, _)| target.type_ == "Utilization")
    {
        let requests = |set: Option<&ResourceRequirements>| {
            set.and_then(|set| set.requests.as_ref())
                .is_some_and(|requests| requests.contains_key(resource))
        };
        // Pods and not the template, since an injected sidecar is the usual culprit.
        let pods = pods_of(&cluster.within(hpa.namespace().as_deref()), hpa).await?;
        let specs = pods.iter().filter_map(|pod| pod.spec.as_ref());
        let specs = specs.filter(|spec| only.is_some() || !requests(spec.resources.as_ref()));
        for (container, _) in specs.flat_map(lasting_containers) {
            let name = &container.name;
            if only.is_none_or(|only| only == name) && !requests(container.resources.as_ref()) {
                let cause = format!("the container {name} has no {resource} request");
                causes.push(unknown(&cause, "give it one, or scale by AverageValue"));
            }
        }
    }
    Ok(causes.into_iter().sorted().dedup().collect())
}

/// Lists the pods as the HPA finds them, by the selector in its target's scale.
async fn pods_of(cluster: &Cluster, hpa: &HorizontalPodAutoscaler) -> Result<Vec<Pod>, Problem> {
    let target = json!(hpa.spec)["scaleTargetRef"].take();
    let [api_version, kind, name] =
        ["apiVersion", "kind", "name"].map(|key| target[key].as_str().unwrap_or_default());
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    // These become part of a URL, and the API server does not check them all.
    if ![version, name, &kind.to_lowercase()].into_iter().all(names::is_valid) {
        return Ok(Vec::new());
    }
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let label_selector = match cluster.request(cluster.dynamic(&resource).get_scale(name)).await {
        // The HPA's own condition says so.
        Err(error) if error.is_not_found() => return Ok(Vec::new()),
        scale => scale?.status.and_then(|status| status.selector),
    };
    if label_selector.is_none() {
        return Ok(Vec::new());
    }
    cluster.list_matching(ListParams { label_selector, ..ListParams::default() }).await
}

fn own_words(hpa: &HorizontalPodAutoscaler) -> Problem {
    let mut conditions = hpa.status.iter().flat_map(|status| &status.conditions).flatten();
    let failed =
        conditions.find(|found| found.status == "False" && found.type_ != "ScalingLimited");
    let cause = failed.and_then(|failed| failed.message.as_deref());
    let describe = format!(
        "kubectl -n {} describe hpa {}",
        hpa.namespace().unwrap_or_default(),
        hpa.name_any()
    );
    let fix = format!("see more with `{describe}`; new pods take a minute");
    unknown(cause.unwrap_or("it has had no reading yet"), &fix)
}
