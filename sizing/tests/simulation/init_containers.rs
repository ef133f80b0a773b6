//! Init containers, which are sized for the next pod.

use headroom_model::{Bytes, Millicores};
use headroom_sizing::settings::{Mode, Settings};

use crate::world::{World, cutting_memory, quick, size};

fn initialised(mut settings: Settings, cpu: &str, memory: &str) -> World {
    settings.containers.tuning.history.window *= 12;
    let mut world = World::with(settings, size("30m/-", "32Mi/-"), 0);
    world.add_init_container(0, size(cpu, memory));
    world
}

/// Replaces the pod ten times, which gives full confidence in what its init container uses.
fn deploy_often(world: &mut World, cpu: &str, memory: &str) -> usize {
    for _ in 0..10 {
        world.live().into_iter().for_each(|old| world.delete_pod(old));
        let pod = world.create_pod();
        world.change_pod(pod, |pod| pod.ready = true);
        world.run(5);
        world.measure_init(pod, cpu, memory);
        world.run(60);
    }
    world.restart_controller();
    world.run(5);
    world.create_pod()
}

#[test]
fn the_next_pod_gets_what_its_init_container_used_and_the_claim_says_so() {
    let mut world = initialised(quick(Mode::Recommend), "1/-", "512Mi/1Gi");
    world.change_policy(|policy| policy.containers.tuning.memory.allow_decrease = true);
    let extra = deploy_often(&mut world, "100m", "100Mi");
    world.delete_pod(extra);
    world.run(10);
    let claimed = world.claimed(0);

    world.change_policy(|policy| policy.mode = Mode::Auto);
    world.run(10);
    let next = world.create_pod();
    assert_eq!(world.init(next).spec, size("104m/-", "126Mi/1Gi"));
    assert_eq!(claimed, [1000 - 104, (512 - 126) << 20]);
}

#[test]
fn an_init_container_that_runs_flat_out_is_not_given_more_for_life() {
    let mut world = initialised(quick(Mode::Auto), "200m/-", "64Mi/-");
    let next = deploy_often(&mut world, "2", "300Mi");
    assert_eq!(world.init(next).spec, size("200m/-", "64Mi/-"));
}

#[test]
fn its_memory_limit_is_cut_only_where_that_can_be_taken_back_or_with_leave() {
    let limit = |minor_version, allow_irreversible| {
        let settings = Settings { allow_irreversible, ..cutting_memory(quick(Mode::Auto)) };
        let mut world = initialised(settings, "100m/-", "512Mi/1Gi");
        world.change_cluster(|cluster| cluster.minor_version = minor_version);
        let next = deploy_often(&mut world, "100m", "100Mi");
        world.init(next).spec.memory.limit.unwrap()
    };
    assert_eq!(limit(34, false), Bytes::gib(1));
    assert_eq!([limit(34, true), limit(36, false)], [Bytes::mib(140); 2]);
}

#[test]
fn a_kill_brings_the_next_pod_more_memory_for_as_long_as_pods_need_it() {
    let mut world = initialised(quick(Mode::Auto), "100m/200m", "64Mi/64Mi");
    let stuck = world.create_pod_killed_in_init();
    world.run(10);
    assert!(world.held("InitContainer") && world.evictions.is_empty());

    world.delete_pod(stuck);
    let first = world.create_pod();
    world.change_pod(first, |pod| pod.ready = true);
    world.run(3 * 24 * 3600);
    let later = world.create_pod();
    for pod in [first, later] {
        assert_eq!(world.init(pod).spec.memory.limit, Some(Bytes::mib(128)));
        assert_eq!(world.init(pod).spec.cpu.limit, Some(Millicores(200)));
    }
}

#[test]
fn a_pod_that_is_stuck_in_init_is_resized_on_1_36_and_otherwise_evicted_if_the_policy_asks() {
    let mut world = initialised(quick(Mode::Auto), "100m/-", "64Mi/64Mi");
    world.change_cluster(|cluster| cluster.minor_version = 36);
    world.change_node(0, |node| node.minor_version = 36);
    let pod = world.create_pod_killed_in_init();
    world.run(10);
    assert_eq!(world.init(pod).spec.memory.limit, Some(Bytes::mib(128)));

    let mut world =
        initialised(Settings { recreate: true, ..quick(Mode::Auto) }, "100m/-", "64Mi/64Mi");
    let pod = world.create_pod_killed_in_init();
    world.run(10);
    assert_eq!(world.evictions, [pod]);
}
