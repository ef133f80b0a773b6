//! A pod or a workload is deleted and made again under the same name.

use headroom_testkit::{
    cluster::WORKLOAD,
    faults::{Gone, POD, Step, TestEnv},
    proxy::Link,
    wait::eventually,
};
use http::StatusCode;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use nix::sys::signal::Signal::SIGTERM;

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_reduction_that_was_meant_for_one_pod_never_reaches_its_namesake() {
    let env = TestEnv::start().await;
    let mut held = env.gate.hold(Step::Resize);
    env.plan_a_reduction().await;
    held.reached().await;
    // So that the namesake is given no reduction of its own.
    env.namespace.edit_policy(serde_json::json!({"memory": {"allowDecrease": false}})).await;
    env.namespace.delete::<Pod>(POD).await;
    env.create_pod().await;
    drop(held);
    let refused = || env.api_proxies.iter().any(|proxy| proxy.pod_writes(StatusCode::CONFLICT) > 0);
    eventually("the late resize to be refused", async || refused()).await;
    assert_eq!(env.recovers().await, [128]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_pod_that_is_made_again_while_nobody_leads_gets_its_workloads_raise() {
    let mut env = TestEnv::start().await;
    env.oom_is_answered().await;
    env.stores("the raise", |record| !record.raises.is_empty()).await;
    for controller in &mut env.controllers {
        controller.end(SIGTERM).await;
    }
    env.namespace.delete::<Pod>(POD).await;
    env.create_pod().await;
    env.restart_controller(0).await;
    env.resized(1).await;
    assert_eq!(env.recovers().await, [128, 192]);
}

/// No watch sees the deletions: only a new list shows that the objects are others.
async fn replace_the_workload_unseen(gone: Gone) {
    let env = TestEnv::start().await;
    env.oom_is_answered().await;
    env.stores("the raise", |record| !record.raises.is_empty()).await;
    for proxy in &env.api_proxies {
        proxy.tcp.set(Link::Cut);
        proxy.forget_versions(gone);
    }
    env.namespace.delete::<Pod>(POD).await;
    env.namespace.delete::<Deployment>(WORKLOAD).await;
    env.namespace.create_deployment().await;
    env.create_pod().await;
    env.api_proxies.iter().for_each(|proxy| proxy.tcp.set(Link::Open));
    env.resized(1).await;
    assert_eq!(env.recovers().await, [128, 192], "the new pod inherits the raise, once");
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_workload_that_is_made_again_behind_a_410_event_keeps_its_raise() {
    replace_the_workload_unseen(Gone::AsEvent).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_workload_that_is_made_again_behind_a_410_status_keeps_its_raise() {
    replace_the_workload_unseen(Gone::AsStatus).await;
}
