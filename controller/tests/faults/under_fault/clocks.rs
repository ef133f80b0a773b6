//! A wall clock jumps.

use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::Signal::SIGTERM;
use serde_json::Value;

use crate::rig::{Line, Rig};

/// Shows that the jump took place.
fn assert_off_by(days: i64, log_line: &Value) {
    let then: Timestamp = log_line["timestamp"].as_str().unwrap().parse().unwrap();
    let error = then.duration_since(Timestamp::now()) - SignedDuration::from_hours(24 * days);
    assert!(error.abs() < SignedDuration::from_hours(1), "{log_line}");
}

/// The jump is under a running leader. Its successor starts with the wrong time, and must still
/// serve a certificate and accept a token, and neither end the observation nor the cooldown.
async fn controllers_jump(days: i64) {
    let mut rig = Rig::with_false_clocks().await;
    let (leader, bundle) = (rig.leader().await, rig.site.bundle().await);
    rig.plan_a_reduction().await;
    rig.resized(1).await;
    rig.shift_clocks(&format!("{days:+}d"), "+0");
    rig.controllers[1 - leader].end(SIGTERM).await;
    rig.restart_controller(1 - leader).await;
    rig.controllers[leader].end(SIGTERM).await;
    assert_off_by(days, &rig.controllers[leader].says("released the lease").await);

    let successor = &rig.controllers[rig.successor(leader).await];
    successor.reaches("feed_summaries", |summaries| summaries >= 6).await;
    rig.probe().await;
    assert_off_by(days, &successor.says("Reverted").await);
    assert_eq!(rig.site.bundle().await, bundle);
    super::assert_reverted(&rig.recovers().await);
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
    let rig = Rig::with_false_clocks().await;
    for (days, times) in [(-3, 2), (3, 4)] {
        rig.shift_clocks("+0", &format!("{days:+}d"));
        rig.probe().await;
        rig.settle().await;
        rig.feed.set(Line::Cut);
        rig.oom_that_the_agent_sees().await;
        rig.feed.set(Line::Open);
        rig.resized(times).await;
        assert_off_by(days, &rig.agent.says("the feed is connected").await);
    }
    assert_eq!(rig.recovers().await, [128, 192, 288, 432, 648]);
}
