//! Pods with pod-level resources.

use headroom_model::{Bytes, Millicores, Size};
use headroom_sizing::{
    facts::{ContainerFacts, POD_LEVEL, Role, WorkloadKind},
    settings::{Mode, Settings},
};

use crate::world::{World, container, quick, size};

/// One pod of two containers, of which the first has this size.
fn sharing(minor_version: u32, settings: Settings, app: Size) -> World {
    let mut world = World::new(1);
    world.change_cluster(|cluster| cluster.minor_version = minor_version);
    world.change_node(0, |node| node.minor_version = minor_version);
    let shared =
        ContainerFacts { role: Role::Pod, ..container(POD_LEVEL, size("1/2", "128Mi/256Mi")) };
    let containers = [container("app", app), container("proxy", Size::default()), shared];
    world.deploy(WorkloadKind::Deployment, settings, &containers);
    world.add_pod(0, 0);
    world.load(0, "180m", "50Mi");
    world
}

fn shared(world: &World, pod: usize) -> Size {
    world.specs(pod)[2]
}

#[test]
fn on_1_36_the_pod_is_cut_in_place_to_what_its_containers_use_together() {
    let mut world = sharing(36, quick(Mode::Auto), size("600m/-", "-/-"));
    world.run(1800);
    assert!(shared(&world, 0).is_near(size("220m/2", "128Mi/256Mi")), "{}", shared(&world, 0));
    let freed = 1000 - shared(&world, 0).cpu.request.unwrap().0.cast_signed();
    assert_eq!((world.claimed(0), world.out_of_reach(0)), ([freed, 0], vec!["DecreaseNotAllowed"]));
}

#[test]
fn it_never_falls_under_what_its_containers_request() {
    let mut settings = quick(Mode::Auto);
    let mut excluded = settings.containers.clone();
    excluded.excluded = true;
    settings.overrides.insert("app".into(), excluded.into());
    let mut world = sharing(36, settings, size("600m/-", "-/-"));
    world.run(1800);
    assert!(shared(&world, 0).cpu.request >= Some(Millicores(600)));
}

#[test]
fn on_1_36_a_kill_at_the_shared_limit_raises_that_limit() {
    let mut world = sharing(36, quick(Mode::Auto), Size::default());
    world.run_at("20m", "300Mi", 30);
    assert_eq!(
        (world.spec(0), shared(&world, 0).memory.limit),
        (Size::default(), Some(Bytes::mib(384)))
    );
    assert!(world.pods[0].facts.ready);
}

#[test]
fn before_1_36_a_new_pod_gets_a_raise_but_a_cut_only_with_leave() {
    let mut world = sharing(34, quick(Mode::Auto), Size::default());
    world.run(1800);
    assert_eq!((world.claimed(0), world.out_of_reach(0)[0]), ([0, 0], "Irreversible"));
    let uncut = world.create_pod();
    assert_eq!(shared(&world, uncut), shared(&world, 0));
    world.delete_pod(uncut);

    world.change_policy(|policy| policy.allow_irreversible = true);
    world.run(1800);
    let claimed = world.claimed(0)[0];
    world.run_at("180m", "300Mi", 5);
    assert!(world.held("PodLevelResources"));
    let next = world.create_pod();
    let Size { cpu, memory } = shared(&world, next);
    assert_eq!(
        (1000 - cpu.request.unwrap().0.cast_signed(), memory.limit),
        (claimed, Some(Bytes::mib(384)))
    );
    assert!(claimed > 700, "{claimed}");
}
