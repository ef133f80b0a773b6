//! What stops or bounds a raise: freezes, pauses, quotas, LimitRanges and disruption budgets.

use headroom_api::{SizingPolicy, WorkloadSizing};
use headroom_model::Millicores;
use headroom_testkit::{cluster::SIZING, wait::eventually};
use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration,
    core::v1::{ConfigMap, Event, LimitRange, Namespace, Pod, ResourceQuota},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{
    client::{Client, calm, throttled},
    env::{Controller, TestEnv, uid},
    webhook,
};
use crate::names;

/// Starts a controller, and tells it that the pod is throttled.
async fn throttle(env: &TestEnv, pod: &Pod) -> (Controller, Client) {
    let controller = env.leader("a").await;
    let client = env.throttle(&controller, pod).await;
    (controller, client)
}

fn cpu_limit(pod: &Value) -> Option<Millicores> {
    pod.pointer("/spec/containers/0/resources/limits/cpu")?.as_str()?.parse().ok()
}

async fn present_limit(env: &TestEnv) -> Millicores {
    env.awaits::<Pod, _>("web-1", |pod| cpu_limit(&pod)).await
}

pub(super) async fn raised_limit(env: &TestEnv) -> Millicores {
    env.awaits::<Pod, _>("web-1", |pod| cpu_limit(&pod).filter(|limit| limit.0 > 200)).await
}

async fn status_names(env: &TestEnv, reason: &str) {
    let quoted = format!("\"{reason}\"");
    let names = |sizing: Value| sizing["status"].to_string().contains(&quoted);
    env.awaits::<WorkloadSizing, _>(SIZING, names).await;
}

async fn edit_namespace(env: &TestEnv, metadata: Value) {
    let patch = Patch::Merge(json!({"metadata": metadata}));
    env.all::<Namespace>().patch(&env.name, &PatchParams::default(), &patch).await.unwrap();
}

pub(super) async fn held_by(env: &TestEnv, cause: &str) {
    let names_it = |event: &Event| event.message.as_ref().is_some_and(|text| text.contains(cause));
    eventually(cause, async || env.events("ResizeHeld").await.iter().any(names_it)).await;
}

/// The raise is held for this reason until `lift` has run.
async fn holds_a_raise(env: &TestEnv, reason: &str, lift: impl Future) {
    let pod = env.managed_pod().await;
    let (_controller, client) = throttle(env, &pod).await;
    held_by(env, reason).await;
    assert_eq!(present_limit(env).await, Millicores(200));
    lift.await;
    let mut sequence = 1;
    eventually("the raise", async || {
        sequence += 1;
        client.send(throttled(sequence, &uid(&pod)));
        present_limit(env).await > Millicores(200)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn nothing_is_raised_while_the_cluster_is_paused() {
    let env = TestEnv::new().await;
    env.create::<ConfigMap>(format!("metadata: {{name: {}}}", names::PAUSE)).await;
    holds_a_raise(&env, "ClusterPaused", env.delete::<ConfigMap>(names::PAUSE)).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn nothing_is_raised_while_the_namespace_is_frozen() {
    let env = TestEnv::new().await;
    let freeze =
        |value| edit_namespace(&env, json!({"annotations": {"headroom.dev/freeze": value}}));
    freeze("true").await;
    holds_a_raise(&env, "NamespaceFrozen", freeze("false")).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_raise_takes_what_the_quota_has_left_and_is_never_refused() {
    let (env, pod) = TestEnv::with_pod().await;
    let token = env.agent_token().await;
    // The agent's pod and the workload's use 400m.
    env.quota("limits.cpu: 450m").await;
    let controller = env.leader("a").await;
    let client = controller.feed.open(&token, 1).await.unwrap();
    client.send(throttled(1, &uid(&pod)));
    assert_eq!(raised_limit(&env).await, Millicores(250));
    status_names(&env, "ResourceQuota").await;
    assert_eq!(controller.write_errors("resize").await, 0);
    env.delete::<ResourceQuota>("quota").await;
    env.awaits::<Pod, _>("web-1", |pod| cpu_limit(&pod).filter(|limit| limit.0 > 250)).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_raise_keeps_to_a_limit_range_and_its_suppressed_event_is_not_sent() {
    let (env, pod) = TestEnv::with_pod().await;
    let limits = "[{type: Container, maxLimitRequestRatio: {cpu: 2}, max: {cpu: 250m}}]";
    let range = format!("{{metadata: {{name: range}}, spec: {{limits: {limits}}}}}");
    env.create::<LimitRange>(&range).await;
    let quiet = "metadata: {annotations: {headroom.dev/suppress-warnings: ResizeHeld}}";
    env.patch::<SizingPolicy>("web", quiet).await;

    let (controller, _client) = throttle(&env, &pod).await;
    assert_eq!(raised_limit(&env).await, Millicores(250));
    let pod = json!(env.get::<Pod>("web-1").await);
    assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], "125m");
    status_names(&env, "LimitRange").await;
    assert_eq!(controller.metric(r#"headroom_holds_total{reason="LimitRange"}"#).await, 1);
    controller.stop().await;
    assert_eq!(env.events("Raised").await.len(), 1);
    assert_eq!(env.events("ResizeHeld").await.len(), 0);
}

/// Two pods that may be evicted, of which this many must stay. Returns `web-1`.
pub(super) async fn evictable_pod(env: &TestEnv, must_stay: u8) -> Pod {
    let settings = "updateStrategy: {type: Auto, resizeMethod: InPlaceOrRecreate}";
    let pod = env.managed_pod_with(settings).await;
    env.pod("web-2", &env.name, "visitor", Some(&env.get("web").await)).await;
    let spec =
        json!({"minAvailable": must_stay, "selector": {"matchLabels": {"account": "visitor"}}});
    env.create::<PodDisruptionBudget>(json!({"metadata": {"name": "web"}, "spec": spec})).await;
    env.shows::<PodDisruptionBudget>("web", "/status/currentHealthy", 2).await;
    pod
}

/// Plays a kubelet that cannot give `web-1` its raise.
pub(super) async fn refuse_the_raise(env: &TestEnv) {
    raised_limit(env).await;
    let refusal = json!({"type": "PodResizePending", "status": "True", "reason": "Infeasible"});
    let patch = Patch::Strategic(json!({"status": {"conditions": [refusal]}}));
    env.api::<Pod>().patch_status("web-1", &PatchParams::default(), &patch).await.unwrap();
}

async fn is_leaving(env: &TestEnv) -> bool {
    env.get::<Pod>("web-1").await.metadata.deletion_timestamp.is_some()
}

/// For every namespace but one. It has no rules, and so is never called.
async fn register_webhook(env: &TestEnv, left_out: &str) {
    webhook::remove(env).await;
    let others =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [left_out]});
    let configuration = json!({"metadata": {"name": names::WEBHOOK_CONFIGURATION}, "webhooks": [{
        "name": names::POD_HOOK, "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": env.name, "name": "headroom-webhook"}},
        "namespaceSelector": {"matchExpressions": [others]},
    }]});
    env.create_global::<MutatingWebhookConfiguration>(configuration).await;
}

async fn outgrow_the_node(env: &TestEnv, must_stay: u8) -> (Controller, Client) {
    let running = throttle(env, &evictable_pod(env, must_stay).await).await;
    refuse_the_raise(env).await;
    running
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_pod_that_cannot_grow_is_evicted_only_if_its_disruption_budget_allows() {
    let env = TestEnv::new().await;
    register_webhook(&env, "elsewhere").await;
    let running = outgrow_the_node(&env, 2).await;
    held_by(&env, "disruption budget").await;
    assert!(!is_leaving(&env).await);
    drop((running, env));

    let env = TestEnv::new().await;
    let _running = outgrow_the_node(&env, 1).await;
    eventually("the eviction", async || env.events("Evicted").await.pop()).await;
    assert!(is_leaving(&env).await);
    webhook::remove(&env).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn no_pod_is_evicted_where_the_webhook_would_not_see_its_successor() {
    for is_installed in [true, false] {
        let env = TestEnv::new().await;
        register_webhook(&env, &env.name).await;
        if !is_installed {
            webhook::remove(&env).await;
        }
        let _running = outgrow_the_node(&env, 1).await;
        held_by(&env, "successor would start no larger").await;
        assert!(!is_leaving(&env).await);
    }
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_pod_that_a_node_autoscaler_may_not_evict_is_not_evicted() {
    let env = TestEnv::new().await;
    let pod = evictable_pod(&env, 1).await;
    let kept = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    env.patch::<Pod>("web-1", kept).await;
    let _running = throttle(&env, &pod).await;
    refuse_the_raise(&env).await;
    status_names(&env, "DoNotDisrupt").await;
    assert!(!is_leaving(&env).await);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_pod_keeps_its_raise_when_its_policy_and_enrolment_go_and_can_be_restored_later() {
    let (env, pod) = TestEnv::with_pod().await;
    edit_namespace(&env, json!({"labels": {"headroom.dev/enrol": "true"}})).await;
    let (_controller, client) = throttle(&env, &pod).await;
    let raised = raised_limit(&env).await;

    env.delete::<SizingPolicy>("web").await;
    env.shows::<WorkloadSizing>(SIZING, "/spec/policy", "(enrolled)").await;
    edit_namespace(&env, json!({"labels": {"headroom.dev/enrol": null}})).await;
    status_names(&env, "Unmanaged").await;
    assert_eq!(present_limit(&env).await, raised);
    let sizing = env.get::<WorkloadSizing>(SIZING).await;
    let pod = env.get::<Pod>("web-1").await;
    assert!(sizing.finalizers().is_empty() && pod.finalizers().is_empty());

    env.play_kubelet("web-1").await;
    let restoring = "targetRef: {kind: Deployment, name: web}, updateStrategy: {type: Restore}";
    env.create_policy("back", restoring).await;
    eventually("the original size", async || {
        client.send(calm(&uid(&pod), raised));
        present_limit(&env).await == Millicores(200)
    })
    .await;
}
