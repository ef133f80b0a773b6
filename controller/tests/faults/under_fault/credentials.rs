//! Tokens and CAs change, while usage is reported each second and the pod keeps being killed.

mod slow {
    use std::time::Duration;

    use headroom_testkit::{
        faults::{AGENT_POD, TestEnv},
        proxy::Link,
    };
    use k8s_openapi::api::core::v1::{Pod, Secret};
    use serde_json::json;
    use tokio::time::sleep;

    async fn busy_env() -> TestEnv {
        let env = TestEnv::start().await;
        // More points than the test lasts, so that no planned change comes of them.
        let source = json!({"historyWindow": "2h", "queryStep": "1s", "minimumDataPoints": 5000});
        env.namespace.edit_policy(json!({"metricsSource": source})).await;
        env
    }

    /// Leaves a kill with the agent, which must connect again to tell of it.
    async fn kill_between_streams(env: &TestEnv, pause: Duration) {
        env.settle().await;
        env.feed.set(Link::Cut);
        env.oom_that_the_agent_sees().await;
        sleep(pause).await;
        env.feed.set(Link::Open);
    }

    async fn each_was_answered_once(env: TestEnv, kills: usize) {
        env.resized(kills).await;
        let raised = std::iter::successors(Some(128_u64), |limit| Some((limit * 3).div_ceil(2)));
        assert_eq!(env.recovers().await, raised.take(kills + 1).collect::<Vec<_>>());
    }

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_stream_ends_with_its_token_and_the_next_begins_with_the_new_one() {
        let env = busy_env().await;
        for _ in 0..9 {
            sleep(Duration::from_mins(1)).await;
            env.oom_is_answered().await;
        }
        env.mount_credentials().await;
        env.agent.says("the token's time is up").await;
        env.oom_is_answered().await;
        each_was_answered_once(env, 10).await;
    }

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_kill_waits_out_a_token_that_is_no_longer_valid() {
        let env = busy_env().await;
        env.namespace.delete::<Pod>(AGENT_POD).await;
        env.oom_is_answered().await;
        // The API server remembers a review for ten seconds.
        kill_between_streams(&env, Duration::from_secs(12)).await;
        env.agent.says("the token is not valid").await;
        env.create_agent_pod().await;
        env.mount_credentials().await;
        each_was_answered_once(env, 2).await;
    }

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_new_ca_leaves_the_open_stream_alone_and_a_kill_waits_for_the_new_bundle() {
        let env = busy_env().await;
        env.namespace.delete::<Secret>("headroom-ca").await;
        // Each replica looks at the Secret once a minute.
        for _ in 0..5 {
            sleep(Duration::from_secs(15)).await;
            env.oom_is_answered().await;
        }
        kill_between_streams(&env, Duration::ZERO).await;
        env.agent.says("invalid peer certificate").await;
        env.mount_credentials().await;
        each_was_answered_once(env, 6).await;
    }
}
