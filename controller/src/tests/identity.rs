//! Who may report, and on what, by real tokens.

use headroom_proto::FromController;

use tonic::Code;

use super::{
    client::throttled,
    env::{TestEnv, uid},
};
use crate::names::{AGENT_ACCOUNT, FEED_AUDIENCE};

#[tokio::test]
#[ignore = "needs an API server"]
async fn only_the_agents_own_pod_bound_token_for_the_feed_is_accepted() {
    let env = TestEnv::new().await;
    let controller = env.leader("a").await;
    env.pod("agent", &env.name, AGENT_ACCOUNT, None).await;
    env.pod("visitor", &env.name, "visitor", None).await;
    let right = env.token(AGENT_ACCOUNT, FEED_AUDIENCE, Some("agent")).await;
    controller.feed.open(&right, 1).await.unwrap();

    let for_vault = env.token(AGENT_ACCOUNT, "vault", Some("agent")).await;
    let visitors = env.token("visitor", FEED_AUDIENCE, Some("visitor")).await;
    let unbound = env.token(AGENT_ACCOUNT, FEED_AUDIENCE, None).await;
    let wrong = [
        ("not-a-token".to_owned(), Code::Unauthenticated, "not valid"),
        (for_vault, Code::Unauthenticated, "audience"),
        (visitors, Code::PermissionDenied, "visitor"),
        (unbound, Code::PermissionDenied, "no node"),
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
    let env = TestEnv::new().await;
    let pod = uid(&env.managed_pod().await);
    env.pod("agent", "elsewhere", AGENT_ACCOUNT, None).await;
    let token = env.token(AGENT_ACCOUNT, FEED_AUDIENCE, Some("agent")).await;
    let controller = env.leader("a").await;

    let mut client = controller.feed.open(&token, 1).await.unwrap();
    client.send(throttled(1, &pod));
    let answer = client.answer().await.unwrap();
    assert!(
        matches!(&answer, FromController::Refusal(refusal) if refusal.pod == pod),
        "{answer:?}"
    );
    assert_eq!(client.answer().await.unwrap(), FromController::Ack(1));
}
