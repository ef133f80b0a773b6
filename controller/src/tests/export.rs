//! From a policy's `export` to a ConfigMap, and away again.

use headroom_api::WorkloadSizing;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::{
    eventually,
    sources::{History, edit_policy},
    stage::{Stage, reason},
};

const NAME: &str = "headroom-deployment-web";

async fn awaits_reason(stage: &Stage, expected: Option<&str>) {
    let fits = |object| (reason(&object, "Exported") == expected).then_some(());
    stage.awaits::<WorkloadSizing, _>("deployment-web", fits).await;
}

#[tokio::test]
#[ignore = "needs an API server, prometheus and promtool"]
async fn an_export_follows_the_recommendation_spares_a_strangers_map_and_goes_when_it_is_off() {
    let stage = Stage::new().await;
    let (history, maps) = (History::start(&stage).await, stage.api::<ConfigMap>());
    history.allow(&stage).await;
    let strangers: ConfigMap = stage.create(&format!("metadata: {{name: {NAME}}}")).await;
    let strategy = json!({"type": "Recommend", "export": {"configMap": true}});
    edit_policy(&stage, json!({"updateStrategy": strategy})).await;

    let controller = stage.controller("first").await.leading().await;
    awaits_reason(&stage, Some("NameTaken")).await;
    assert_eq!(maps.get(NAME).await.unwrap(), strangers);
    maps.delete(NAME, &DeleteParams::default()).await.unwrap();
    awaits_reason(&stage, Some("Written")).await;

    edit_policy(&stage, json!({"cpu": {"minAllowed": "150m"}})).await;
    let raised = |map: Value| (map["data"]["app.cpu-request"] == "150m").then_some(());
    stage.awaits::<ConfigMap, _>(NAME, raised).await;

    controller.stop().await;
    edit_policy(&stage, json!({"updateStrategy": null})).await;
    let controller = stage.controller("second").await.leading().await;
    eventually("its removal", async || maps.get_opt(NAME).await.unwrap().is_none().then_some(()))
        .await;
    awaits_reason(&stage, None).await;
    history.end(&stage).await;
    controller.stop().await;
}
