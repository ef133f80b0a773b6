//! The pauses that stand, each with the way to lift it.
//!
//! These are hints beside a command's real work, so what the user may not read is left out.

use headroom_api::{
    ClusterSizingDefaults, FREEZE_ANNOTATION, SizingPolicy, cluster_paused, is_switched_on, names,
};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Api, ResourceExt, api::ListParams};

use crate::cluster::Cluster;

async fn by_config_map(home: &Cluster) -> Option<String> {
    home.ask(home.api::<ConfigMap>().get(names::PAUSE)).await.ok()?;
    Some("the cluster is paused; `kubectl headroom resume cluster` lifts that".into())
}

pub(super) async fn by_cluster_defaults(cluster: &Cluster) -> Option<String> {
    let api = Api::<ClusterSizingDefaults>::all(cluster.client.clone());
    let all = cluster.list(&api, ListParams::default()).await.ok()?;
    all.iter().find(|&it| cluster_paused([it])).map(|it| in_spec("clustersizingdefaults", it))
}

pub(crate) async fn by_restore(cluster: &Cluster) -> Option<String> {
    let api = Api::<ClusterSizingDefaults>::all(cluster.client.clone());
    let all = cluster.list(&api, ListParams::default()).await.ok()?;
    let name = all.iter().find(|it| it.spec.0.raw()["restore"] == true)?.name_any();
    Some(format!(
        "clustersizingdefaults/{name} restores every pod, so none is sized or guarded; \
         `kubectl headroom restore --end` ends that"
    ))
}

pub(crate) async fn of_cluster(home: &Cluster) -> Vec<String> {
    let stops = tokio::join!(by_config_map(home), by_cluster_defaults(home));
    stops.0.into_iter().chain(stops.1).collect()
}

pub(super) async fn of_namespace(cluster: &Cluster, name: &str) -> Option<String> {
    let namespace =
        cluster.ask(Api::<Namespace>::all(cluster.client.clone()).get(name)).await.ok()?;
    is_switched_on(&namespace.metadata, FREEZE_ANNOTATION).then(|| {
        format!("namespace {name} is paused; `kubectl headroom resume namespace {name}` lifts that")
    })
}

pub(super) fn by_policy_spec(policy: &SizingPolicy) -> Option<String> {
    (policy.spec.0.raw()["paused"] == true).then(|| in_spec("sizingpolicy", policy))
}

pub(super) fn of_policy(policy: &SizingPolicy) -> Option<String> {
    let (name, namespace) = (policy.name_any(), policy.namespace().unwrap_or_default());
    let by_hand = policy.is_paused_by_hand().then(|| {
        format!(
            "policy {name} is paused; `kubectl headroom resume policy {name} -n {namespace}` \
             lifts that"
        )
    });
    by_hand.or_else(|| by_policy_spec(policy))
}

fn in_spec(kind: &str, object: &impl ResourceExt) -> String {
    format!(
        "{kind}/{} sets spec.paused; change that where you keep its manifest",
        object.name_any()
    )
}
