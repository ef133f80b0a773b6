//! What a new pod inherits, and that it can be scheduled and started with it.

use std::time::Duration;

use headroom_model::{Bytes, Millicores};
use headroom_sizing::{
    facts::WorkloadKind,
    settings::{Mode, Settings},
};

use crate::world::{Hpa, World, auto, boosted, container, oversized, quick, size, with_limits};

/// Makes a workload on a node of two cores, of which a DaemonSet requests 300m.
fn saturating(kind: WorkloadKind) -> World {
    let mut world = World::new(1);
    world.change_node(0, |node| node.allocatable.cpu = Millicores(2000));
    world.deploy(kind, quick(Mode::Auto), &[container("app", size("500m/-", "64Mi/-"))]);
    let daemon = [container("app", size("300m/-", "-/-"))];
    world.deploy(WorkloadKind::DaemonSet, quick(Mode::Observe), &daemon);
    world.add_pod(1, 0);
    world
}

#[test]
fn a_successor_is_no_larger_than_some_pod_has_been() {
    let mut world = saturating(WorkloadKind::Deployment);
    let neighbour = [container("app", size("700m/-", "-/-"))];
    world.deploy(WorkloadKind::Deployment, quick(Mode::Observe), &neighbour);
    world.add_pod(2, 0);
    let first = world.add_pod(0, 0);
    world.load(first, "2", "20Mi");
    world.run(900);
    assert_eq!(world.spec(first).cpu.request, Some(Millicores(1000)));
    world.delete_pod(first);
    let successor = world.create_pod();
    assert_eq!(world.spec(successor), world.spec(first));
}

#[test]
fn a_size_that_suited_a_larger_pod_stops_at_a_successors_own_ceiling() {
    let mut world = World::with(with_limits(Mode::Auto), size("100m/120m", "64Mi/128Mi"), 0);
    let larger = world
        .add_pod_with(0, 0, |pod| pod.containers[0] = container("app", size("1/2", "64Mi/128Mi")));
    world.run_at("600m", "20Mi", 900);
    world.delete_pod(larger);
    let successor = world.create_pod();
    assert_eq!(world.spec(successor).cpu.limit, Some(Millicores(480)));
}

#[test]
fn a_jobs_next_run_fits_the_node_beside_its_daemons() {
    let mut world = saturating(WorkloadKind::CronJob);
    for _ in 0..6 {
        let run = world.create_pod();
        world.load(run, "2", "20Mi");
        world.run(11);
        world.delete_pod(run);
        world.run(130);
    }
    let next = world.create_pod();
    assert_eq!(world.spec(next).cpu.request, Some(Millicores(1530)));
    world.delete_pod(next);

    world.change_node(0, |node| node.allocatable.cpu = Millicores(1000));
    let on_a_smaller_node = world.create_pod();
    assert_eq!(world.spec(on_a_smaller_node).cpu.request, Some(Millicores(500)));
}

#[test]
fn a_raise_for_throttling_outlasts_a_deploy_for_as_long_as_it_is_needed() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.run_at("500m", "20Mi", 30 * 3600);
    world.change_app(|app| app.image = "app:2".into());
    let new = world.create_pod();
    assert_eq!(world.spec(new).cpu.limit, Some(Millicores(600)));

    world.delete_pod(0);
    world.change_pod(new, |pod| pod.ready = true);
    world.run(25 * 3600);
    let later = world.create_pod();
    assert_eq!(world.spec(later).cpu.limit, Some(Millicores(200)));
}

#[test]
fn under_an_hpa_a_boost_raises_only_the_limit() {
    let mut world = World::with(boosted(), size("100m/200m", "64Mi/128Mi"), 1);
    world.autoscale(Hpa { target_percent: 50, max: 5 }, 40, 30);
    let pod = world.create_pod();
    world.run(5);
    assert_eq!(world.spec(pod).cpu, size("100m/600m", "-/-").cpu);
    assert!(!world.held("Autoscaler"));
}

#[test]
fn a_second_admission_plans_anew_for_a_pod_that_has_gained_a_sidecar() {
    let mut world = World::guarded(size("100m/200m", "64Mi/64Mi"));
    world.change_namespace(|shop| shop.pod_range.memory.max = Some(Bytes::mib(160)));
    world.run_at("20m", "100Mi", 20);
    let mut draft = world.draft(0);
    world.admit(&mut draft);
    assert_eq!(draft.containers[0].spec.memory.limit, Some(Bytes::mib(128)));
    draft.containers.push(container("proxy", size("10m/100m", "16Mi/48Mi")));
    world.admit(&mut draft);
    assert_eq!(draft.containers[0].spec.memory.limit, Some(Bytes::mib(112)));
}

/// Two Guaranteed pods on a node with no CPU left. The first is about to be throttled.
fn cornered() -> World {
    let settings = Settings { recreate: true, ..auto() };
    let mut world = World::with(settings, size("200m/200m", "128Mi/128Mi"), 2);
    world.change_node(0, |node| node.allocatable.cpu = Millicores(400));
    world.load(0, "500m", "20Mi");
    world
}

#[test]
fn evictions_stop_once_a_successor_arrives_unsized() {
    let mut world = cornered();
    world.run(10);
    world.answer_eviction(0, Ok(()));
    world.delete_pod(0);
    let successor = world.add_pod(0, 0);
    world.load(successor, "500m", "20Mi");
    world.run(900);
    assert_eq!((&world.evictions[..], world.waits_for()), (&[0][..], "SuccessorUnsized"));
}

#[test]
fn no_pod_is_evicted_whose_successor_would_start_no_larger() {
    let mut world = cornered();
    world.set_quota(size("8/-", "-/-"));
    world.run(600);
    assert!(world.evictions.is_empty(), "{:?}", world.evictions);
}

#[test]
fn a_pod_that_asks_not_to_be_disrupted_is_not_evicted_until_that_ends() {
    let mut world = cornered();
    let until = world.now + Duration::from_mins(5);
    world.change_pod(0, |pod| pod.do_not_disrupt_until = Some(until));
    world.run(290);
    assert_eq!((world.evictions.len(), world.waits_for()), (0, "DoNotDisrupt"));
    world.run(90);
    assert_eq!(world.evictions, [0]);
}

#[test]
fn a_pod_that_cannot_be_started_under_a_cut_limit_gets_the_users_size() {
    let given = oversized();
    let mut world = World::with(with_limits(Mode::Auto), given, 1);
    world.run(1800);
    let stuck = world.create_unstarted_pod();
    world.run(590);
    assert!(world.spec(stuck).cpu.limit < given.cpu.limit);
    world.run(300);
    assert_eq!([0, stuck].map(|pod| world.spec(pod)), [given; 2]);
}
