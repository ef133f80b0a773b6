//! From a policy's `export` to a ConfigMap, and away again.

use headroom_api::WorkloadSizing;
use headroom_testkit::cluster::SIZING;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::{env::TestEnv, sources::History};

const NAME: &str = "headroom-deployment-web";

#[tokio::test]
#[ignore = "needs an API server, prometheus and promtool"]
async fn an_export_follows_the_recommendation_spares_a_strangers_map_and_goes_when_it_is_off() {
    let env = TestEnv::new().await;
    let history = History::start(&env).await;
    let exported = |expected| env.gives_reason::<WorkloadSizing>(SIZING, "Exported", expected);
    history.allow(&env).await;
    let strangers: ConfigMap = env.create(format!("metadata: {{name: {NAME}}}")).await;
    let strategy = json!({"type": "Recommend", "export": {"configMap": true}});
    env.edit_policy(json!({"updateStrategy": strategy})).await;

    let controller = env.leader("first").await;
    exported(Some("NameTaken")).await;
    assert_eq!(env.get::<ConfigMap>(NAME).await, strangers);
    env.delete::<ConfigMap>(NAME).await;
    exported(Some("Written")).await;

    env.edit_policy(json!({"cpu": {"minAllowed": "150m"}})).await;
    env.shows::<ConfigMap>(NAME, "/data/app.cpu-request", "150m").await;

    controller.stop().await;
    env.edit_policy(json!({"updateStrategy": null})).await;
    let controller = env.leader("second").await;
    env.awaits_removal::<ConfigMap>(NAME).await;
    exported(None).await;
    history.end(&env).await;
    controller.stop().await;
}
