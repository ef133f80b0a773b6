//! An undo record is stored ahead of need, so that an urgent raise is one patch.

use headroom_model::Size;
use headroom_sizing::{facts::WorkloadKind, settings::Mode};

use crate::world::{Fault, World, auto, container, oversized, size, with_limits};

fn small() -> Size {
    size("100m/200m", "64Mi/128Mi")
}

/// One pod whose permit is stored.
fn permitted() -> World {
    let mut world = World::guarded(small());
    world.run(5);
    assert_eq!((world.upkeep.len(), world.writes.len()), (1, 0));
    world
}

/// Says of each write whether it is a resize and nothing else.
fn lone_patches(world: &World) -> Vec<bool> {
    world.writes.iter().map(|(_, write)| write.record.is_none()).collect()
}

#[test]
fn a_raise_is_one_patch_and_its_record_follows_once_the_node_has_it() {
    for (cpu, memory) in [("300m", "20Mi"), ("20m", "150Mi")] {
        let mut world = permitted();
        world.load(0, cpu, memory);
        world.run_until(|world| world.spec(0) != small());
        assert_eq!((lone_patches(&world)[0], world.upkeep.len()), (true, 1));
        assert_eq!(world.undo_record().original, small());
        world.run(30);
        let stored = world.pods[0].facts.record.found().unwrap().containers["app"];
        assert_eq!(stored.after, world.spec(0));
    }
}

#[test]
fn without_managed_fields_the_record_goes_with_the_raise() {
    let mut world = World::new(1);
    world.lacks_managed_fields = true;
    world.deploy(WorkloadKind::Deployment, auto(), &[container("app", small())]);
    world.add_pod(0, 0);
    world.run_at("300m", "20Mi", 30);
    assert_eq!((lone_patches(&world), world.upkeep.len()), (vec![false], 0));
}

#[test]
fn after_a_crash_a_raise_that_no_record_names_is_known_for_headrooms_and_is_undone() {
    let mut world = permitted();
    world.load(0, "300m", "20Mi");
    world.run_until(|world| world.has_write_in_flight(0));
    world.fail_writes_in_flight(Fault::LostAnswer);
    world.restart_controller();
    world.run_at("20m", "20Mi", 10);
    let record = world.undo_record();
    assert!(world.spec(0) != small() && !record.pinned && record.original == small());
    world.change_policy(|policy| policy.mode = Mode::Restore);
    world.run(10);
    assert_eq!(world.spec(0), small());
}

#[test]
fn after_a_crash_the_users_resize_is_the_users_though_the_record_would_permit_it() {
    let (mut world, larger) = (permitted(), size("100m/400m", "64Mi/128Mi"));
    assert!(!world.undo_record().permitted.is_below(larger));
    world.kill_leader();
    world.edit(0, larger);
    world.elect(0);
    world.connect(0);
    world.change_policy(|policy| policy.mode = Mode::Restore);
    world.run(30);
    assert_eq!(world.spec(0), larger);
}

#[test]
fn after_a_crash_a_users_edit_of_memory_is_told_from_an_unrecorded_raise_of_cpu() {
    let mut world = permitted();
    world.load(0, "300m", "20Mi");
    world.run_until(|world| world.has_write_in_flight(0));
    world.fail_writes_in_flight(Fault::LostAnswer);
    world.kill_leader();
    world.edit(0, Size { cpu: world.spec(0).cpu, ..size("-/-", "64Mi/200Mi") });
    world.elect(0);
    world.connect(0);
    world.change_policy(|policy| policy.mode = Mode::Restore);
    world.run(30);
    assert_eq!(world.spec(0), size("100m/200m", "64Mi/200Mi"));
}

#[test]
fn a_raise_after_a_planned_change_that_has_passed_is_one_patch_too() {
    let mut world = World::shrunk(with_limits(Mode::Auto), 1, 1);
    world.change_policy(|policy| policy.auto_revert = false);
    world.run(60);
    world.writes.clear();
    world.load(0, "3", "20Mi");
    world.run_until(|world| world.count("Raised") > 0);
    assert!(lone_patches(&world)[0] && world.undo_record().original == oversized());
}

#[test]
fn a_pod_that_came_through_the_webhook_needs_no_write_for_its_permit() {
    let mut world = permitted();
    world.run_at("300m", "20Mi", 30);
    let (pod, upkeep) = (world.create_pod(), world.upkeep.len());
    world.run(30);
    assert!(world.spec(pod) != small() && world.upkeep.len() == upkeep);
}

#[test]
fn a_policy_that_changes_no_pod_stores_no_permit() {
    let mut world = World::with(with_limits(Mode::Recommend), small(), 3);
    world.run(60);
    assert_eq!(world.upkeep, []);
}

#[test]
fn permits_are_paced_and_a_raise_does_not_wait_for_its_turn() {
    let mut world = World::new(4);
    world.deploy(WorkloadKind::Deployment, auto(), &[container("app", small())]);
    (0..300).for_each(|pod| _ = world.add_pod(0, pod % 4));
    world.load(299, "300m", "20Mi");
    world.run(10);
    assert!((50..=70).contains(&world.upkeep.len()), "{}", world.upkeep.len());
    assert_eq!((world.count("Raised"), lone_patches(&world)), (1, vec![false]));
    world.run(50);
    assert!(world.pods.iter().all(|pod| pod.facts.record.found().is_some()));
}

#[test]
fn permits_that_fail_are_retried_at_the_same_pace_and_hold_up_no_raise() {
    let mut world = World::new(1);
    world.deploy(WorkloadKind::Deployment, auto(), &[container("app", small())]);
    world.begin_outage();
    (0..50).for_each(|_| _ = world.add_pod(0, 0));
    world.run(600);
    assert!(world.upkeep.len() <= 200 + 5 * 601, "{}", world.upkeep.len());
    world.end_outage();
    world.run_at("300m", "20Mi", 3);
    assert_eq!(world.count("Raised"), 1);
}

#[test]
fn a_raise_stays_headrooms_on_a_server_that_does_not_note_who_resized() {
    let mut world = permitted();
    world.forgets_managers = true;
    world.run_at("300m", "20Mi", 10);
    let stored = world.pods[0].facts.record.found().unwrap().containers["app"];
    assert_eq!((stored.original, stored.after, stored.pinned), (small(), world.spec(0), false));
    assert_ne!(world.spec(0), small());
}

#[test]
fn a_write_that_would_end_a_doubt_backs_off_although_it_changes_nothing() {
    let mut world = World::guarded(small());
    world.change_pod(0, |pod| pod.containers[0].own_values = None);
    world.run(5);
    world.load(0, "300m", "20Mi");
    world.run_until(|world| world.has_write_in_flight(0));
    world.fail_writes_in_flight(Fault::LostResize);
    world.begin_outage();
    world.change_policy(|policy| policy.paused = true);
    let asked = |world: &World| world.writes.len() + world.upkeep.len();
    let before = asked(&world);
    world.run(120);
    assert!(asked(&world) - before < 15, "{} writes", asked(&world) - before);
}
