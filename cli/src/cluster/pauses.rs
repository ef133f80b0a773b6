//! Finds the pauses that are in force, each with the way to lift it.
//!
//! These are hints beside a command's real work, so what the user may not read is left out.

use headroom_api::{
    ClusterSizingDefaults, FREEZE_ANNOTATION, SizingPolicy, cluster_paused, is_switched_on, names,
};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::ResourceExt;

use super::Cluster;
use crate::problem::{Problem, problem};

fn paused(what: &str, arguments: &str) -> Problem {
    problem!("{what} is paused", "`kubectl headroom resume {arguments}` lifts that")
}

fn in_spec(kind: &str, name: &str) -> Problem {
    problem!("{kind}/{name} sets spec.paused", "change that where you keep its manifest")
}

pub(crate) fn restores(defaults: &ClusterSizingDefaults) -> bool {
    defaults.spec.0.raw()["restore"] == true
}

pub(crate) async fn by_cluster_defaults(cluster: &Cluster) -> Option<Problem> {
    let all = cluster.list::<ClusterSizingDefaults>().await.ok()?;
    let name = all.iter().find(|&defaults| cluster_paused([defaults]))?.name_any();
    Some(in_spec("clustersizingdefaults", &name))
}

pub(crate) async fn by_restore(cluster: &Cluster) -> Option<Problem> {
    let name = cluster.list().await.ok()?.into_iter().find(restores)?.name_any();
    Some(problem!(
        "clustersizingdefaults/{name} restores every pod, so none is sized or guarded",
        "`kubectl headroom restore --end` ends that"
    ))
}

pub(crate) async fn of_cluster(home: &Cluster) -> Vec<Problem> {
    let (marker, in_defaults) =
        tokio::join!(home.get::<ConfigMap>(names::PAUSE), by_cluster_defaults(home));
    marker.iter().map(|_| paused("the cluster", "cluster")).chain(in_defaults).collect()
}

pub(crate) async fn of_namespace(cluster: &Cluster, name: &str) -> Option<Problem> {
    let namespace = cluster.get::<Namespace>(name).await.ok()?;
    let subject = format!("namespace {name}");
    is_switched_on(&namespace.metadata, FREEZE_ANNOTATION).then(|| paused(&subject, &subject))
}

pub(crate) fn by_policy_spec(policy: &SizingPolicy) -> Option<Problem> {
    (policy.spec.0.raw()["paused"] == true).then(|| in_spec("sizingpolicy", &policy.name_any()))
}

pub(crate) fn of_policy(policy: &SizingPolicy) -> Option<Problem> {
    let (name, namespace) = (policy.name_any(), policy.namespace().unwrap_or_default());
    let by_hand = paused(&format!("policy {name}"), &format!("policy {name} -n {namespace}"));
    policy.is_paused_by_hand().then_some(by_hand).or_else(|| by_policy_spec(policy))
}
