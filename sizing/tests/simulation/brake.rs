//! When a container is braked, and what comes of a hold.

use std::time::Duration;

use headroom_model::Bytes;
use headroom_sizing::{
    facts::PodPhase,
    outcome::Hold,
    settings::{Mode, Reaction, Settings},
};

use crate::world::{World, auto, container, cutting_memory, quick, size};

fn braked_with(mut settings: Settings, memory: &str) -> World {
    settings.containers.tuning.braked = true;
    let mut world = World::with(settings, size("100m/100m", memory), 1);
    world.run(2);
    world
}

fn braked(memory: &str) -> World {
    braked_with(auto(), memory)
}

fn level(world: &World) -> Option<Bytes> {
    world.pods[0].runs[0].brake.level
}

fn was_killed(world: &World) -> bool {
    world.pods[0].facts.containers[0].last_exit.is_some()
}

#[test]
fn a_sudden_allocation_is_held_until_the_limit_has_risen_and_is_braked_again() {
    for (memory, raised) in [("64Mi/128Mi", "64Mi/256Mi"), ("128Mi/128Mi", "256Mi/256Mi")] {
        let mut world = braked(memory);
        assert_eq!(level(&world), Some(Bytes::mib(96)));
        world.run_at("20m", "192Mi", 30);
        assert!(!was_killed(&world));
        assert_eq!(world.resizes(0), [size("100m/100m", raised)]);
        assert_eq!(level(&world), Some(Bytes::mib(224)));
        assert!(world.log()[0].contains("held by the brake"), "{:?}", world.log());
    }
}

#[test]
fn asking_for_the_brake_is_asking_for_the_raise() {
    let mut world = braked("64Mi/128Mi");
    world.change_policy(|policy| policy.containers.guard.memory_pressure = Reaction::Report);
    world.run_at("20m", "192Mi", 30);
    assert!(!was_killed(&world));
}

#[test]
fn it_holds_through_the_last_raise_and_then_the_container_dies_as_it_would_have() {
    let mut world = braked("64Mi/128Mi");
    world.run_at("20m", "450Mi", 30);
    assert!(!was_killed(&world));
    assert_eq!((world.spec(0), level(&world)), (size("100m/100m", "64Mi/512Mi"), None));
    world.run_at("20m", "600Mi", 1);
    assert!(was_killed(&world));
}

#[test]
fn it_is_off_wherever_no_raise_would_follow() {
    let obstacles: [fn(&mut World); 9] = [
        |world| world.change_policy(|policy| policy.containers.tuning.braked = false),
        |world| world.change_policy(|policy| policy.mode = Mode::Recommend),
        |world| world.change_policy(|policy| policy.mode = Mode::Restore),
        |world| world.change_policy(|policy| policy.paused = true),
        |world| world.change_cluster(|cluster| cluster.paused = true),
        |world| world.change_node(0, |node| node.memory_pressure = true),
        |world| world.change_node(0, |node| node.allocatable.memory = Bytes::mib(70)),
        |world| world.set_quota(size("-/-", "-/0")),
        World::release,
    ];
    for (number, obstacle) in obstacles.into_iter().enumerate() {
        let mut world = braked("64Mi/128Mi");
        assert!(level(&world).is_some());
        obstacle(&mut world);
        world.run(1);
        assert_eq!(level(&world), None, "obstacle {number}");
    }
}

#[test]
fn the_permit_is_renewed_and_given_again_by_a_new_controller() {
    let mut world = braked("64Mi/128Mi");
    for _ in 0..600 {
        world.run(1);
        assert!(level(&world).is_some());
    }
    world.restart_controller();
    world.run(1);
    assert!(level(&world).is_some());
}

#[test]
fn status_says_when_the_agent_cannot_brake() {
    let mut world = braked("64Mi/128Mi");
    world.nodes[0].can_brake = false;
    world.connect(0);
    world.run(5);
    assert_eq!(level(&world), None);
    assert_eq!(world.status().held[0].hold, Hold::NoBrake);
}

#[test]
fn status_names_a_foreign_memory_high_for_as_long_as_it_is_set() {
    let mut world = braked("64Mi/128Mi");
    world.set_foreign_high(0, 0, true);
    world.run(2);
    let hold = &world.status().held[0].hold;
    assert!(hold.reason() == "NoBrake" && hold.to_string().contains("memory.high"), "{hold}");
    world.set_foreign_high(0, 0, false);
    world.run(2);
    assert!(world.status().held.is_empty() && level(&world).is_some());
}

#[test]
fn a_hold_outlasts_a_renewal_of_the_feed() {
    let mut world = braked("64Mi/128Mi");
    world.nodes[0].broken = true;
    world.run_at("20m", "192Mi", 2);
    world.renew_feed(0, |_| {});
    world.run(2);
    assert!(world.pods[0].runs[0].brake.holds_at().is_some() && !was_killed(&world));
}

#[test]
fn a_permit_that_ends_during_a_renewal_is_taken_back_after_it() {
    let mut world = braked("64Mi/128Mi");
    world.renew_feed(0, |world| world.change_policy(|policy| policy.paused = true));
    world.run(1);
    assert_eq!(level(&world), None);
}

#[test]
fn a_hold_ends_before_a_probe_can_kill() {
    let mut world = braked("64Mi/128Mi");
    world.change_pod(0, |pod| pod.containers[0].probes_allow = Some(Duration::from_secs(7)));
    world.nodes[0].broken = true;
    world.run_at("20m", "100Mi", 4);
    assert!(level(&world).is_some());
    world.run(1);
    assert_eq!(level(&world), None);
}

#[test]
fn a_probe_that_leaves_no_time_for_a_raise_rules_the_brake_out_and_status_says_so() {
    let mut world = braked("64Mi/128Mi");
    world.change_pod(0, |pod| pod.containers[0].probes_allow = Some(Duration::from_secs(3)));
    world.run(2);
    assert_eq!((level(&world), &world.status().held[0].hold), (None, &Hold::ProbeForbidsHold));
}

#[test]
fn a_container_is_permitted_by_its_limit_before_it_has_an_id() {
    let mut world = braked("64Mi/128Mi");
    let start = |world: &mut World| {
        let pod = world.add_pod(0, 0);
        world.change_pod(pod, |pod| {
            (pod.phase, pod.ready) = (PodPhase::Pending, false);
            (pod.containers[0].id, pod.containers[0].running_since) = (None, None);
        });
        pod
    };
    let pod = start(&mut world);
    assert!(world.would_brake_unnamed(pod, Bytes::mib(128)));
    assert!(!world.would_brake_unnamed(pod, Bytes::mib(64)));
    world.add_init_container(0, world.spec(pod));
    let pod = start(&mut world);
    assert!(!world.would_brake_unnamed(pod, Bytes::mib(128)), "it could be the init container");
}

#[test]
fn a_limit_that_is_shared_with_a_container_that_must_not_be_held_permits_nothing() {
    for (memory, is_told_apart) in [("64Mi/128Mi", false), ("64Mi/96Mi", true)] {
        let mut world = braked("64Mi/128Mi");
        let mut other = container("other", size("100m/100m", memory));
        (other.id, other.restart_on_memory_resize) = (Some("other".into()), true);
        let pod = world.add_pod_with(0, 0, |pod| pod.containers.push(other));
        assert_eq!(world.would_brake_unnamed(pod, Bytes::mib(128)), is_told_apart);
    }
}

#[test]
fn no_step_back_or_planned_change_lowers_a_limit_into_the_brake() {
    let mut settings = quick(Mode::Auto);
    settings.containers.guard.step_back_after = Duration::from_mins(1);
    let mut world = braked_with(cutting_memory(settings), "32Mi/64Mi");
    // A peak during start-up would rightly keep the limit up.
    world.run(20);
    world.run_at("20m", "200Mi", 30);
    let raises = world.count("Raised");
    world.run_at("20m", "60Mi", 3000);
    assert!(world.spec(0).memory.limit <= Some(Bytes::mib(128)), "{:?}", world.spec(0));
    assert_eq!((world.count("Raised"), world.count("Reverted")), (raises, 0));
}
