//! The standby hears the agent too, and takes over with all that it has heard.

use headroom_testkit::{faults::TestEnv, proxy::Link};
use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_standby_answers_a_kill_from_before_it_led_with_no_help_from_the_service() {
    let mut env = TestEnv::start().await;
    env.oom_is_answered().await;
    env.until_recorded().await;
    let leader = env.leader().await;
    env.controllers[leader].end(SIGKILL).await;
    env.feed.set(Link::Cut);
    env.oom_that_the_agent_sees().await;
    env.resized(2).await;
    assert_eq!(env.recovers().await, [128, 192, 288]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn an_agent_with_no_stream_to_the_standby_finds_it_through_the_service() {
    let mut env = TestEnv::start().await;
    env.hide_the_standby().await;
    let leader = env.leader().await;
    env.controllers[leader].end(SIGTERM).await;
    env.oom();
    env.resized(1).await;
    assert_eq!(env.recovers().await, [128, 192]);
}
