//! The agent dies.

use headroom_testkit::{
    faults::{Step, TestEnv},
    proxy::Link,
};
use nix::sys::signal::Signal::SIGKILL;

const MISSED: &str = "headroom_missed_oom_kills";

async fn crash_at(env: &mut TestEnv, step: Step, cause: impl AsyncFnOnce(&TestEnv)) {
    let (mut held, times) = (env.gate.hold(step), env.history().memory_limits().len());
    cause(env).await;
    held.reached().await;
    env.agent.end(SIGKILL).await;
    drop(held);
    env.resized(times).await;
    env.restart_agent().await;
    env.settle().await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_raise_is_made_once_when_the_agent_is_killed_at_any_step() {
    let mut env = TestEnv::start().await;
    for step in [Step::Record, Step::Resize, Step::Answer, Step::Kubelet] {
        crash_at(&mut env, step, async |env| env.oom()).await;
    }
    assert_eq!(env.controllers[env.leader().await].metric(MISSED).await, 0);
    assert_eq!(env.recovers().await, [128, 192, 288, 432, 648]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn kills_that_die_with_the_agent_or_happen_while_it_is_down_are_counted() {
    let mut env = TestEnv::start().await;
    env.oom_is_answered().await;
    env.settle().await;
    env.feed.set(Link::Cut);
    env.oom_that_the_agent_sees().await;
    env.agent.end(SIGKILL).await;
    env.oom();
    env.feed.set(Link::Open);
    env.restart_agent().await;

    let leader = &env.controllers[env.leader().await];
    leader.reaches(MISSED, |missed| missed > 0).await;
    assert_eq!(leader.metric(MISSED).await, 2);
    assert_eq!(leader.says("no agent reported").await["pod_uid"], env.history().uid);
    assert_eq!(env.recovers().await, [128, 192]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_kill_while_the_agent_is_down_is_answered_once_from_the_pods_status() {
    let mut env = TestEnv::start().await;
    env.agent.end(SIGKILL).await;
    env.fatal_oom().await;
    env.restart_agent().await;
    env.resized(1).await;
    assert_eq!(env.recovers().await, [128, 192]);
}

mod slow {
    use super::*;
    use crate::under_fault::{assert_reverted, at_each_step};

    async fn a_reduction_is_still_reverted_when_the_agent_is_killed_at(step: Step) {
        let mut env = TestEnv::start().await;
        crash_at(&mut env, step, TestEnv::plan_a_reduction).await;
        env.oom_is_answered().await;
        assert_reverted(&env.recovers().await);
    }
    at_each_step!(a_reduction_is_still_reverted_when_the_agent_is_killed_at);
}
