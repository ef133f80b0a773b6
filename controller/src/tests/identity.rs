//! Who may report, and on what, by real tokens.

use headroom_proto::FromController;
use kube::ResourceExt;
use tonic::Code;

use super::{client::throttled, stage::Stage};
use crate::names::{AGENT_ACCOUNT, FEED_AUDIENCE};

#[tokio::test]
#[ignore = "needs an API server"]
async fn only_the_agents_own_pod_bound_token_for_the_feed_is_accepted() {
    let stage = Stage::new().await;
    let controller = stage.controller("a").await.leading().await;
    let agent = stage.pod("agent", &stage.name, AGENT_ACCOUNT, "").await;
    let visitor = stage.pod("visitor", &stage.name, "visitor", "").await;
    let right = stage.token(AGENT_ACCOUNT, FEED_AUDIENCE, Some(&agent)).await;
    controller.feed.open(&right, 1).await.unwrap();

    let wrong = [
        ("not-a-token".to_owned(), Code::Unauthenticated, "not valid"),
        (
            stage.token(AGENT_ACCOUNT, "vault", Some(&agent)).await,
            Code::Unauthenticated,
            "audience",
        ),
        (
            stage.token("visitor", FEED_AUDIENCE, Some(&visitor)).await,
            Code::PermissionDenied,
            "visitor",
        ),
        (stage.token(AGENT_ACCOUNT, FEED_AUDIENCE, None).await, Code::PermissionDenied, "no node"),
    ];
    for (token, code, words) in wrong {
        let refusal = controller.feed.open(&token, 1).await.unwrap_err();
        assert_eq!(refusal.code(), code, "{refusal}");
        assert!(refusal.message().contains(words), "{refusal}");
    }
    assert_eq!(controller.metric("headroom_feed_refusals_total").await, 4);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_report_on_another_nodes_pod_is_refused() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod().await.uid().unwrap().into();
    let agent = stage.pod("agent", "elsewhere", AGENT_ACCOUNT, "").await;
    let token = stage.token(AGENT_ACCOUNT, FEED_AUDIENCE, Some(&agent)).await;
    let controller = stage.controller("a").await.leading().await;

    let mut client = controller.feed.open(&token, 1).await.unwrap();
    client.send(throttled(1, &pod));
    let answer = client.answer().await.unwrap();
    assert!(
        matches!(&answer, FromController::Refusal(refusal) if refusal.pod == pod),
        "{answer:?}"
    );
    assert_eq!(client.answer().await.unwrap(), FromController::Ack(1));
}
