//! Two replicas and one Lease.

use std::time::Duration;

use headroom_api::WorkloadSizing;
use headroom_model::{Bytes, MemoryUsage, Report, Summary, Usage};
use headroom_proto::FromAgent;
use k8s_openapi::api::{coordination::v1::Lease, discovery::v1::EndpointSlice};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tonic::Code;

use super::{eventually, stage::Stage};
use crate::names;

async fn holder(stage: &Stage) -> Option<String> {
    stage.api::<Lease>().get(names::CONTROLLER).await.unwrap().spec?.holder_identity
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn replicas_that_start_together_share_one_ca_and_one_takes_over_when_the_other_crashes() {
    let stage = Stage::new().await;
    let token = stage.agent_token().await;
    let (a, b) = tokio::join!(stage.controller("a"), stage.controller("b"));
    assert_eq!(a.feed.bundle, b.feed.bundle);
    let a_leads = eventually("a leader", async || {
        let (a, b) = (a.leads().await, b.leads().await);
        (a != b).then_some(a)
    });
    let (leader, standby) = if a_leads.await { (a, b) } else { (b, a) };
    assert_eq!(standby.feed.open(&token, 1).await.unwrap_err().code(), Code::Unavailable);

    drop(leader);
    let successor = standby.leading().await;
    let port = successor.feed.address.port();
    let points_here = |slice: serde_json::Value| (slice["ports"][0]["port"] == port).then_some(());
    stage.awaits::<EndpointSlice, _>(names::FEED, points_here).await;
    successor.feed.open(&token, 1).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_leader_whose_lease_was_taken_stands_by_and_leads_again_later() {
    let stage = Stage::new().await;
    let token = stage.agent_token().await;
    let controller = stage.controller("a").await.leading().await;
    let mut client = controller.feed.open(&token, 1).await.unwrap();
    let hand_to = async |holder: Option<&str>| {
        let patch = json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": 3600}});
        let leases = stage.api::<Lease>();
        leases
            .patch(names::CONTROLLER, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .unwrap();
    };
    hand_to(Some("b")).await;
    assert_eq!(client.answer().await.unwrap_err().code(), Code::Unavailable);
    assert!(!controller.leads().await);
    hand_to(None).await;
    controller.leading().await.feed.open(&token, 1).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_leader_that_is_stopped_stores_its_history_and_releases_the_lease() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod().await.uid().unwrap().into();
    let token = stage.agent_token().await;
    let controller = stage.controller("a").await.leading().await;
    let client = controller.feed.open(&token, 1).await.unwrap();
    let memory = Some(MemoryUsage::unreclaimable(Bytes::mib(40)));
    let usage = Usage { span: Duration::from_mins(1), cpu: None, memory };
    let summary = Summary { pod, container: "c1".into(), age: Duration::ZERO, usage };
    client.send(FromAgent::Report(Report::Summary(summary)));
    let counted = async || (controller.metric("headroom_feed_summaries").await == 1).then_some(());
    eventually("the summary", counted).await;

    assert_eq!(holder(&stage).await.as_deref(), Some("a"));
    controller.stop().await;
    assert_eq!(holder(&stage).await, None);
    let sizing = stage.api::<WorkloadSizing>().get("deployment-web").await.unwrap();
    assert_eq!(sizing.stored().checkpoints.len(), 1);
}
