//! A cut is on trial again at every start, and a container that keeps exiting is a problem.

use headroom_model::{Bytes, Size};
use headroom_sizing::{outcome::Grade, settings::Mode};

use crate::world::{World, cutting_memory, quick, size};

fn original() -> Size {
    size("100m/-", "128Mi/256Mi")
}

/// Two pods whose cuts passed long ago. Neither can start again with less than 160Mi.
fn cut() -> World {
    let mut world = uncut();
    world.run(7200);
    assert!(world.spec(1).memory.limit < Some(Bytes::mib(64)), "{}", world.spec(1));
    world
}

fn uncut() -> World {
    let settings = cutting_memory(quick(Mode::Auto));
    let mut world = World::with(settings, original(), 2);
    world.pods.iter_mut().for_each(|pod| pod.runs[0].needs_to_start = Bytes::mib(160));
    world
}

#[test]
fn a_container_that_cannot_start_under_an_old_cut_brings_back_the_users_size() {
    let mut world = cut();
    world.restart_controller();
    world.stop_container(0, 0, false);
    world.run(40);
    let next = world.create_pod();
    assert_eq!([0, 1, next].map(|pod| world.spec(pod)), [original(); 3]);
    assert!(world.pods[0].facts.ready);
    assert!(world.log().iter().any(|line| line.ends_with("less than its original size")));
}

#[test]
fn the_limit_is_not_cut_again_until_the_image_changes() {
    let mut world = cut();
    world.stop_container(0, 0, false);
    world.run(26 * 3600);
    assert!(world.spec(0).memory.request < Some(Bytes::mib(64)), "{}", world.spec(0));
    assert_eq!(world.spec(0).memory.limit, original().memory.limit);
    world.change_app(|app| app.image = "app:2".into());
    world.run(1800);
    assert!(world.spec(0).memory.limit < original().memory.limit);
}

#[test]
fn a_crash_after_a_long_run_and_a_good_start_undo_nothing() {
    let mut world = cut();
    let cut = world.spec(0);
    world.pods[0].runs[0].needs_to_start = Bytes(0);
    world.stop_container(0, 0, false);
    world.run(900);
    assert_eq!((world.spec(0), world.count("Reverted")), (cut, 0));
    assert_eq!(world.status().pods.crash_looping, 0);
}

#[test]
fn a_cut_that_the_kubelet_cannot_apply_is_withdrawn_at_once_if_a_container_is_down() {
    let mut world = uncut();
    world.pods[0].runs[0].needs_to_start = Bytes(0);
    world.run_until(|world| world.count("ResizeConfirmed") == 2);
    let passed = world.spec(0);
    world.nodes[0].broken = true;
    world.run_until(|world| world.spec(0) != passed);
    world.run(5);
    world.stop_container(0, 0, false);
    world.run(3);
    assert_eq!(world.spec(0), passed, "that exit came before any start under a cut");
}

#[test]
fn a_new_pod_that_never_turns_ready_under_a_cut_brings_back_the_users_size() {
    let mut world = cut();
    let next = world.create_pod();
    world.run(590);
    assert!(world.spec(next).is_below(original()));
    world.run(20);
    assert_eq!([0, next].map(|pod| world.spec(pod)), [original(); 2]);
}

#[test]
fn a_container_that_keeps_exiting_is_counted_and_graded_f_until_it_stays_up() {
    let mut world = World::with(quick(Mode::Recommend), size("22m/-", "22Mi/256Mi"), 1);
    let standing = |world: &World| {
        let grade = world.grade().unwrap();
        (world.status().pods.crash_looping, grade)
    };
    world.run(600);
    assert_eq!(standing(&world), (0, Grade::A));
    world.pods[0].runs[0].needs_to_start = Bytes::gib(1);
    world.stop_container(0, 0, false);
    world.run(60);
    assert_eq!(standing(&world), (1, Grade::F));
    world.pods[0].runs[0].needs_to_start = Bytes(0);
    world.run(120);
    assert_eq!(standing(&world), (0, Grade::A));
}
