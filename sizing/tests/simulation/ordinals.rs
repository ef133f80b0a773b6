//! StatefulSets whose replicas differ.

use headroom_model::{Bytes, Millicores};
use headroom_sizing::{
    facts::WorkloadKind,
    settings::{Mode, Settings},
};

use crate::world::{World, container, cutting_memory, quick, size};

const FOLLOWER: (&str, &str) = ("20m", "20Mi");
const LEADER: (&str, &str) = ("300m", "150Mi");

fn stateful(settings: Settings, loads: [(&str, &str); 3]) -> World {
    let mut world = World::new(1);
    let app = container("app", size("100m/400m", "64Mi/512Mi"));
    world.deploy(WorkloadKind::StatefulSet, settings, &[app]);
    for (cpu, memory) in loads {
        let pod = world.add_pod(0, 0);
        world.load(pod, cpu, memory);
    }
    world
}

fn requests(world: &World) -> Vec<u64> {
    world.live().into_iter().map(|pod| world.spec(pod).cpu.request.unwrap().0).collect()
}

#[test]
fn only_the_leader_gets_more_and_it_keeps_that_across_restarts() {
    let mut world = stateful(quick(Mode::Auto), [LEADER, FOLLOWER, FOLLOWER]);
    world.run(900);
    assert!(world.spec(0).memory.request > Some(Bytes::mib(150)));
    for follower in [1, 2] {
        let sizes = world.resizes(follower).into_iter();
        assert!(sizes.map(|size| size.memory.request).all(|it| it == Some(Bytes::mib(64))));
        assert!(world.spec(follower).cpu.request < Some(Millicores(30)));
    }

    // The others pass a change while it is away.
    world.delete_pod(0);
    world.load(1, "60m", "20Mi");
    world.run(300);
    world.restart_controller();
    world.run(5);
    let back = world.add_pod_with(0, 0, |pod| (pod.id.name, pod.ready) = ("app-0".into(), false));
    assert_eq!(world.spec(back), world.spec(0));
}

#[test]
fn when_the_role_moves_the_guard_answers_and_the_sizes_follow() {
    let mut settings = cutting_memory(quick(Mode::Auto));
    settings.containers.tuning.cpu.controlled = settings.containers.tuning.memory.controlled;
    let mut world = stateful(settings, [LEADER, FOLLOWER, FOLLOWER]);
    world.run(1500);
    assert!(world.spec(1).cpu.limit < Some(Millicores(50)));
    assert!(world.spec(1).memory.limit > Some(Bytes::mib(150)), "the role would kill it");

    let before = requests(&world);
    world.load(0, FOLLOWER.0, FOLLOWER.1);
    world.load(1, LEADER.0, LEADER.1);
    world.run(30);
    assert!(world.spec(1).cpu.limit > Some(Millicores(300)));
    world.run(3600);
    let after = requests(&world);
    assert!(after[0] < before[0] / 2 && after[1] > 300, "{before:?} became {after:?}");
    assert_eq!(world.pods[1].facts.containers[0].restarts, 0);
}

#[test]
fn replicas_that_are_alike_keep_one_size_through_a_spike() {
    let mut world =
        stateful(quick(Mode::Auto), [("200m", "80Mi"), ("240m", "90Mi"), ("180m", "100Mi")]);
    world.run(600);
    world.run_at("200m", "300Mi", 20);
    world.run_at("200m", "80Mi", 200);
    assert_eq!(world.status().advice.len(), 1);
    assert_eq!([world.spec(1), world.spec(2)], [world.spec(0); 2]);
}

#[test]
fn replicas_that_become_alike_share_a_size_again() {
    let mut world = stateful(quick(Mode::Auto), [LEADER, FOLLOWER, FOLLOWER]);
    world.run(900);
    assert_eq!(world.status().advice.len(), 3);
    (1..3).for_each(|pod| world.load(pod, LEADER.0, LEADER.1));
    world.run(3600);
    assert_eq!(world.status().advice.len(), 1);
    assert_eq!(requests(&world), [requests(&world)[0]; 3]);
}
