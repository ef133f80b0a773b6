//! The feed is cut, half-open or slow.

use std::time::Duration;

use tokio::time::sleep;

use crate::rig::{Line, Rig};

async fn silence(line: Line, more: Duration) {
    let rig = Rig::start().await;
    rig.feed.set(line);
    rig.oom_that_the_agent_sees().await;
    rig.controllers[rig.leader().await].reaches("unguarded_pods", |pods| pods == 1).await;
    sleep(more).await;
    rig.feed.set(Line::Open);
    rig.resized(1).await;
    assert_eq!(rig.recovers().await, [128, 192]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn both_ends_notice_a_half_open_feed_and_the_kill_that_it_swallowed_is_answered() {
    silence(Line::HalfOpen, Duration::ZERO).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn kills_are_answered_over_a_feed_that_is_read_slowly() {
    let rig = Rig::start().await;
    rig.feed.set(Line::Trickling);
    rig.plan_a_reduction().await;
    rig.resized(1).await;
    rig.probe().await;
    super::assert_reverted(&rig.recovers().await);
}

mod slow {
    use super::*;

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_kill_is_answered_after_the_feed_was_cut_for_three_minutes() {
        silence(Line::Cut, Duration::from_mins(3)).await;
    }
}
