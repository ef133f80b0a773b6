//! From a policy's `metricsSource` to its workload's status and pods.

use std::time::Duration;

use headroom_api::{ClusterSizingDefaults, SizingPolicy, WorkloadSizing};
use headroom_model::Millicores;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{
    client::calm,
    eventually,
    stage::{Stage, reason},
};
use crate::sources::tests::Prometheus;

/// A Prometheus by which the stage's managed workload has been using 40m.
pub(super) struct History(Prometheus);

impl History {
    /// The policy is left in Recommend, with this as its source.
    pub(super) async fn start(stage: &Stage) -> Self {
        let past_pod = (&*stage.name, "web-5d8f7c9b64-x2k4p", 40.0);
        let prometheus = Prometheus::start(Duration::from_hours(24), &[past_pod]).await;
        stage.managed_pod().await;
        edit_policy(stage, json!({"updateStrategy": null, "metricsSource": prometheus.source()}))
            .await;
        Self(prometheus)
    }

    pub(super) async fn allow(&self, stage: &Stage) {
        let allowed = json!([{"address": self.0.source()["prometheus"]["address"]}]);
        let defaults = json!({
            "apiVersion": "headroom.dev/v1alpha1", "kind": "ClusterSizingDefaults",
            "metadata": {"name": stage.name}, "spec": {"prometheusAccess": {"allowed": allowed}},
        });
        let defaults: ClusterSizingDefaults = serde_json::from_value(defaults).unwrap();
        stage.all().create(&PostParams::default(), &defaults).await.unwrap();
    }

    pub(super) async fn end(self, stage: &Stage) {
        let all_defaults = stage.all::<ClusterSizingDefaults>();
        all_defaults.delete(&stage.name, &DeleteParams::default()).await.unwrap();
    }
}

pub(super) async fn edit_policy(stage: &Stage, spec: Value) {
    let patch = Patch::Merge(json!({"spec": spec}));
    stage.api::<SizingPolicy>().patch("web", &PatchParams::default(), &patch).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an API server, prometheus and promtool"]
async fn a_workload_gets_a_recommendation_from_prometheus_once_the_cluster_allows_the_address() {
    let stage = Stage::new().await;
    let history = History::start(&stage).await;
    let controller = stage.controller("only").await.leading().await;
    let source_is = |expected: &'static str| {
        move |object| (reason(&object, "SourceAvailable") == Some(expected)).then_some(())
    };
    stage.awaits::<SizingPolicy, _>("web", source_is("NotAllowed")).await;

    history.allow(&stage).await;
    stage.awaits::<WorkloadSizing, _>("deployment-web", source_is("Read")).await;
    let recommended = stage.awaits::<WorkloadSizing, _>("deployment-web", |object| {
        let cpu = &object["status"]["recommendations"][0]["recommended"]["requests"]["cpu"];
        cpu.as_str()?.parse::<Millicores>().ok()
    });
    let recommended = recommended.await;
    history.end(&stage).await;
    controller.stop().await;
    assert!((Millicores(40)..Millicores(100)).contains(&recommended), "{recommended}");
}

#[tokio::test]
#[ignore = "needs an API server, prometheus and promtool"]
async fn a_breached_guardrail_takes_a_reduction_back() {
    let stage = Stage::new().await;
    let history = History::start(&stage).await;
    history.allow(&stage).await;
    let guarded = |threshold: u32| {
        let query = r#"max(last_over_time(container_memory_working_set_bytes{
            namespace="{{ .Namespace }}", pod=~"{{ .WorkloadName }}-.*"}[1h])) / 2^20"#;
        let guardrail = json!({"name": "memory", "query": query, "threshold": threshold, "evaluationWindow": "1s"});
        json!({"cpu": {"minAllowed": "70m"}, "updateStrategy": {"type": "Auto", "sloGuardrails": [guardrail]}})
    };
    let token = stage.agent_token().await;
    let controller = stage.controller("only").await.leading().await;
    let (agent, pods) = (controller.feed.open(&token, 1).await.unwrap(), stage.api::<Pod>());
    // Nothing shrinks unless an agent watches it.
    let requests = async |cpu: &str| {
        let pod = pods.get("web-1").await.unwrap();
        agent.send(calm(&pod.uid().unwrap().into(), Millicores(200)));
        (json!(pod)["spec"]["containers"][0]["resources"]["requests"]["cpu"] == cpu).then_some(())
    };
    eventually("the agent to be heard", async || {
        requests("100m").await?;
        let sizing = stage.api::<WorkloadSizing>().get_opt("deployment-web").await.unwrap()?;
        (reason(&json!(sizing), "AgentsReporting") == Some("AllPodsWatched")).then_some(())
    })
    .await;
    edit_policy(&stage, guarded(41)).await;
    eventually("the reduction", async || requests("70m").await).await;

    edit_policy(&stage, guarded(39)).await;
    eventually("the revert", async || requests("100m").await).await;
    let blamed = |object: Value| {
        let mut entries = object["status"]["record"]["history"].as_array()?.iter();
        entries.any(|it| it["action"] == "RevertedForGuardrail").then_some(())
    };
    stage.awaits::<WorkloadSizing, _>("deployment-web", blamed).await;
    history.end(&stage).await;
    controller.stop().await;
}
