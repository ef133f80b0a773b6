//! The pauses that stand, each with the way to lift it.
//!
//! These are hints beside a command's real work, so what the user may not read is left out.

use std::fmt;

use headroom_api::{
    ClusterSizingDefaults, FREEZE_ANNOTATION, SizingPolicy, cluster_paused, is_switched_on, names,
};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Api, ResourceExt, api::ListParams};

use crate::cluster::Cluster;

pub(crate) struct Stop {
    pub(crate) cause: String,
    pub(crate) fix: String,
}

impl Stop {
    fn paused(what: &str, arguments: &str) -> Self {
        let fix = format!("`kubectl headroom resume {arguments}` lifts that");
        Self { cause: format!("{what} is paused"), fix }
    }

    fn in_spec(kind: &str, object: &impl ResourceExt) -> Self {
        let cause = format!("{kind}/{} sets spec.paused", object.name_any());
        Self { cause, fix: "change that where you keep its manifest".into() }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.fix)
    }
}

pub(super) fn restores(defaults: &ClusterSizingDefaults) -> bool {
    defaults.spec.0.raw()["restore"] == true
}

async fn by_config_map(home: &Cluster) -> Option<Stop> {
    home.ask(home.api::<ConfigMap>().get(names::PAUSE)).await.ok()?;
    Some(Stop::paused("the cluster", "cluster"))
}

pub(super) async fn by_cluster_defaults(cluster: &Cluster) -> Option<Stop> {
    let api = Api::<ClusterSizingDefaults>::all(cluster.client.clone());
    let all = cluster.list(&api, ListParams::default()).await.ok()?;
    all.iter().find(|&it| cluster_paused([it])).map(|it| Stop::in_spec("clustersizingdefaults", it))
}

pub(crate) async fn by_restore(cluster: &Cluster) -> Option<Stop> {
    let api = Api::<ClusterSizingDefaults>::all(cluster.client.clone());
    let all = cluster.list(&api, ListParams::default()).await.ok()?;
    let name = all.iter().find(|it| restores(it))?.name_any();
    let cause =
        format!("clustersizingdefaults/{name} restores every pod, so none is sized or guarded");
    Some(Stop { cause, fix: "`kubectl headroom restore --end` ends that".into() })
}

pub(crate) async fn of_cluster(home: &Cluster) -> Vec<Stop> {
    let stops = tokio::join!(by_config_map(home), by_cluster_defaults(home));
    stops.0.into_iter().chain(stops.1).collect()
}

pub(super) async fn of_namespace(cluster: &Cluster, name: &str) -> Option<Stop> {
    let namespace =
        cluster.ask(Api::<Namespace>::all(cluster.client.clone()).get(name)).await.ok()?;
    let subject = format!("namespace {name}");
    is_switched_on(&namespace.metadata, FREEZE_ANNOTATION).then(|| Stop::paused(&subject, &subject))
}

pub(super) fn by_policy_spec(policy: &SizingPolicy) -> Option<Stop> {
    (policy.spec.0.raw()["paused"] == true).then(|| Stop::in_spec("sizingpolicy", policy))
}

pub(super) fn of_policy(policy: &SizingPolicy) -> Option<Stop> {
    let (name, namespace) = (policy.name_any(), policy.namespace().unwrap_or_default());
    let by_hand = policy
        .is_paused_by_hand()
        .then(|| Stop::paused(&format!("policy {name}"), &format!("policy {name} -n {namespace}")));
    by_hand.or_else(|| by_policy_spec(policy))
}
