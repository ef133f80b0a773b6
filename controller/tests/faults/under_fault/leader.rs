//! The leader dies, stops or freezes.

use headroom_api::{SizingPolicy, WorkloadSizing};
use headroom_model::Bytes;
use headroom_sizing::profile::Profile;
use http::StatusCode;
use k8s_openapi::api::core::v1::ConfigMap;
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use serde_json::json;

use super::at_each_step;
use crate::rig::{Line, Rig, Step, Weather, eventually, site::WORKLOAD};

/// What the dead leader had sent arrives only once its successor is at work.
async fn crash_at(rig: &mut Rig, step: Step, cause: impl AsyncFnOnce(&Rig)) {
    let mut held = rig.gate.hold(step);
    cause(rig).await;
    held.reached().await;
    let leader = rig.leader().await;
    rig.controllers[leader].end(SIGKILL).await;
    let successor = rig.successor(leader).await;
    rig.controllers[successor].reaches("feed_agents", |agents| agents == 1).await;
    if step != Step::Kubelet {
        rig.resized(1).await;
    }
    drop(held);
    rig.resized(1).await;
}

async fn a_raise_is_made_once_when_the_leader_is_killed_at(step: Step) {
    let mut rig = Rig::start().await;
    crash_at(&mut rig, step, async |rig| rig.oom()).await;
    assert_eq!(rig.recovers().await, [128, 192]);
}
at_each_step!(a_raise_is_made_once_when_the_leader_is_killed_at);

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_frozen_leader_that_wakes_up_undoes_nothing_and_can_lead_again() {
    let mut rig = Rig::start().await;
    let mut held = rig.gate.hold(Step::Resize);
    rig.oom();
    held.reached().await;
    let sleeper = rig.leader().await;
    rig.controllers[sleeper].signal(SIGSTOP);
    let successor = rig.successor(sleeper).await;
    rig.resized(1).await;
    rig.probe().await;

    drop(held);
    rig.controllers[sleeper].signal(SIGCONT);
    let refused =
        async || (rig.gateways[sleeper].pod_writes(StatusCode::CONFLICT) > 0).then_some(());
    eventually("the late resize to be refused", refused).await;
    rig.controllers[sleeper].reaches("leader", |leads| leads == 0).await;
    rig.controllers[successor].end(SIGTERM).await;
    rig.successor(successor).await;
    assert_eq!(rig.recovers().await, [128, 192, 288]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_leader_that_cannot_store_its_history_guards_until_it_hands_over() {
    let mut rig = Rig::start().await;
    let leader = rig.leader().await;
    rig.plan_a_reduction().await;
    rig.resized(1).await;
    rig.settle().await;
    rig.gateways[leader].set(Weather::RefusingStatuses);
    rig.controllers[leader].signal(SIGTERM);
    rig.controllers[leader].says("storing history").await;
    rig.oom();
    rig.resized(2).await;
    rig.controllers[leader].says("Reverted").await;
    rig.controllers[leader].end(SIGTERM).await;
    rig.successor(leader).await;
    super::assert_reverted(&rig.recovers().await);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_leader_whose_lease_lapses_while_it_stores_its_history_exits_cleanly() {
    let mut rig = Rig::start().await;
    let leader = rig.leader().await;
    rig.plan_a_reduction().await;
    rig.resized(1).await;
    rig.settle().await;
    rig.gateways[leader].wire.set(Line::Cut);
    rig.controllers[leader].end(SIGTERM).await;
    rig.successor(leader).await;
    rig.probe().await;
    super::assert_reverted(&rig.recovers().await);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_successor_whose_watches_lag_keeps_its_predecessors_last_writes() {
    let mut rig = Rig::start().await;
    let leader = rig.leader().await;
    rig.gateways[1 - leader].set(Weather::Lagging);
    rig.probe().await;
    rig.site.stores("the raise", |record| record.history.len() == 1).await;
    rig.controllers[leader].end(SIGTERM).await;
    let successor = rig.successor(leader).await;
    rig.settle().await;

    rig.gateways[successor].set(Weather::Clear);
    rig.controllers[successor].says("caught up").await;
    rig.probe().await;
    rig.site.stores("both raises", |record| record.history.len() == 2).await;
    assert_eq!(rig.recovers().await, [128, 192, 288]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_successor_that_has_yet_to_hear_of_a_pause_shrinks_nothing() {
    let mut rig = Rig::start().await;
    let leader = rig.leader().await;
    rig.agent.end(SIGTERM).await;
    rig.plan_a_reduction().await;
    rig.controllers[1 - leader].end(SIGTERM).await;
    rig.restart_controller(1 - leader).await;
    rig.gateways[1 - leader].set(Weather::Lagging);
    rig.site.create::<ConfigMap>(json!({"metadata": {"name": "headroom-pause"}})).await;
    rig.controllers[leader].end(SIGTERM).await;
    let successor = rig.successor(leader).await;
    rig.restart_agent().await;

    rig.controllers[successor].reaches("feed_summaries", |summaries| summaries >= 12).await;
    rig.gateways[successor].set(Weather::Clear);
    rig.controllers[successor].says("caught up").await;
    assert_eq!(rig.account().sizes.len(), 1);
    rig.site.delete::<ConfigMap>("headroom-pause").await;
    rig.resized(1).await;
    rig.probe().await;
    super::assert_reverted(&rig.recovers().await);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_reduction_is_still_reverted_after_an_invalid_edit_and_a_restart() {
    let mut rig = Rig::start().await;
    let leader = rig.leader().await;
    rig.plan_a_reduction().await;
    rig.resized(1).await;
    rig.site.stores("the trial", |record| record.trial.is_some()).await;
    // Only the controller can see that so many points do not fit the window.
    let source = json!({"historyWindow": null, "minimumDataPoints": 1_000_000});
    rig.site.edit_policy(json!({"metricsSource": source})).await;
    rig.controllers[1 - leader].end(SIGTERM).await;
    rig.restart_controller(1 - leader).await;
    rig.controllers[leader].end(SIGTERM).await;
    let successor = rig.successor(leader).await;

    rig.probe().await;
    rig.controllers[successor].says("Reverted").await;
    rig.site.stores("the revert", |record| record.reverted.is_some()).await;
    rig.site.delete::<SizingPolicy>(WORKLOAD).await;
    super::assert_reverted(&rig.account().memory_limits());
}

mod slow {
    use super::*;

    async fn a_reduction_is_still_reverted_when_the_leader_is_killed_at(step: Step) {
        let mut rig = Rig::start().await;
        crash_at(&mut rig, step, Rig::plan_a_reduction).await;
        rig.probe().await;
        crate::under_fault::assert_reverted(&rig.recovers().await);
    }
    at_each_step!(a_reduction_is_still_reverted_when_the_leader_is_killed_at);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_memory_peak_is_stored_at_once_and_outlives_a_crash() {
    let mut rig = Rig::start().await;
    rig.site.edit_policy(json!({"metricsSource": {"queryStep": "1s"}})).await;
    let sizings = rig.site.api::<WorkloadSizing>();
    let sizing = async || sizings.get(&format!("deployment-{WORKLOAD}")).await.ok();
    let peak = async || sizing().await?.status?.recommendations.pop()?.memory_use?.unreclaimable;
    eventually("its first usage", peak).await;

    let spike = Bytes::mib(80);
    rig.use_memory(spike);
    eventually("the peak's checkpoint", async || {
        let (_, checkpoint) = sizing().await?.stored().checkpoints.pop_first()?;
        let highs = Profile::restore(&checkpoint).unwrap().unreclaimable_timeline();
        highs.iter().any(|high| high.amount >= spike).then_some(())
    })
    .await;
    rig.use_memory(Bytes::mib(10));
    let leader = rig.leader().await;
    rig.controllers[leader].end(SIGKILL).await;
    rig.successor(leader).await;
    rig.probe().await;
    let is_raised = async || sizing().await?.status?.recommendations.pop()?.raised_for.pop();
    eventually("the successor's status", is_raised).await;
    assert!(peak().await >= Some(spike));
    assert_eq!(rig.recovers().await, [128, 192]);
}
