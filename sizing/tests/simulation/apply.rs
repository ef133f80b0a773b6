//! Getting a size onto the node, when the node or the API server will not have it.

use headroom_api::built_in_settings;
use headroom_model::{Bytes, Millicores};
use headroom_sizing::{
    facts::{PodPhase, StoredRecord, WorkloadKind},
    settings::Mode,
};

use crate::world::{Fault, World, auto, container, cutting_memory, quick, size, with_limits};

/// Adds a pod that no policy changes, and gives its index.
pub(crate) fn fill(world: &mut World, cpu: &str, memory: &str) -> usize {
    let app = [container("filler", size(cpu, memory))];
    let filler = world.deploy(WorkloadKind::Deployment, built_in_settings(), &app);
    world.add_pod(filler, 0)
}

/// Makes a pod that is throttled and contended at once.
fn starved() -> World {
    let mut world = World::guarded(size("100m/400m", "64Mi/128Mi"));
    world.pods[0].runs[0].contended = true;
    world.load(0, "800m", "20Mi");
    world
}

fn shrinking_memory() -> World {
    let settings = cutting_memory(quick(Mode::Auto));
    World::with(settings, size("1/1", "1Gi/1Gi"), 1)
}

#[test]
fn a_full_node_holds_a_raise_until_there_is_room() {
    let mut world = World::guarded(size("200m/200m", "128Mi/128Mi"));
    let filler = fill(&mut world, "7800m/-", "1Mi/-");
    world.run_at("500m", "20Mi", 60);
    assert!(world.resizes(0).is_empty() && world.held("NodeFull"));
    world.pods[filler].deleted = true;
    world.change_pod(filler, |pod| pod.phase = PodPhase::Finished);
    world.run(5);
    assert_eq!(world.resizes(0), [size("600m/600m", "128Mi/128Mi")]);
}

#[test]
fn raised_memory_limits_share_what_the_node_has_left() {
    let mut world = World::with(auto(), size("100m/-", "1Gi/1Gi"), 3);
    fill(&mut world, "1m/-", "12544Mi/-");
    (0..3).for_each(|pod| world.load(pod, "20m", "3Gi"));
    world.run(60);
    let limits: Vec<_> = (0..3).map(|pod| world.spec(pod).memory.limit.unwrap()).collect();
    assert_eq!(limits, [Bytes::mib(1536), Bytes::mib(1280), Bytes::mib(1024)]);
}

#[test]
fn an_init_container_holds_room_that_only_its_own_pod_can_grow_into() {
    let mut world = World::with(auto(), size("200m/200m", "128Mi/128Mi"), 1);
    world.add_init_container(0, size("7800m/7800m", "1Gi/1Gi"));
    world.add_pod(0, 0);
    (0..2).for_each(|pod| world.load(pod, "500m", "20Mi"));
    world.run(5);
    let requests = [0, 1].map(|pod| world.spec(pod).cpu.request);
    assert_eq!(requests, [200, 600].map(|cpu| Some(Millicores(cpu))));
}

#[test]
fn the_limit_goes_first_and_a_request_that_stays_deferred_is_withdrawn() {
    let mut world = starved();
    fill(&mut world, "1/-", "1Mi/-");
    world.nodes[0].hidden.cpu = Millicores(6900);
    world.run(60);
    let expected = ["100m/960m", "180m/960m", "100m/960m"].map(|cpu| size(cpu, "64Mi/128Mi"));
    assert_eq!(world.resizes(0), expected);
    assert!(world.held("Deferred"));

    world.nodes[0].hidden.cpu = Millicores(0);
    world.run(120);
    assert!(world.pods[0].runs[0].enforced.cpu.request >= Some(Millicores(180)));
}

#[test]
fn a_deferred_request_is_withdrawn_at_once_to_let_a_memory_raise_through() {
    let mut world = starved();
    fill(&mut world, "1/-", "1Mi/-");
    world.nodes[0].hidden.cpu = Millicores(6900);
    world.run(10);
    world.run_at("800m", "150Mi", 6);
    assert_eq!(world.pods[0].runs[0].enforced.memory.limit, Some(Bytes::mib(192)));
}

#[test]
fn an_infeasible_size_is_withdrawn_and_never_sent_again() {
    let mut world = World::guarded(size("200m/200m", "128Mi/128Mi"));
    world.nodes[0].hidden.cpu = Millicores(7700);
    world.run_at("500m", "20Mi", 7200);
    assert_eq!(
        world.resizes(0),
        [size("600m/600m", "128Mi/128Mi"), size("200m/200m", "128Mi/128Mi")]
    );
    assert_eq!(world.status().held[0].hold.reason(), "Infeasible");
}

#[test]
fn a_stuck_resize_is_withdrawn_and_tried_again_later() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.nodes[0].broken = true;
    world.load(0, "500m", "20Mi");
    world.run_until(|world| world.held("Stuck"));
    assert_eq!(world.spec(0), size("100m/200m", "64Mi/128Mi"));
    assert_eq!(world.count("ResizeConfirmed"), 0);
    world.nodes[0].broken = false;
    world.run_until(|world| world.count("ResizeConfirmed") == 1);
}

/// Makes a pod whose container is killed at 64Mi, and is down when the raise reaches the kubelet.
fn left_behind() -> World {
    let mut world = World::guarded(size("100m/200m", "64Mi/64Mi"));
    world.nodes[0].forgetful = true;
    world.load(0, "20m", "100Mi");
    world
}

fn memory_limits(world: &World) -> Vec<Option<Bytes>> {
    world.resizes(0).iter().map(|size| size.memory.limit).collect()
}

#[test]
fn a_raise_that_missed_the_pods_cgroup_is_nudged_in_while_the_container_is_up() {
    let mut world = left_behind();
    world.run(5);
    assert_eq!(world.count("ResizeConfirmed"), 0);
    world.run_at("20m", "20Mi", 200);
    assert_eq!(memory_limits(&world), [128, 129].map(|mib| Some(Bytes::mib(mib))));
    assert_eq!(world.pods[0].cgroup.memory.limit, Some(Bytes::mib(129)));
    assert_eq!(world.count("ResizeConfirmed"), 1);
    assert_eq!(world.status().held, []);
}

#[test]
fn a_raise_to_the_most_that_is_allowed_is_nudged_in_by_its_request() {
    let mut world = World::guarded(size("100m/200m", "32Mi/64Mi"));
    world.nodes[0].forgetful = true;
    world.change_namespace(|shop| shop.container_range.memory.max = Some(Bytes::mib(81)));
    world.run_at("20m", "70Mi", 5);
    world.run_at("20m", "20Mi", 200);
    assert_eq!(world.pods[0].cgroup.memory.limit, Some(Bytes::mib(81)));
}

#[test]
fn a_cpu_limit_that_missed_the_pods_cgroup_is_nudged_in_too() {
    let mut world = World::guarded(size("100m/200m", "64Mi/64Mi"));
    world.nodes[0].forgetful = true;
    world.run_at("500m", "20Mi", 1);
    world.stop_container(0, 0, false);
    world.run(200);
    assert_eq!(world.pods[0].cgroup.cpu.limit, Some(Millicores(610)));
}

#[test]
fn a_container_that_the_kubelet_never_sees_running_is_nudged_ten_times_and_reported() {
    let mut world = left_behind();
    world.run(3600);
    let nudged: Vec<_> = (128..=138).map(|mib| Some(Bytes::mib(mib))).collect();
    assert_eq!(memory_limits(&world), nudged, "more kills at the old limit raise nothing");
    assert_eq!(world.count("ResizeConfirmed"), 0);
    let held = &world.status().held;
    assert!(held[0].hold.to_string().ends_with("delete the pod"), "{held:?}");
}

#[test]
fn a_write_is_retried_through_every_passing_fault_and_reported_once_it_is_made() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.faults.extend([Fault::Conflict, Fault::LostRequest, Fault::LostResize]);
    world.run_at("500m", "20Mi", 4);
    assert_eq!(world.count("Raised"), 0);
    world.run(20);
    assert_eq!((world.spec(0).cpu.limit, world.count("Raised")), (Some(Millicores(600)), 1));
}

#[test]
fn the_room_of_a_stuck_resize_is_kept_until_the_kubelet_could_have_reported_it() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    let other = world.add_pod(0, 0);
    world.change_node(0, |node| node.allocatable.memory = Bytes::mib(200));
    world.nodes[0].broken = true;
    world.run_at("20m", "150Mi", 30);
    world.load(other, "20m", "150Mi");
    world.run_until(|world| world.count("ResizeWithdrawn") == 1);
    world.run(10);
    assert_eq!(world.resizes(other), []);
    world.run(10);
    assert_eq!(world.resizes(other), [size("100m/200m", "64Mi/192Mi")]);
}

#[test]
fn a_write_whose_answer_was_lost_is_not_taken_for_the_users_edit() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.faults.push_back(Fault::LostAnswer);
    world.run_at("500m", "20Mi", 20);
    assert_eq!(world.undo_record().original, size("100m/200m", "64Mi/128Mi"));
    assert_eq!((world.resizes(0).len(), world.count("ResizeConfirmed")), (1, 1));
}

#[test]
fn the_users_own_resize_that_the_kubelet_holds_up_is_reported_and_left_alone() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.nodes[0].broken = true;
    world.edit(0, size("200m/400m", "64Mi/128Mi"));
    world.run(600);
    assert_eq!(world.spec(0), size("200m/400m", "64Mi/128Mi"));
    assert!(world.status().held.iter().any(|held| held.hold.reason() == "Stuck"));
}

#[test]
fn a_conflict_is_tried_again_at_once_only_if_the_pod_has_changed() {
    for (fault, attempts) in [(Fault::Conflict, 12), (Fault::BaselessConflict, 5)] {
        let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
        world.faults.extend([fault; 20]);
        world.run_at("500m", "20Mi", 12);
        assert_eq!(world.writes.len(), attempts, "{fault:?}");
    }
}

#[test]
fn a_refused_write_backs_off_instead_of_looping() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.faults.extend([Fault::Forbidden; 100]);
    world.run_at("500m", "20Mi", 3600);
    let attempts = world.writes.iter().filter(|(_, write)| !write.resize.is_empty()).count();
    assert!(world.held("Rejected") && attempts <= 6, "{attempts} attempts");
}

#[test]
fn a_container_is_restarted_for_a_resize_only_if_the_policy_asks() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.change_pod(0, |pod| pod.containers[0].restart_on_cpu_resize = true);
    world.run_at("500m", "20Mi", 10);
    assert!(world.resizes(0).is_empty() && world.held("WouldRestart"));
    world.change_policy(|policy| policy.allow_restart = true);
    world.run(10);
    assert_eq!(world.count("Raised"), 1);
}

#[test]
fn a_pod_with_an_unreadable_record_is_left_alone_and_reported() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.change_pod(0, |pod| pod.record = StoredRecord::Unreadable("it is of version 9".into()));
    world.run_at("500m", "20Mi", 10);
    assert!(world.writes.is_empty() && world.held("UnreadableRecord"));
}

#[test]
fn a_memory_limit_is_not_lowered_into_the_page_cache() {
    let mut world = shrinking_memory();
    world.pods[0].runs[0].page_cache = Bytes::mib(900);
    world.run(600);

    assert_eq!(world.spec(0).memory.limit, Some(Bytes::gib(1)));
    world.pods[0].runs[0].page_cache = Bytes(0);
    world.run_until(|world| world.spec(0).memory.limit < Some(Bytes::gib(1)));
}

#[test]
fn on_1_33_a_guaranteed_pod_keeps_its_memory_and_still_gives_up_cpu() {
    let mut world = World::with(cutting_memory(quick(Mode::Auto)), size("2/2", "1Gi/1Gi"), 1);
    world.change_cluster(|cluster| cluster.minor_version = 33);
    world.run(100);
    assert_eq!(world.spec(0), size("1/1", "1Gi/1Gi"));
}

#[test]
fn a_raise_is_not_stepped_back_into_the_page_cache() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.run_at("20m", "120Mi", 10);
    world.load(0, "20m", "20Mi");
    world.pods[0].runs[0].page_cache = Bytes::mib(130);
    world.run(4000);
    assert_eq!(world.resizes(0), [size("100m/200m", "64Mi/160Mi")]);
    world.pods[0].runs[0].page_cache = Bytes(0);
    world.run(7300);
    assert_eq!(world.spec(0).memory.limit, Some(Bytes::mib(128)));
}

#[test]
fn a_nudge_is_only_reported_where_a_kill_is() {
    let mut world = left_behind();
    world.run(5);
    let report = headroom_sizing::settings::Reaction::Report;
    world.change_policy(|policy| policy.containers.guard.oom_kill = report);
    world.run(200);
    assert_eq!(memory_limits(&world), [Some(Bytes::mib(128))]);
    assert!(world.count("WouldRaise") > 0);
}

#[test]
fn a_resize_whose_answer_is_lost_is_announced_and_logged_once_it_shows() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.faults.push_back(Fault::LostAnswer);
    world.run_at("500m", "20Mi", 30);
    assert_eq!((world.count("Raised"), world.status().record.history.entries().len()), (1, 1));
}

#[test]
fn a_refused_cut_of_memory_stops_neither_a_cut_of_cpu_nor_the_guard() {
    let mut settings = quick(Mode::Auto);
    settings.containers.tuning.memory.allow_decrease = true;
    let mut world = World::with(settings, size("1/2", "64Mi/128Mi"), 1);
    world.nodes[0].has_swap = true;
    world.run(1800);
    assert!(world.held("Infeasible") && world.spec(0).cpu.request < Some(Millicores(50)));
    world.run_at("20m", "150Mi", 20);
    assert_eq!(world.spec(0).memory, size("-/-", "64Mi/192Mi").memory);
}

#[test]
fn a_refused_cut_of_exclusive_cores_leaves_every_kill_answered() {
    let settings = with_limits(Mode::Auto);
    let mut world = World::with(settings, size("2/2", "128Mi/128Mi"), 1);
    world.nodes[0].pins_cores = true;
    world.run_until(|world| world.held("Infeasible"));
    world.run_at("20m", "250Mi", 60);
    assert!(world.spec(0).memory.limit > Some(Bytes::mib(250)), "{}", world.spec(0));
}
