//! What stops or bounds a raise: freezes, pauses, quotas, LimitRanges and disruption budgets.

use headroom_api::{SizingPolicy, WorkloadSizing};
use headroom_model::Millicores;
use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration,
    core::v1::{ConfigMap, Event, LimitRange, Namespace, Pod, ResourceQuota},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{
    client::{Client, calm, throttled},
    eventually,
    stage::{Controller, Stage},
    webhook,
};
use crate::names;

/// Starts a controller, and tells it that the pod is throttled.
async fn throttle(stage: &Stage, pod: &Pod) -> (Controller, Client) {
    let token = stage.agent_token().await;
    let controller = stage.controller("a").await.leading().await;
    let client = controller.feed.open(&token, 1).await.unwrap();
    client.send(throttled(1, &pod.uid().unwrap().as_str().into()));
    (controller, client)
}

fn cpu_limit(pod: &Value) -> Option<Millicores> {
    pod.pointer("/spec/containers/0/resources/limits/cpu")?.as_str()?.parse().ok()
}

async fn present_limit(stage: &Stage) -> Millicores {
    stage.awaits::<Pod, _>("web-1", |pod| cpu_limit(&pod)).await
}

pub(super) async fn raised_limit(stage: &Stage) -> Millicores {
    stage.awaits::<Pod, _>("web-1", |pod| cpu_limit(&pod).filter(|it| it.0 > 200)).await
}

async fn status_names(stage: &Stage, reason: &str) {
    let quoted = format!("\"{reason}\"");
    let names = |sizing: Value| sizing["status"].to_string().contains(&quoted).then_some(());
    stage.awaits::<WorkloadSizing, _>("deployment-web", names).await;
}

pub(super) async fn events(stage: &Stage, reason: &str) -> Vec<Event> {
    let chosen = ListParams::default().fields(&format!("reason={reason}"));
    stage.api::<Event>().list(&chosen).await.unwrap().items
}

async fn edit_namespace(stage: &Stage, metadata: Value) {
    let patch = Patch::Merge(json!({"metadata": metadata}));
    stage.all::<Namespace>().patch(&stage.name, &PatchParams::default(), &patch).await.unwrap();
}

pub(super) async fn held_by(stage: &Stage, cause: &str) {
    eventually(cause, async || {
        let mut messages =
            events(stage, "ResizeHeld").await.into_iter().filter_map(|it| it.message);
        messages.find(|message| message.contains(cause))
    })
    .await;
}

/// The raise is held for this reason until `lift` has run.
async fn holds_a_raise(stage: &Stage, reason: &str, lift: impl Future) {
    let pod = stage.managed_pod().await;
    let (_controller, client) = throttle(stage, &pod).await;
    held_by(stage, reason).await;
    assert_eq!(present_limit(stage).await, Millicores(200));
    lift.await;
    let mut sequence = 1;
    eventually("the raise", async || {
        sequence += 1;
        client.send(throttled(sequence, &pod.uid().unwrap().as_str().into()));
        (present_limit(stage).await > Millicores(200)).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn nothing_is_raised_while_the_cluster_is_paused() {
    let stage = Stage::new().await;
    stage.create::<ConfigMap>(&format!("metadata: {{name: {}}}", names::PAUSE)).await;
    let lift = async {
        stage.api::<ConfigMap>().delete(names::PAUSE, &DeleteParams::default()).await.unwrap()
    };
    holds_a_raise(&stage, "ClusterPaused", lift).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn nothing_is_raised_while_the_namespace_is_frozen() {
    let stage = Stage::new().await;
    let freeze =
        |value| edit_namespace(&stage, json!({"annotations": {"headroom.dev/freeze": value}}));
    freeze("true").await;
    holds_a_raise(&stage, "NamespaceFrozen", freeze("false")).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_raise_takes_what_the_quota_has_left_and_is_never_refused() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod().await;
    let token = stage.agent_token().await;
    // The agent's pod and the workload's use 400m.
    stage.quota("limits.cpu: 450m").await;
    let controller = stage.controller("a").await.leading().await;
    let client = controller.feed.open(&token, 1).await.unwrap();
    client.send(throttled(1, &pod.uid().unwrap().as_str().into()));
    assert_eq!(raised_limit(&stage).await, Millicores(250));
    status_names(&stage, "ResourceQuota").await;
    assert_eq!(controller.metric(r#"headroom_write_errors_total{kind="resize"}"#).await, 0);
    stage.api::<ResourceQuota>().delete("quota", &DeleteParams::default()).await.unwrap();
    stage.awaits::<Pod, _>("web-1", |pod| cpu_limit(&pod).filter(|it| it.0 > 250)).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_raise_keeps_to_a_limit_range_and_its_suppressed_event_is_not_sent() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod().await;
    let limits = "[{type: Container, maxLimitRequestRatio: {cpu: 2}, max: {cpu: 250m}}]";
    let range = format!("{{metadata: {{name: range}}, spec: {{limits: {limits}}}}}");
    stage.create::<LimitRange>(&range).await;
    let quiet =
        json!({"metadata": {"annotations": {"headroom.dev/suppress-warnings": "ResizeHeld"}}});
    let policies = stage.api::<SizingPolicy>();
    policies.patch("web", &PatchParams::default(), &Patch::Merge(quiet)).await.unwrap();

    let (controller, _client) = throttle(&stage, &pod).await;
    assert_eq!(raised_limit(&stage).await, Millicores(250));
    let pod = json!(stage.api::<Pod>().get("web-1").await.unwrap());
    assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], "125m");
    status_names(&stage, "LimitRange").await;
    assert_eq!(controller.metric(r#"headroom_holds_total{reason="LimitRange"}"#).await, 1);
    controller.stop().await;
    assert_eq!(events(&stage, "Raised").await.len(), 1);
    assert_eq!(events(&stage, "ResizeHeld").await.len(), 0);
}

/// Two pods that may be evicted, of which this many must stay. Returns `web-1`.
pub(super) async fn evictable_pod(stage: &Stage, must_stay: u8) -> Pod {
    let settings = "updateStrategy: {type: Auto, resizeMethod: InPlaceOrRecreate}";
    let pod = stage.managed_pod_with(settings).await;
    let owner = json!(pod.owner_references()[0]).to_string();
    stage.pod("web-2", &stage.name, "visitor", &owner).await;
    let spec =
        format!("{{minAvailable: {must_stay}, selector: {{matchLabels: {{account: visitor}}}}}}");
    stage
        .create::<PodDisruptionBudget>(&format!("{{metadata: {{name: web}}, spec: {spec}}}"))
        .await;
    let counted = |budget: Value| (budget["status"]["currentHealthy"] == 2).then_some(());
    stage.awaits::<PodDisruptionBudget, _>("web", counted).await;
    pod
}

/// Plays a kubelet that cannot give `web-1` its raise.
pub(super) async fn refuse_the_raise(stage: &Stage) {
    raised_limit(stage).await;
    let refusal = json!({"type": "PodResizePending", "status": "True", "reason": "Infeasible"});
    let patch = Patch::Strategic(json!({"status": {"conditions": [refusal]}}));
    stage.api::<Pod>().patch_status("web-1", &PatchParams::default(), &patch).await.unwrap();
}

async fn is_leaving(stage: &Stage) -> bool {
    stage.api::<Pod>().get("web-1").await.unwrap().metadata.deletion_timestamp.is_some()
}

/// For every namespace but one. It has no rules, and so is never called.
async fn register_webhook(stage: &Stage, left_out: &str) {
    webhook::remove(stage).await;
    let others =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [left_out]});
    let configuration = json!({"metadata": {"name": names::WEBHOOK_CONFIGURATION}, "webhooks": [{
        "name": names::POD_HOOK, "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": stage.name, "name": "headroom-webhook"}},
        "namespaceSelector": {"matchExpressions": [others]},
    }]});
    let configuration: MutatingWebhookConfiguration =
        serde_json::from_value(configuration).unwrap();
    stage.all().create(&<_>::default(), &configuration).await.unwrap();
}

async fn outgrow_the_node(stage: &Stage, must_stay: u8) -> (Controller, Client) {
    let running = throttle(stage, &evictable_pod(stage, must_stay).await).await;
    refuse_the_raise(stage).await;
    running
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_pod_that_cannot_grow_is_evicted_only_if_its_disruption_budget_allows() {
    let stage = Stage::new().await;
    register_webhook(&stage, "elsewhere").await;
    let running = outgrow_the_node(&stage, 2).await;
    held_by(&stage, "disruption budget").await;
    assert!(!is_leaving(&stage).await);
    drop((running, stage));

    let stage = Stage::new().await;
    let _running = outgrow_the_node(&stage, 1).await;
    eventually("the eviction", async || events(&stage, "Evicted").await.pop()).await;
    assert!(is_leaving(&stage).await);
    webhook::remove(&stage).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn no_pod_is_evicted_where_the_webhook_would_not_see_its_successor() {
    for is_installed in [true, false] {
        let stage = Stage::new().await;
        register_webhook(&stage, &stage.name).await;
        if !is_installed {
            webhook::remove(&stage).await;
        }
        let _running = outgrow_the_node(&stage, 1).await;
        held_by(&stage, "successor would start no larger").await;
        assert!(!is_leaving(&stage).await);
    }
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_pod_that_a_node_autoscaler_may_not_evict_is_not_evicted() {
    let stage = Stage::new().await;
    let pod = evictable_pod(&stage, 1).await;
    let kept = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    stage.api::<Pod>().patch("web-1", &PatchParams::default(), &Patch::Merge(kept)).await.unwrap();
    let _running = throttle(&stage, &pod).await;
    refuse_the_raise(&stage).await;
    status_names(&stage, "DoNotDisrupt").await;
    assert!(!is_leaving(&stage).await);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_pod_keeps_its_raise_when_its_policy_and_enrolment_go_and_can_be_restored_later() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod().await;
    edit_namespace(&stage, json!({"labels": {"headroom.dev/enrol": "true"}})).await;
    let (_controller, client) = throttle(&stage, &pod).await;
    let raised = raised_limit(&stage).await;

    stage.api::<SizingPolicy>().delete("web", &DeleteParams::default()).await.unwrap();
    let enrolled = |sizing: Value| (sizing["spec"]["policy"] == "(enrolled)").then_some(());
    stage.awaits::<WorkloadSizing, _>("deployment-web", enrolled).await;
    edit_namespace(&stage, json!({"labels": {"headroom.dev/enrol": null}})).await;
    status_names(&stage, "Unmanaged").await;
    assert_eq!(present_limit(&stage).await, raised);
    let sizing = stage.api::<WorkloadSizing>().get("deployment-web").await.unwrap();
    let pod = stage.api::<Pod>().get("web-1").await.unwrap();
    assert!(sizing.finalizers().is_empty() && pod.finalizers().is_empty());

    stage.play_kubelet("web-1").await;
    stage
        .policy("back", "targetRef: {kind: Deployment, name: web}, updateStrategy: {type: Restore}")
        .await;
    eventually("the original size", async || {
        client.send(calm(&pod.uid().unwrap().into(), raised));
        (present_limit(&stage).await == Millicores(200)).then_some(())
    })
    .await;
}
