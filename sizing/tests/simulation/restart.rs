//! A new controller has only what the last one stored.

use headroom_api::built_in_settings;
use headroom_model::Bytes;
use headroom_sizing::{
    outcome::Activity,
    profile::CheckpointError,
    record::{RolloutPhase, Slot},
    settings::Mode,
};

use crate::world::{Fault, World, canary, oversized, quick, size, with_limits};

#[test]
fn an_observation_period_is_resumed_not_skipped_or_begun_again() {
    let mut world = World::shrunk(quick(canary(false)), 4, 1);
    world.run(40);
    world.restart_controller();
    world.run(10);
    assert_eq!((world.phase(), world.changed()), (Some(RolloutPhase::Canary), vec![0]));
    world.run(30);
    assert_eq!((world.phase(), world.changed()), (Some(RolloutPhase::AwaitingPromotion), vec![0]));
}

#[test]
fn a_reduction_is_reverted_by_the_next_controller_even_if_only_the_pod_remembers_it() {
    let mut world = World::shrunk(with_limits(Mode::Auto), 2, 2);
    world.workloads[0].stored = headroom_sizing::record::Stored::default();
    world.restart_controller();
    world.load(1, "1500m", "20Mi");
    world.run(20);
    assert!(world.changed().is_empty() && world.count("Raised") == 0, "{:#?}", world.log());
}

#[test]
fn a_crash_between_the_record_and_the_resize_loses_nothing() {
    let mut world = World::guarded(oversized());
    world.faults.push_back(Fault::LostResize);
    world.run_at("20m", "120Mi", 2);
    world.load(0, "20m", "20Mi");
    world.restart_controller();
    world.run(10);
    assert_eq!(world.spec(0).memory.limit, "160Mi".parse().ok());
}

#[test]
fn a_withdrawal_that_was_cut_off_after_its_record_is_made_by_the_next_controller() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.nodes[0].broken = true;
    world.load(0, "500m", "20Mi");
    world.run_until(|world| world.writes.len() == 2);
    world.fail_writes_in_flight(Fault::LostResize);
    world.restart_controller();
    assert_eq!(world.count("ResizeWithdrawn"), 0);
    world.run_until(|world| world.count("ResizeWithdrawn") == 1);
    assert_eq!(world.spec(0), size("100m/200m", "64Mi/128Mi"));
}

#[test]
fn history_is_checkpointed_on_shutdown_and_survives() {
    let mut world = World::with(quick(Mode::Recommend), oversized(), 1);
    world.run(100);
    world.save_history();
    world.restart_controller();
    assert_eq!(world.status().activity, Activity::Recommending);

    world.workloads[0].stored.checkpoints.clear();
    world.restart_controller();
    assert!(
        matches!(world.status().activity, Activity::Collecting(_)),
        "it was the checkpoint that did it"
    );
}

#[test]
fn a_damaged_checkpoint_is_reported_and_never_overwritten() {
    let mut world = World::with(quick(Mode::Recommend), oversized(), 1);
    let slot = Slot::all("app");
    world.run(100);
    world.save_history();
    let checkpoint = world.workloads[0].stored.checkpoints.get_mut(&slot).unwrap();
    checkpoint.truncate(checkpoint.len() / 2);
    let damaged = checkpoint.clone();

    world.restart_controller();
    world.run(900);
    world.save_history();
    assert!(matches!(world.status().unreadable[&slot], CheckpointError::Damaged { .. }));
    assert_eq!(world.workloads[0].stored.checkpoints[&slot], damaged);
}

#[test]
fn a_pod_that_starts_with_no_leader_gets_its_workloads_raise_and_an_older_one_does_not() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    let older = world.add_pod(0, 0);
    world.run(10);
    world.run_at("20m", "150Mi", 10);
    world.kill_leader();
    let newer = world.add_pod(0, 0);
    world.run(10);
    world.elect(0);
    world.run(10);
    let limits = [0, older, newer].map(|pod| world.spec(pod).memory.limit.unwrap());
    assert_eq!(limits, [192, 128, 192].map(Bytes::mib));
}

#[test]
fn a_kill_while_the_agent_is_away_is_answered_once_from_the_pods_status() {
    let mut world = World::guarded(size("100m/200m", "64Mi/64Mi"));
    world.run(60);
    world.kill_agent(0);
    world.stop_container(0, 0, true);
    world.run(5);
    world.connect(0);
    world.run(300);
    assert_eq!(world.resizes(0), [size("100m/200m", "64Mi/128Mi")]);
    world.restart_controller();
    world.run(300);
    assert_eq!(world.count("Raised"), 1);
}

#[test]
fn a_kill_in_the_status_that_a_watching_agent_did_not_blame_on_the_limit_raises_nothing() {
    let mut world = World::guarded(size("100m/200m", "64Mi/64Mi"));
    world.run(60);
    world.stop_container(0, 0, true);
    world.run(300);
    assert_eq!(world.resizes(0), []);
}

#[test]
fn a_crash_loses_neither_a_memory_peak_nor_a_kill() {
    for (spike, least) in [("100Mi", 100), ("200Mi", 128)] {
        let mut world = World::with(built_in_settings(), size("100m/200m", "16Mi/128Mi"), 1);
        world.run(3700);
        world.run_at("20m", spike, 65);
        world.load(0, "20m", "20Mi");
        world.restart_controller();
        world.run(120);
        let target = world.first_advice().recommendation.target;
        assert!(target.memory.request >= Some(headroom_model::Bytes::mib(least)), "{target}");
    }
}
