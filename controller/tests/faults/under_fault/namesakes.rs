//! A pod or a workload is deleted and made again under the same name.

use http::StatusCode;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use nix::sys::signal::Signal::SIGTERM;

use crate::rig::{
    Gone, Line, Rig, Step, eventually,
    site::{POD, WORKLOAD},
};

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_reduction_that_was_meant_for_one_pod_never_reaches_its_namesake() {
    let rig = Rig::start().await;
    let mut held = rig.gate.hold(Step::Resize);
    rig.plan_a_reduction().await;
    held.reached().await;
    // So that the namesake is given no reduction of its own.
    rig.site.edit_policy(serde_json::json!({"memory": {"allowDecrease": false}})).await;
    rig.site.delete::<Pod>(POD).await;
    rig.create_pod().await;
    drop(held);
    let refused = || rig.gateways.iter().any(|it| it.pod_writes(StatusCode::CONFLICT) > 0);
    eventually("the late resize to be refused", async || refused().then_some(())).await;
    assert_eq!(rig.recovers().await, [128]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_pod_that_is_made_again_while_nobody_leads_gets_its_workloads_raise() {
    let mut rig = Rig::start().await;
    rig.probe().await;
    rig.site.stores("the raise", |record| !record.raises.is_empty()).await;
    for controller in &mut rig.controllers {
        controller.end(SIGTERM).await;
    }
    rig.site.delete::<Pod>(POD).await;
    rig.create_pod().await;
    rig.restart_controller(0).await;
    rig.resized(1).await;
    assert_eq!(rig.recovers().await, [128, 192]);
}

/// No watch sees the deletions: only a new list shows that the objects are others.
async fn replace_the_workload_unseen(gone: Gone) {
    let rig = Rig::start().await;
    rig.probe().await;
    rig.site.stores("the raise", |record| !record.raises.is_empty()).await;
    for gateway in &rig.gateways {
        gateway.wire.set(Line::Cut);
        gateway.forget_versions(gone);
    }
    rig.site.delete::<Pod>(POD).await;
    rig.site.delete::<Deployment>(WORKLOAD).await;
    rig.site.create_workload().await;
    rig.create_pod().await;
    rig.gateways.iter().for_each(|gateway| gateway.wire.set(Line::Open));
    rig.resized(1).await;
    assert_eq!(rig.recovers().await, [128, 192], "the new pod inherits the raise, once");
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
