//! The feed is cut, half-open or slow.

use std::time::Duration;

use headroom_testkit::{faults::TestEnv, proxy::Link};
use tokio::time::sleep;

async fn silence(link: Link, more: Duration) {
    let env = TestEnv::start().await;
    env.feed.set(link);
    env.oom_that_the_agent_sees().await;
    env.controllers[env.leader().await].reaches("headroom_unguarded_pods", |pods| pods == 1).await;
    sleep(more).await;
    env.feed.set(Link::Open);
    env.resized(1).await;
    assert_eq!(env.recovers().await, [128, 192]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn both_ends_notice_a_half_open_feed_and_the_kill_that_it_swallowed_is_answered() {
    silence(Link::HalfOpen, Duration::ZERO).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn kills_are_answered_over_a_feed_that_is_read_slowly() {
    let env = TestEnv::start().await;
    env.feed.set(Link::Trickling);
    env.plan_a_reduction().await;
    env.resized(1).await;
    env.oom_is_answered().await;
    super::assert_reverted(&env.recovers().await);
}

mod slow {
    use super::*;

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_kill_is_answered_after_the_feed_was_cut_for_three_minutes() {
        silence(Link::Cut, Duration::from_mins(3)).await;
    }
}
