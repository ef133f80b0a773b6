//! Growth on harm, and its limits.

use std::time::Duration;

use headroom_model::{Bytes, Event, Evidence, Limits, Millicores, OomScope, Report};
use headroom_sizing::{
    engine::Input,
    facts::{Exemption, Role, WorkloadKind},
    outcome::Hold,
    settings::{Mode, Reaction},
};

use crate::world::{KILL, World, auto, container, size};

fn throttled() -> World {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.load(0, "500m", "20Mi");
    world
}

fn two_containers() -> World {
    let mut world = World::new(1);
    let containers = ["app", "proxy"].map(|name| container(name, size("100m/200m", "64Mi/128Mi")));
    world.deploy(WorkloadKind::Deployment, auto(), &containers);
    world.add_pod_with(0, 0, |pod| pod.containers[1].role = Role::Sidecar);
    world
}

#[test]
fn throttling_raises_only_the_cpu_limit_and_says_why() {
    let mut world = throttled();
    world.run(10);
    assert_eq!(world.resizes(0), [size("100m/600m", "64Mi/128Mi")]);
    assert_eq!(
        world.log(),
        [
            "pod-000 Raised app: cpu 100m/200m -> 100m/600m; throttled for 60% of the time (100% of periods), using 200m CPU",
            "pod-000 ResizeConfirmed app: cpu 100m/200m -> 100m/600m is in force after 2.0s",
        ]
    );
}

#[test]
fn a_limit_that_systemd_rounds_is_still_recognised() {
    let mut world = World::guarded(size("100m/417m", "64Mi/128Mi"));
    world.run_at("600m", "20Mi", 10);
    assert_eq!(world.resizes(0), [size("100m/720m", "64Mi/128Mi")]);
}

#[test]
fn an_oom_loop_gets_memory_with_no_usage_history_and_stays_up() {
    let mut world = World::guarded(size("100m/200m", "64Mi/64Mi"));
    world.run_at("20m", "100Mi", 50);
    assert_eq!(world.resizes(0), [size("100m/200m", "64Mi/128Mi")]);
    assert_eq!(world.pods[0].facts.containers[0].restarts, 1);
}

#[test]
fn a_near_miss_raises_memory_before_any_kill() {
    let mut world = World::guarded(size("100m/200m", "64Mi/200Mi"));
    world.run_at("20m", "190Mi", 10);
    assert_eq!(world.spec(0), size("100m/200m", "64Mi/250Mi"));
}

#[test]
fn a_leak_ends_at_four_times_the_users_limit_with_a_report() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.run_at("20m", "8Gi", 120);
    world.restart_controller();
    world.run(120);
    assert_eq!(world.spec(0).memory.limit, Some(Bytes::mib(512)));
    assert_eq!(world.status().held[0].hold, Hold::MemoryCeiling(Bytes::mib(512)));
    assert!(world.held("Capped"));
}

#[test]
fn max_allowed_replaces_the_default_ceiling() {
    for (most, reached) in [(305, 300), (3000, 3000)] {
        let mut world = throttled();
        world.change_policy(|policy| {
            policy.containers.tuning.cpu.max_allowed = Some(Millicores(most))
        });
        world.run_at("6", "20Mi", 30);
        assert_eq!(world.spec(0).cpu.limit, Some(Millicores(reached)));
    }
}

#[test]
fn a_guaranteed_pod_is_raised_in_request_and_limit_together() {
    let mut world = World::guarded(size("200m/200m", "128Mi/128Mi"));
    world.run_at("500m", "20Mi", 10);
    assert_eq!(world.resizes(0), [size("600m/600m", "128Mi/128Mi")]);
}

#[test]
fn a_burstable_pod_does_not_become_guaranteed() {
    let mut world = World::guarded(size("20m/40m", "128Mi/128Mi"));
    world.pods[0].runs[0].contended = true;
    world.run_at("40m", "20Mi", 60);
    assert_eq!(world.spec(0), size("39m/40m", "128Mi/128Mi"));
}

#[test]
fn a_late_report_of_the_pods_cgroup_brings_no_nudge_if_no_container_was_ever_down() {
    let mut world = two_containers();
    let early = world.event(0, 0, KILL);
    world.pods[0].runs[0].cpu_wanted = Millicores(500);
    world.run_until(|world| world.count("ResizeConfirmed") == 1);
    world.report(0, Report::Pod { pod: early.pod, limits: early.limits.pod });
    world.run(10);
    assert_eq!((world.count("Raised"), world.held("Stuck")), (1, false), "{:#?}", world.log());
}

#[test]
fn a_status_that_is_ahead_of_the_agent_brings_no_nudge() {
    let mut world = two_containers();
    world.stop_container(0, 1, false);
    world.run(60);
    world.pods[0].runs[0].cpu_wanted = Millicores(500);
    let earlier = world.writes.len();
    world.run_until(|world| world.writes.len() > earlier);
    world.nodes[0].mute = true;
    world.run(10);
    assert_eq!((world.count("Raised"), world.held("Stuck")), (1, false), "{:#?}", world.log());
}

#[test]
fn a_native_sidecar_is_raised_alone() {
    let mut world = two_containers();
    world.pods[0].runs[1].cpu_wanted = Millicores(500);
    world.run(10);
    let resized: Vec<_> = world.writes.iter().flat_map(|(_, write)| &write.resize).collect();
    assert!(
        matches!(resized[..], [resize] if resize.role == Role::Sidecar && resize.name.as_str() == "proxy")
    );
    assert!(
        world
            .notices
            .iter()
            .any(|notice| notice.role == Role::Sidecar && notice.reason() == "Raised")
    );
}

#[test]
fn memory_does_not_grow_for_a_node_wide_kill() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.emit(0, world.event(0, 0, Evidence::OomKill { scope: OomScope::Node, processes: 1 }));
    world.run(10);
    assert!(world.writes.is_empty() && world.held("NodeOom"));
}

#[test]
fn a_kill_at_a_limit_inside_the_container_changes_nothing() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.run(5);
    let before = (world.publications, world.notices.len());
    let kill = Evidence::OomKill { scope: OomScope::Nested, processes: 1 };
    world.report(0, Report::Event(world.event(0, 0, kill)));
    world.run(10);
    assert!(world.writes.is_empty());
    assert_eq!((world.publications, world.notices.len()), before);
}

#[test]
fn memory_waits_for_the_nodes_pressure_to_pass() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.change_node(0, |node| node.memory_pressure = true);
    world.emit(0, world.event(0, 0, KILL));
    world.run(10);
    assert!(world.resizes(0).is_empty() && world.held("NodePressure"));
    world.change_node(0, |node| node.memory_pressure = false);
    world.run(10);
    assert_eq!(world.spec(0).memory.limit, Some(Bytes::mib(192)));
}

#[test]
fn a_kill_that_names_no_container_waits_for_the_pods_status() {
    let mut world = two_containers();
    let mut kill = Event { container: None, ..world.event(0, 1, KILL) };
    kill.limits.container = Limits::default();
    world.emit(0, kill);
    world.run(3);
    assert!(world.writes.is_empty(), "it must not guess");
    world.stop_container(0, 1, true);
    world.run(3);
    let limits =
        world.pods[0].facts.containers.iter().map(|container| container.spec.memory.limit.unwrap());
    assert_eq!(limits.collect::<Vec<_>>(), [Bytes::mib(128), Bytes::mib(192)]);
}

#[test]
fn a_kill_seen_after_its_pod_was_deleted_still_helps_the_next_pod() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.delete_pod(0);
    world.run(30);
    world.emit(0, Event { age: Duration::from_secs(36), ..world.event(0, 0, KILL) });
    let next = world.add_pod(0, 0);
    world.run(5);
    assert_eq!(world.spec(next).memory.limit, Some(Bytes::mib(192)));
}

#[test]
fn a_late_replay_of_a_kill_raises_nothing_more() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    let kill = world.event(0, 0, KILL);
    world.emit(0, kill.clone());
    world.run(10);
    world.restart_controller();
    world.emit(0, kill);
    world.run(10);
    assert_eq!(world.resizes(0), [size("100m/200m", "64Mi/192Mi")]);
}

#[test]
fn a_report_on_another_nodes_pod_is_refused() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.send(Input::Report("elsewhere".into(), Report::Event(world.event(0, 0, KILL))));
    world.run(10);
    assert_eq!((world.refusals, world.writes.len()), (1, 0));
}

#[test]
fn a_kill_that_matches_no_container_is_counted_however_it_is_dropped() {
    let flooded = |count, pod: Option<&str>| {
        let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
        let mut kill = world.event(0, 0, KILL);
        kill.container = Some("unlisted".into());
        kill.pod = pod.map_or(kill.pod, Into::into);
        let node = world.pods[0].facts.node.clone();
        for _ in 0..count {
            world.send(Input::Report(node.clone(), Report::Event(kill.clone())));
        }
        world
    };
    for pod in [None, Some("unknown")] {
        let mut world = flooded(40, pod);
        assert_eq!(world.unplaced_kills, 8);
        world.run(180);
        assert_eq!((world.unplaced_kills, world.writes.len()), (40, 0));
    }
    let mut world = flooded(3, None);
    world.delete_pod(0);
    world.run(180);
    assert_eq!(world.unplaced_kills, 3);
}

#[test]
fn observe_is_silent_and_recommend_says_what_it_would_do() {
    for (mode, reports) in [(Mode::Observe, 0), (Mode::Recommend, 1)] {
        let mut world = throttled();
        world.change_policy(|policy| policy.mode = mode);
        world.run(600);
        assert_eq!(world.writes.len(), 0);
        assert_eq!(world.notices.len(), reports);
        assert_eq!(world.count("WouldRaise"), reports);
    }
}

#[test]
fn a_reaction_can_be_set_to_report() {
    let mut world = throttled();
    world.change_policy(|policy| policy.containers.guard.throttling = Reaction::Report);
    world.run(10);
    assert_eq!((world.writes.len(), world.count("WouldRaise")), (0, 1));
}

#[test]
fn each_pause_stops_growth_until_it_is_lifted() {
    type Switch = fn(&mut World, bool);
    let pauses: [(&str, Switch); 3] = [
        ("PolicyPaused", |world, on| world.change_policy(|policy| policy.paused = on)),
        ("ClusterPaused", |world, on| world.change_cluster(|cluster| cluster.paused = on)),
        ("NamespaceFrozen", |world, frozen| world.change_namespace(|shop| shop.frozen = frozen)),
    ];
    for (reason, pause) in pauses {
        let mut world = throttled();
        pause(&mut world, true);
        world.run(10);
        assert!(world.writes.is_empty() && world.held(reason), "{reason}");
        pause(&mut world, false);
        world.run(10);
        assert_eq!(world.count("Raised"), 1, "{reason}");
    }
}

#[test]
fn a_rollout_does_not_stop_growth() {
    let mut world = throttled();
    world.change_workload(0, |workload| workload.facts.rolling_out = true);
    world.run(10);
    assert_eq!(world.count("Raised"), 1);
}

#[test]
fn harm_that_began_before_the_policy_is_answered() {
    let mut world = throttled();
    world.release();
    world.run(10);
    assert!(world.writes.is_empty());
    world.change_workload(0, |_| {});
    world.run(10);
    assert_eq!(world.count("Raised"), 1);
}

#[test]
fn exempt_pods_and_excluded_containers_are_left_alone() {
    let mut exempt = throttled();
    exempt.change_pod(0, |pod| pod.exempt = Some(Exemption::Headroom));
    exempt.run(10);
    assert!(exempt.writes.is_empty() && exempt.held("Unresizable"));

    let mut skipped = throttled();
    skipped.change_workload(0, |workload| workload.facts.skipped = true);
    skipped.run(10);
    assert!(skipped.writes.is_empty() && skipped.held("Skipped"));

    let mut excluded = throttled();
    excluded.change_policy(|policy| policy.containers.excluded = true);
    excluded.run(10);
    assert!(excluded.writes.is_empty());
}

#[test]
fn a_raise_steps_back_to_the_original_once_the_need_has_passed() {
    let mut world = throttled();
    world.change_policy(|policy| policy.containers.guard.step_back_after = Duration::from_mins(5));
    world.run(1200);
    assert_eq!(world.resizes(0).len(), 1, "it stays while the load does");
    world.run_at("20m", "20Mi", 1200);
    let limits: Vec<_> = world.resizes(0).iter().map(|size| size.cpu.limit.unwrap().0).collect();
    assert_eq!(limits, [600, 300, 200]);
}
