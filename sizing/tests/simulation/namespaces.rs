//! LimitRanges, quotas and disruption budgets, and what one namespace can do to another.

use headroom_model::{Bytes, Millicores};
use headroom_sizing::{
    facts::{LimitRatio, WorkloadKind},
    settings::{Mode, Settings},
};

use crate::world::{World, auto, boosted, container, cutting_memory, oversized, quick, size};

#[test]
fn at_the_largest_ratio_the_request_rises_with_the_limit() {
    let mut world = World::guarded(size("50m/-", "32Mi/64Mi"));
    world.change_namespace(|shop| shop.container_range.memory.max_ratio = Some(LimitRatio(2000)));
    world.run_at("20m", "80Mi", 60);
    assert_eq!(world.resizes(0), [size("50m/-", "64Mi/128Mi")]);
    assert_eq!(world.status().held, []);
    let new = world.create_pod();
    assert_eq!(world.spec(new), world.spec(0));
}

#[test]
fn a_request_rises_for_a_ratio_only_as_far_as_its_limit_does() {
    let mut world = World::guarded(size("50m/-", "32Mi/64Mi"));
    world.change_namespace(|shop| {
        shop.pod_range.memory.max_ratio = Some(LimitRatio(2000));
        shop.container_range.memory.max = Some(Bytes(85_899_345));
    });
    world.run_at("20m", "68Mi", 60);
    assert_eq!(world.resizes(0), [size("50m/-", "41Mi/81Mi")]);
}

#[test]
fn a_pod_that_a_later_limit_range_refuses_is_held_and_not_sent() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.change_namespace(|shop| shop.container_range.memory.max = Some(Bytes::mib(100)));
    world.run_at("700m", "20Mi", 60);
    assert_eq!(world.resizes(0), []);
    assert_eq!(world.status().held[0].hold.reason(), "LimitRange");
}

#[test]
fn a_pod_that_a_resize_would_give_a_default_limit_is_held() {
    let mut world = World::guarded(size("100m/-", "64Mi/128Mi"));
    world.change_namespace(|shop| shop.container_defaults = size("-/1", "-/-"));
    world.run_at("20m", "150Mi", 60);
    assert_eq!(world.resizes(0), []);
    assert!(world.status().held[0].hold.to_string().contains("default"));
}

#[test]
fn under_a_quota_a_new_pod_starts_no_larger_and_grows_in_place() {
    let mut world = World::with(boosted(), size("100m/200m", "64Mi/128Mi"), 1);
    world.set_quota(size("2/4", "-/-"));
    let pod = world.create_pod();
    assert_eq!(world.spec(pod).cpu, size("100m/200m", "-/-").cpu);
    world.run(5);
    assert_eq!(world.spec(pod).cpu, size("300m/600m", "-/-").cpu);
}

#[test]
fn growth_leaves_a_quota_room_for_one_more_of_the_namespaces_largest_pod() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    let large = [container("app", size("100m/400m", "-/-"))];
    let neighbour = world.deploy(WorkloadKind::Deployment, auto(), &large);
    world.add_pod(neighbour, 0);
    world.set_quota(size("-/500m", "-/-"));
    world.run_at("700m", "20Mi", 60);
    assert_eq!(world.spec(0).cpu.limit, Some(Millicores(300)));
    assert!(world.held("ResourceQuota"));
}

#[test]
fn a_revert_may_take_a_quotas_last_room() {
    let mut world = World::shrunk(quick(Mode::Auto), 1, 1);
    world.set_quota(size("1/-", "-/-"));
    world.change_pod(0, |pod| pod.ready = false);
    world.run(20);
    assert_eq!(world.spec(0), oversized());
}

#[test]
fn a_quota_binds_only_the_pods_in_its_scope() {
    let mut world = World::with(auto(), size("100m/200m", "64Mi/128Mi"), 1);
    world.add_pod_with(0, 0, |pod| pod.scopes.terminating = true);
    world.set_quota(size("-/0", "-/-"));
    world.scope_quota_to_terminating_pods();
    (0..2).for_each(|pod| world.load(pod, "700m", "20Mi"));
    world.run(60);
    let limits = [0, 1].map(|pod| world.spec(pod).cpu.limit);
    assert_eq!(limits, [800, 200].map(|cpu| Some(Millicores(cpu))));
}

/// Two replicas that a change of CPU restarts, and that then take long to turn Ready.
fn restarting_pair(settings: Settings) -> World {
    let mut world = World::with(Settings { allow_restart: true, ..settings }, oversized(), 0);
    for _ in 0..2 {
        let pod = world.add_pod_with(0, 0, |pod| pod.containers[0].restart_on_cpu_resize = true);
        world.pods[pod].slow_to_start = true;
    }
    world
}

#[test]
fn a_resize_that_restarts_waits_until_the_last_pod_is_ready() {
    let throttled = |world: &mut World| (0..2).for_each(|pod| world.load(pod, "3", "20Mi"));
    for (settings, load) in [(quick(Mode::Auto), (|_| {}) as fn(&mut World)), (auto(), throttled)] {
        let mut world = restarting_pair(settings);
        load(&mut world);
        world.run_until(|world| !world.resizes(0).is_empty());
        world.run(30);
        assert_eq!((world.pods[0].facts.ready, world.resizes(1)), (false, vec![]));
        world.change_pod(0, |pod| pod.ready = true);
        world.run(15);
        assert_eq!(world.resizes(1), world.resizes(0));
    }
}

#[test]
fn a_resize_that_restarts_waits_for_the_disruption_budget() {
    let mut world = restarting_pair(quick(Mode::Auto));
    world.set_budget(0, 2);
    world.run(300);
    assert_eq!((world.writes.len(), world.waits_for()), (0, "DisruptionBudget"));
    world.set_budget(0, 1);
    world.run(5);
    assert_eq!(world.count("Resized"), 1);
}

#[test]
fn no_limit_is_too_small_for_the_container_runtime() {
    let settings = cutting_memory(quick(Mode::Auto));
    let mut world = World::with(settings, size("50m/-", "32Mi/64Mi"), 1);
    world.run_at("20m", "1Mi", 3600);
    assert_eq!(world.spec(0).memory.limit, Some(Bytes::mib(32)));
    assert_eq!(world.status().held, []);
}

/// Five workloads in each of `noisy` are reverted at once. Workload 0, in `shop`, is well.
fn after_a_storm(noisy: &[&str]) -> World {
    let mut world = World::with(quick(Mode::Auto), oversized(), 1);
    let app = [container("app", size("400m/-", "-/-"))];
    for namespace in noisy.iter().flat_map(|name| [name; 5]) {
        let workload =
            world.deploy_in(namespace, WorkloadKind::Deployment, quick(Mode::Auto), &app);
        world.add_pod(workload, 0);
    }
    world.run_until(|world| world.count("ResizeConfirmed") == world.pods.len());
    (1..world.pods.len()).for_each(|pod| world.change_pod(pod, |pod| pod.ready = false));
    world.run(15);
    assert_eq!(world.count("Reverted"), noisy.len() * 5);
    (1..world.pods.len()).for_each(|pod| world.change_pod(pod, |pod| pod.ready = true));
    world
}

#[test]
fn a_storm_of_reverts_stops_only_its_own_namespace_and_outlasts_the_leader() {
    let mut world = after_a_storm(&["noisy"]);
    world.restart_controller();
    world.run(1800);
    assert!(world.spec(0).cpu.request < Some(Millicores(50)), "{}", world.spec(0));
    assert_eq!(world.spec(1).cpu.request, Some(Millicores(400)));
    world.run(2400);
    assert!(world.spec(1).cpu.request < Some(Millicores(400)));
}

#[test]
fn storms_in_three_namespaces_stop_the_whole_cluster() {
    let mut world = after_a_storm(&["one", "two", "three"]);
    world.run(600);
    assert_eq!(world.spec(0).cpu.request, Some(Millicores(500)));
    assert_eq!(world.waits_for(), "RevertStorm");
}

#[test]
fn a_preview_gives_a_quotas_room_to_one_pod_after_another() {
    let mut world = World::with(quick(Mode::Recommend), size("20m/1", "64Mi/128Mi"), 2);
    (0..2).for_each(|pod| world.load(pod, "200m", "20Mi"));
    world.set_quota(size("120m/-", "-/-"));
    world.run(600);
    let reasons: Vec<_> = world.preview(0).iter().map(|pod| pod.reason.word()).collect();
    assert_eq!(reasons, ["RecommendOnly", "ResourceQuota"]);
}
