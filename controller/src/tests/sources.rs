//! From a policy's `metricsSource` to its workload's status and pods.

use std::time::Duration;

use headroom_api::{ClusterSizingDefaults, SizingPolicy, WorkloadSizing};
use headroom_model::Millicores;
use headroom_testkit::{cluster::SIZING, wait::eventually};
use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::{
    client::calm,
    env::{TestEnv, reason, uid},
};
use crate::sources::tests::Prometheus;

/// A Prometheus by which the test's managed workload has been using 40m.
pub(super) struct History(Prometheus);

impl History {
    /// The policy is left in Recommend, with this as its source.
    pub(super) async fn start(env: &TestEnv) -> Self {
        let past_pod = (&*env.name, "web-5d8f7c9b64-x2k4p", 40.0);
        let prometheus = Prometheus::start(Duration::from_hours(24), &[past_pod]).await;
        env.managed_pod().await;
        env.edit_policy(json!({"updateStrategy": null, "metricsSource": prometheus.source()}))
            .await;
        Self(prometheus)
    }

    pub(super) async fn allow(&self, env: &TestEnv) {
        let allowed = json!([{"address": self.0.source()["prometheus"]["address"]}]);
        let defaults = json!({
            "apiVersion": "headroom.dev/v1alpha1", "kind": "ClusterSizingDefaults",
            "metadata": {"name": env.name}, "spec": {"prometheusAccess": {"allowed": allowed}},
        });
        env.create_global::<ClusterSizingDefaults>(defaults).await;
    }

    pub(super) async fn end(self, env: &TestEnv) {
        let all_defaults = env.all::<ClusterSizingDefaults>();
        all_defaults.delete(&env.name, &DeleteParams::default()).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs an API server, prometheus and promtool"]
async fn a_workload_gets_a_recommendation_from_prometheus_once_the_cluster_allows_the_address() {
    let env = TestEnv::new().await;
    let history = History::start(&env).await;
    let controller = env.leader("only").await;
    env.gives_reason::<SizingPolicy>("web", "SourceAvailable", Some("NotAllowed")).await;

    history.allow(&env).await;
    env.gives_reason::<WorkloadSizing>(SIZING, "SourceAvailable", Some("Read")).await;
    let recommended = env.awaits::<WorkloadSizing, _>(SIZING, |object| {
        let cpu = &object["status"]["recommendations"][0]["recommended"]["requests"]["cpu"];
        cpu.as_str()?.parse::<Millicores>().ok()
    });
    let recommended = recommended.await;
    history.end(&env).await;
    controller.stop().await;
    assert!((Millicores(40)..Millicores(100)).contains(&recommended), "{recommended}");
}

#[tokio::test]
#[ignore = "needs an API server, prometheus and promtool"]
async fn a_breached_guardrail_takes_a_reduction_back() {
    let env = TestEnv::new().await;
    let history = History::start(&env).await;
    history.allow(&env).await;
    let guarded = |threshold: u32| {
        let query = r#"max(last_over_time(container_memory_working_set_bytes{
            namespace="{{ .Namespace }}", pod=~"{{ .WorkloadName }}-.*"}[1h])) / 2^20"#;
        let guardrail = json!({"name": "memory", "query": query, "threshold": threshold, "evaluationWindow": "1s"});
        json!({"cpu": {"minAllowed": "70m"}, "updateStrategy": {"type": "Auto", "sloGuardrails": [guardrail]}})
    };

    let controller = env.leader("only").await;
    let agent = env.agent(&controller).await;
    // Nothing shrinks unless an agent watches it.
    let requests = async |cpu: &str| {
        let pod = env.get::<Pod>("web-1").await;
        agent.send(calm(&uid(&pod), Millicores(200)));
        (json!(pod)["spec"]["containers"][0]["resources"]["requests"]["cpu"] == cpu).then_some(())
    };
    eventually("the agent to be heard", async || {
        requests("100m").await?;
        let sizing = env.api::<WorkloadSizing>().get_opt(SIZING).await.unwrap()?;
        (reason(&json!(sizing), "AgentsReporting") == Some("AllPodsWatched")).then_some(())
    })
    .await;
    env.edit_policy(guarded(41)).await;
    eventually("the reduction", async || requests("70m").await).await;

    env.edit_policy(guarded(39)).await;
    eventually("the revert", async || requests("100m").await).await;
    let blamed = |object: Value| {
        let mut entries = object["status"]["record"]["history"].as_array()?.iter();
        entries.any(|entry| entry["action"] == "RevertedForGuardrail").then_some(())
    };
    env.awaits::<WorkloadSizing, _>(SIZING, blamed).await;
    history.end(&env).await;
    controller.stop().await;
}
