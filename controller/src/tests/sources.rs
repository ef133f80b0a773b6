//! From a policy's `metricsSource` to its workload's status.

use std::time::Duration;

use headroom_api::{ClusterSizingDefaults, SizingPolicy, WorkloadSizing};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use serde_json::json;

use super::stage::{Stage, reason};
use crate::sources::tests::Prometheus;

#[tokio::test]
#[ignore = "needs an API server, prometheus and promtool"]
async fn a_workload_gets_a_recommendation_from_prometheus_once_the_cluster_allows_the_address() {
    let stage = Stage::new().await;
    let past_pod = (&*stage.name, "web-5d8f7c9b64-x2k4p", 40.0);
    let prometheus = Prometheus::start(Duration::from_hours(24), &[past_pod]).await;
    stage.managed_pod().await;
    let spec = json!({"updateStrategy": null, "metricsSource": prometheus.source()});
    let patch = Patch::Merge(json!({"spec": spec}));
    stage.api::<SizingPolicy>().patch("web", &PatchParams::default(), &patch).await.unwrap();
    let controller = stage.controller("only").await.leading().await;
    let source_is = |expected: &'static str| {
        move |object| (reason(&object, "SourceAvailable") == Some(expected)).then_some(())
    };
    stage.awaits::<SizingPolicy, _>("web", source_is("NotAllowed")).await;

    let allowed = json!([{"address": prometheus.source()["prometheus"]["address"]}]);
    let defaults = json!({
        "apiVersion": "headroom.dev/v1alpha1", "kind": "ClusterSizingDefaults",
        "metadata": {"name": stage.name}, "spec": {"prometheusAccess": {"allowed": allowed}},
    });
    let all_defaults = stage.all::<ClusterSizingDefaults>();
    all_defaults
        .create(&PostParams::default(), &serde_json::from_value(defaults).unwrap())
        .await
        .unwrap();
    stage.awaits::<WorkloadSizing, _>("deployment-web", source_is("Read")).await;
    let recommended = stage.awaits::<WorkloadSizing, _>("deployment-web", |object| {
        let cpu = &object["status"]["recommendations"][0]["recommended"]["requests"]["cpu"];
        cpu.as_str()?.parse::<headroom_model::Millicores>().ok()
    });
    let recommended = recommended.await;
    all_defaults.delete(&stage.name, &DeleteParams::default()).await.unwrap();
    controller.stop().await;
    assert!((40..100).contains(&recommended.0), "{recommended}");
}
