//! The leader dies, stops or freezes.

use headroom_api::{SizingPolicy, WorkloadSizing};
use headroom_model::Bytes;
use headroom_sizing::profile::Profile;
use headroom_testkit::{
    cluster::{SIZING, WORKLOAD},
    faults::{ApiFault, Step, TestEnv},
    proxy::Link,
    wait::eventually,
};
use http::StatusCode;
use k8s_openapi::api::core::v1::ConfigMap;
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use serde_json::json;

use super::at_each_step;

/// What the dead leader had sent arrives only once its successor is at work.
async fn crash_at(env: &mut TestEnv, step: Step, cause: impl AsyncFnOnce(&TestEnv)) {
    let mut held = env.gate.hold(step);
    cause(env).await;
    held.reached().await;
    let leader = env.leader().await;
    env.controllers[leader].end(SIGKILL).await;
    let successor = env.successor(leader).await;
    env.controllers[successor].reaches("headroom_feed_agents", |agents| agents == 1).await;
    if step != Step::Kubelet {
        env.resized(1).await;
    }
    drop(held);
    env.resized(1).await;
}

async fn a_raise_is_made_once_when_the_leader_is_killed_at(step: Step) {
    let mut env = TestEnv::start().await;
    crash_at(&mut env, step, async |env| env.oom()).await;
    assert_eq!(env.recovers().await, [128, 192]);
}
at_each_step!(a_raise_is_made_once_when_the_leader_is_killed_at);

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_frozen_leader_that_wakes_up_undoes_nothing_and_can_lead_again() {
    let mut env = TestEnv::start().await;
    let mut held = env.gate.hold(Step::Resize);
    env.oom();
    held.reached().await;
    let sleeper = env.leader().await;
    env.controllers[sleeper].signal(SIGSTOP);
    let successor = env.successor(sleeper).await;
    env.resized(1).await;
    env.oom_is_answered().await;

    drop(held);
    env.controllers[sleeper].signal(SIGCONT);
    let refused = async || env.api_proxies[sleeper].pod_writes(StatusCode::CONFLICT) > 0;
    eventually("the late resize to be refused", refused).await;
    env.controllers[sleeper].reaches("headroom_leader", |leads| leads == 0).await;
    env.controllers[successor].end(SIGTERM).await;
    env.successor(successor).await;
    assert_eq!(env.recovers().await, [128, 192, 288]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_leader_that_cannot_store_its_history_guards_until_it_hands_over() {
    let mut env = TestEnv::start().await;
    let leader = env.leader().await;
    env.plan_a_reduction().await;
    env.resized(1).await;
    env.settle().await;
    env.api_proxies[leader].set(ApiFault::RefusingStatuses);
    env.controllers[leader].signal(SIGTERM);
    env.controllers[leader].says("storing history").await;
    env.oom();
    env.resized(2).await;
    env.controllers[leader].says("Reverted").await;
    env.controllers[leader].end(SIGTERM).await;
    env.successor(leader).await;
    super::assert_reverted(&env.recovers().await);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_leader_whose_lease_lapses_while_it_stores_its_history_exits_cleanly() {
    let mut env = TestEnv::start().await;
    let leader = env.leader().await;
    env.plan_a_reduction().await;
    env.resized(1).await;
    env.settle().await;
    env.api_proxies[leader].tcp.set(Link::Cut);
    env.controllers[leader].end(SIGTERM).await;
    env.successor(leader).await;
    env.oom_is_answered().await;
    super::assert_reverted(&env.recovers().await);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_successor_whose_watches_lag_keeps_its_predecessors_last_writes() {
    let mut env = TestEnv::start().await;
    let leader = env.leader().await;
    env.api_proxies[1 - leader].set(ApiFault::Lagging);
    env.oom_is_answered().await;
    env.stores("the raise", |record| record.history.entries().len() == 1).await;
    env.controllers[leader].end(SIGTERM).await;
    let successor = env.successor(leader).await;
    env.settle().await;

    env.api_proxies[successor].set(ApiFault::None);
    env.controllers[successor].says("caught up").await;
    env.oom_is_answered().await;
    env.stores("both raises", |record| record.history.entries().len() == 2).await;
    assert_eq!(env.recovers().await, [128, 192, 288]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_successor_that_has_yet_to_hear_of_a_pause_shrinks_nothing() {
    let mut env = TestEnv::start().await;
    let leader = env.leader().await;
    env.agent.end(SIGTERM).await;
    env.plan_a_reduction().await;
    env.controllers[1 - leader].end(SIGTERM).await;
    env.restart_controller(1 - leader).await;
    env.api_proxies[1 - leader].set(ApiFault::Lagging);
    env.namespace.create::<ConfigMap>(json!({"metadata": {"name": "headroom-pause"}})).await;
    env.controllers[leader].end(SIGTERM).await;
    let successor = env.successor(leader).await;
    env.restart_agent().await;

    env.controllers[successor]
        .reaches("headroom_feed_summaries", |summaries| summaries >= 12)
        .await;
    env.api_proxies[successor].set(ApiFault::None);
    env.controllers[successor].says("caught up").await;
    assert_eq!(env.history().sizes.len(), 1);
    env.namespace.delete::<ConfigMap>("headroom-pause").await;
    env.resized(1).await;
    env.oom_is_answered().await;
    super::assert_reverted(&env.recovers().await);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_reduction_is_still_reverted_after_an_invalid_edit_and_a_restart() {
    let mut env = TestEnv::start().await;
    let leader = env.leader().await;
    env.plan_a_reduction().await;
    env.resized(1).await;
    env.stores("the trial", |record| record.trial.is_some()).await;
    // Only the controller can see that so many points do not fit the window.
    let source = json!({"historyWindow": null, "minimumDataPoints": 1_000_000});
    env.namespace.edit_policy(json!({"metricsSource": source})).await;
    env.controllers[1 - leader].end(SIGTERM).await;
    env.restart_controller(1 - leader).await;
    env.controllers[leader].end(SIGTERM).await;
    let successor = env.successor(leader).await;

    env.oom_is_answered().await;
    env.controllers[successor].says("Reverted").await;
    env.stores("the revert", |record| record.reverted.is_some()).await;
    env.namespace.delete::<SizingPolicy>(WORKLOAD).await;
    super::assert_reverted(&env.history().memory_limits());
}

mod slow {
    use super::*;

    async fn a_reduction_is_still_reverted_when_the_leader_is_killed_at(step: Step) {
        let mut env = TestEnv::start().await;
        // A successor that looks before the agent is back drops a change that no pod has yet.
        env.namespace.edit_policy(json!({"updateStrategy": {"cooldown": "10s"}})).await;
        crash_at(&mut env, step, TestEnv::plan_a_reduction).await;
        env.namespace.edit_policy(json!({"updateStrategy": {"cooldown": "1h"}})).await;
        env.oom_is_answered().await;
        crate::under_fault::assert_reverted(&env.recovers().await);
    }
    at_each_step!(a_reduction_is_still_reverted_when_the_leader_is_killed_at);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_memory_peak_is_stored_at_once_and_outlives_a_crash() {
    let mut env = TestEnv::start().await;
    env.namespace.edit_policy(json!({"metricsSource": {"queryStep": "1s"}})).await;
    let namespace = env.namespace.clone();
    let sizing = async || namespace.find::<WorkloadSizing>(SIZING).await;
    let peak = async || sizing().await?.status?.recommendations.pop()?.memory_use?.unreclaimable;
    eventually("its first usage", peak).await;

    let spike = Bytes::mib(80);
    env.use_memory(spike.0 >> 20);
    eventually("the peak's checkpoint", async || {
        let (_, checkpoint) = sizing().await?.stored().checkpoints.pop_first()?;
        let highs = Profile::restore(&checkpoint).unwrap().unreclaimable_timeline();
        highs.iter().any(|high| high.amount >= spike).then_some(())
    })
    .await;
    env.use_memory(10);
    let leader = env.leader().await;
    env.controllers[leader].end(SIGKILL).await;
    env.successor(leader).await;
    env.oom_is_answered().await;
    let is_raised = async || sizing().await?.status?.recommendations.pop()?.raised_for.pop();
    eventually("the successor's status", is_raised).await;
    assert!(peak().await >= Some(spike));
    assert_eq!(env.recovers().await, [128, 192]);
}
