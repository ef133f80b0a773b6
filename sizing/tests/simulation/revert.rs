//! A revert that a person asks for, by time.

use headroom_model::{Size, Timestamp};
use headroom_sizing::{
    engine::Input,
    record::{Action, Revert, RolloutPhase, Symptom},
    settings::Mode,
};

use crate::world::{World, canary, oversized, quick, size};

fn ask(world: &mut World, since: Timestamp) -> Revert {
    let revert = Revert::new(&world.status().record, since).unwrap();
    replay(world, revert);
    revert
}

fn replay(world: &mut World, revert: Revert) {
    world.send(Input::Revert(world.workloads[0].id.clone(), revert));
}

fn specs(world: &World) -> Vec<Size> {
    (0..world.pods.len()).map(|pod| world.spec(pod)).collect()
}

/// Three pods that were reduced three times. Gives the time and size after the first.
fn reduced_thrice() -> (World, Timestamp, Size) {
    let mut world = World::with(quick(Mode::Auto), oversized(), 3);
    world.run_until(|world| world.status().record.accepted.is_some());
    let (then, size) = (world.now, world.spec(0));
    world.run_until(|world| world.count("ResizeConfirmed") == 9);
    (world, then, size)
}

#[test]
fn several_changes_go_back_one_pod_at_a_time_even_in_a_pause_and_stay_back() {
    let (mut world, then, earlier) = reduced_thrice();
    world.change_cluster(|cluster| cluster.paused = true);
    let (latest, writes) = (world.spec(0), world.writes.len());
    let revert = ask(&mut world, then);
    assert_eq!(revert.increases(&world.status().record)["app"], (latest, earlier));
    assert_eq!(world.writes.len() - writes, 1);

    world.run(30);
    assert_eq!((specs(&world), world.count("Reverted")), (vec![earlier; 3], 3));
    let record = &world.status().record;
    assert_eq!(
        record.history.entries().last().unwrap().action,
        Action::Reverted(Symptom::Requested)
    );
    assert_eq!(Revert::new(record, then), None, "nothing is left to revert");

    world.change_cluster(|cluster| cluster.paused = false);
    world.run(3600);
    assert_eq!(specs(&world), [earlier; 3]);
}

#[test]
fn a_new_leader_finishes_it() {
    let (mut world, then, earlier) = reduced_thrice();
    let revert = ask(&mut world, then);
    world.run_until(|world| world.count("Reverted") == 1);
    world.restart_controller();
    replay(&mut world, revert);
    world.run(30);
    assert_eq!(specs(&world), [earlier; 3]);
}

#[test]
fn an_old_request_leaves_later_changes_and_the_users_own_sizes_alone() {
    let (mut world, then, earlier) = reduced_thrice();
    let own = size("70m/2", "64Mi/128Mi");
    world.edit(2, own);
    let revert = ask(&mut world, then);
    world.run(30);
    assert_eq!(specs(&world), [earlier, earlier, own]);

    // A new image ends the floor.
    world.change_app(|app| app.image = "app:2".into());
    world.run_until(|world| world.spec(1).is_below(earlier));
    let reverts = world.count("Reverted");
    world.restart_controller();
    replay(&mut world, revert);
    world.run(30);
    assert_eq!(world.count("Reverted"), reverts);
}

#[test]
fn a_canary_that_began_earlier_counts_from_its_promotion() {
    let mut world = World::with(quick(canary(false)), oversized(), 4);
    world.run_until(|world| world.phase() == Some(RolloutPhase::AwaitingPromotion));
    world.run(600);
    let then = world.now;
    assert_eq!(Revert::new(&world.status().record, then), None);

    let change = world.on_trial();
    world.send(Input::Promote(world.workloads[0].id.clone(), change));
    world.run_until(|world| world.changed().len() == 4);
    ask(&mut world, then);
    world.run(30);
    assert_eq!((specs(&world), world.phase()), (vec![oversized(); 4], None));
}

#[test]
fn what_the_guard_raised_meanwhile_stays() {
    let (mut world, then, earlier) = reduced_thrice();
    world.load(0, "3", "20Mi");
    world.run_until(|world| world.spec(0).cpu.limit > earlier.cpu.limit);
    world.run(10);
    let raised = world.spec(0).cpu.limit;
    ask(&mut world, then);
    world.run(30);
    assert_eq!((world.spec(0).cpu.limit, world.spec(1)), (raised, earlier));
    assert!(world.spec(0).cpu.request >= earlier.cpu.request);
}

#[test]
fn a_workload_with_no_pods_does_not_give_the_change_to_its_next_ones() {
    let (mut world, then, earlier) = reduced_thrice();
    world.run_until(|world| world.phase().is_none());
    (0..3).for_each(|pod| world.delete_pod(pod));
    ask(&mut world, then);
    let next = world.create_pod();
    assert!(!world.spec(next).is_below(earlier), "{}", world.spec(next));
}
