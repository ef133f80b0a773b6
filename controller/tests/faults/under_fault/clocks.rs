//! A wall clock jumps.

use headroom_testkit::{faults::TestEnv, proxy::Link};
use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::Signal::SIGTERM;
use serde_json::Value;

/// Shows that the jump took place.
fn assert_off_by(days: i64, log_line: &Value) {
    let then: Timestamp = log_line["timestamp"].as_str().unwrap().parse().unwrap();
    let error = then.duration_since(Timestamp::now()) - SignedDuration::from_hours(24 * days);
    assert!(error.abs() < SignedDuration::from_hours(1), "{log_line}");
}

/// The jump is under a running leader. Its successor starts with the wrong time, and must still
/// serve a certificate and accept a token, and neither end the observation nor the cooldown.
async fn controllers_jump(days: i64) {
    let mut env = TestEnv::with_false_clocks().await;
    let (leader, bundle) = (env.leader().await, env.namespace.bundle().await);
    env.plan_a_reduction().await;
    env.resized(1).await;
    env.shift_clocks(&format!("{days:+}d"), "+0");
    env.controllers[1 - leader].end(SIGTERM).await;
    env.restart_controller(1 - leader).await;
    env.controllers[leader].end(SIGTERM).await;
    assert_off_by(days, &env.controllers[leader].says("released the lease").await);

    let successor = &env.controllers[env.successor(leader).await];
    successor.reaches("headroom_feed_summaries", |summaries| summaries >= 6).await;
    env.oom_is_answered().await;
    assert_off_by(days, &successor.says("Reverted").await);
    assert_eq!(env.namespace.bundle().await, bundle);
    super::assert_reverted(&env.recovers().await);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn controllers_whose_clocks_jump_ahead_keep_the_ca_and_the_watch_on_a_reduction() {
    controllers_jump(400).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn controllers_whose_clocks_jump_back_keep_the_ca_and_the_watch_on_a_reduction() {
    controllers_jump(-400).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn an_agent_whose_clock_jumps_reports_on_and_can_connect_again() {
    let env = TestEnv::with_false_clocks().await;
    for (days, times) in [(-3, 2), (3, 4)] {
        env.shift_clocks("+0", &format!("{days:+}d"));
        env.oom_is_answered().await;
        env.settle().await;
        env.feed.set(Link::Cut);
        env.oom_that_the_agent_sees().await;
        env.feed.set(Link::Open);
        env.resized(times).await;
        assert_off_by(days, &env.agent.says("the feed is connected").await);
    }
    assert_eq!(env.recovers().await, [128, 192, 288, 432, 648]);
}
