//! The agent dies.

use nix::sys::signal::Signal::SIGKILL;

use crate::rig::{Line, Rig, Step};

const MISSED: &str = "missed_oom_kills";

async fn crash_at(rig: &mut Rig, step: Step, cause: impl AsyncFnOnce(&Rig)) {
    let (mut held, times) = (rig.gate.hold(step), rig.account().memory_limits().len());
    cause(rig).await;
    held.reached().await;
    rig.agent.end(SIGKILL).await;
    drop(held);
    rig.resized(times).await;
    rig.restart_agent().await;
    rig.settle().await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_raise_is_made_once_when_the_agent_is_killed_at_any_step() {
    let mut rig = Rig::start().await;
    for step in [Step::Record, Step::Resize, Step::Answer, Step::Kubelet] {
        crash_at(&mut rig, step, async |rig| rig.oom()).await;
    }
    assert_eq!(rig.controllers[rig.leader().await].metric(MISSED).await, 0);
    assert_eq!(rig.recovers().await, [128, 192, 288, 432, 648]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn kills_that_die_with_the_agent_or_happen_while_it_is_down_are_counted() {
    let mut rig = Rig::start().await;
    rig.probe().await;
    rig.settle().await;
    rig.feed.set(Line::Cut);
    rig.oom_that_the_agent_sees().await;
    rig.agent.end(SIGKILL).await;
    rig.oom();
    rig.feed.set(Line::Open);
    rig.restart_agent().await;

    let leader = &rig.controllers[rig.leader().await];
    leader.reaches(MISSED, |missed| missed > 0).await;
    assert_eq!(leader.metric(MISSED).await, 2);
    assert_eq!(leader.says("no agent reported").await["pod_uid"], rig.account().uid);
    assert_eq!(rig.recovers().await, [128, 192]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_kill_while_the_agent_is_down_is_answered_once_from_the_pods_status() {
    let mut rig = Rig::start().await;
    rig.agent.end(SIGKILL).await;
    rig.fatal_oom().await;
    rig.restart_agent().await;
    rig.resized(1).await;
    assert_eq!(rig.recovers().await, [128, 192]);
}

mod slow {
    use super::*;
    use crate::under_fault::{assert_reverted, at_each_step};

    async fn a_reduction_is_still_reverted_when_the_agent_is_killed_at(step: Step) {
        let mut rig = Rig::start().await;
        crash_at(&mut rig, step, Rig::plan_a_reduction).await;
        rig.probe().await;
        assert_reverted(&rig.recovers().await);
    }
    at_each_step!(a_reduction_is_still_reverted_when_the_agent_is_killed_at);
}
