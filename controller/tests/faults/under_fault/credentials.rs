//! Tokens and CAs change, while usage is reported each second and the pod keeps being killed.

mod slow {
    use std::time::Duration;

    use k8s_openapi::api::core::v1::{Pod, Secret};
    use serde_json::json;
    use tokio::time::sleep;

    use crate::rig::{Line, Rig, site::AGENT};

    async fn busy_rig() -> Rig {
        let rig = Rig::start().await;
        // More points than the test lasts, so that no planned change comes of them.
        let source = json!({"historyWindow": "2h", "queryStep": "1s", "minimumDataPoints": 5000});
        rig.site.edit_policy(json!({"metricsSource": source})).await;
        rig
    }

    /// Leaves a kill with the agent, which must connect again to tell of it.
    async fn kill_between_streams(rig: &Rig, pause: Duration) {
        rig.settle().await;
        rig.feed.set(Line::Cut);
        rig.oom_that_the_agent_sees().await;
        sleep(pause).await;
        rig.feed.set(Line::Open);
    }

    async fn each_was_answered_once(rig: Rig, kills: usize) {
        rig.resized(kills).await;
        let raised = std::iter::successors(Some(128_u64), |limit| Some((limit * 3).div_ceil(2)));
        assert_eq!(rig.recovers().await, raised.take(kills + 1).collect::<Vec<_>>());
    }

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_stream_ends_with_its_token_and_the_next_begins_with_the_new_one() {
        let rig = busy_rig().await;
        for _ in 0..9 {
            sleep(Duration::from_mins(1)).await;
            rig.probe().await;
        }
        rig.mount_credentials().await;
        rig.agent.says("the token's time is up").await;
        rig.probe().await;
        each_was_answered_once(rig, 10).await;
    }

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_kill_waits_out_a_token_that_is_no_longer_valid() {
        let rig = busy_rig().await;
        rig.site.delete::<Pod>(AGENT).await;
        rig.probe().await;
        // The API server remembers a review for ten seconds.
        kill_between_streams(&rig, Duration::from_secs(12)).await;
        rig.agent.says("the token is not valid").await;
        rig.site.create_agent_pod().await;
        rig.mount_credentials().await;
        each_was_answered_once(rig, 2).await;
    }

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_new_ca_leaves_the_open_stream_alone_and_a_kill_waits_for_the_new_bundle() {
        let rig = busy_rig().await;
        rig.site.delete::<Secret>("headroom-ca").await;
        // Each replica looks at the Secret once a minute.
        for _ in 0..5 {
            sleep(Duration::from_secs(15)).await;
            rig.probe().await;
        }
        kill_between_streams(&rig, Duration::ZERO).await;
        rig.agent.says("invalid peer certificate").await;
        rig.mount_credentials().await;
        each_was_answered_once(rig, 6).await;
    }
}
