//! New pods: their size at admission, and the boost while they start.

use std::time::Duration;

use headroom_model::{Bytes, Millicores};
use headroom_sizing::{
    facts::WorkloadKind,
    settings::{Mode, Settings},
};

use crate::world::{World, boosted, container, oversized, quick, size};

fn boosting() -> World {
    World::with(boosted(), size("100m/200m", "64Mi/128Mi"), 0)
}

#[test]
fn a_deploy_keeps_its_size_and_needs_no_resize() {
    let mut world = World::with(quick(Mode::Auto), oversized(), 1);
    world.run(1800);
    world.change_workload(0, |workload| workload.facts.rolling_out = true);
    let new = world.create_pod();
    world.run(60);
    assert_eq!(world.spec(new), world.spec(0));
    assert_eq!(world.resizes(new), vec![]);
    assert_eq!(world.count("Reverted"), 0);
    assert_ne!(world.spec(new), oversized());
}

#[test]
fn a_new_pod_starts_with_the_memory_that_the_last_was_killed_for() {
    let mut world = World::guarded(size("100m/200m", "64Mi/64Mi"));
    world.run_at("20m", "100Mi", 20);
    let new = world.create_pod();
    assert_eq!(world.spec(new).memory.limit, Some(Bytes::mib(128)));
}

#[test]
fn admission_changes_nothing_when_paused_recommending_or_switched_off() {
    let switches: [fn(&mut Settings); 3] = [
        |settings| settings.paused = true,
        |settings| settings.mode = Mode::Recommend,
        |settings| settings.initial_sizing = false,
    ];
    for switch in switches {
        let mut world = World::with(quick(Mode::Auto), oversized(), 1);
        world.run(300);
        world.change_policy(switch);
        let new = world.create_pod();
        assert_eq!(world.spec(new), oversized());
    }
}

#[test]
fn the_users_edit_of_the_template_wins_at_admission() {
    let mut world = World::with(quick(Mode::Auto), oversized(), 1);
    world.run(1800);
    let edited = size("1500m/2", "64Mi/128Mi");
    world.change_app(|app| app.size = edited);
    let new = world.create_pod();
    assert_eq!(world.spec(new), edited);
}

#[test]
fn a_jobs_next_run_is_sized_from_the_earlier_ones() {
    let mut world = World::new(1);
    world.deploy(WorkloadKind::CronJob, quick(Mode::Auto), &[container("app", oversized())]);
    for _ in 0..6 {
        let run = world.create_pod();
        world.run(11);
        world.delete_pod(run);
        world.run(30);
    }
    assert!(world.spec(5).cpu.request < oversized().cpu.request && world.writes.is_empty());
}

#[test]
fn a_boost_lasts_from_admission_until_ready_even_across_a_restart_in_mid_rollout() {
    let mut world = boosting();
    world.add_pod(0, 0);
    world.run(5);
    world.change_workload(0, |workload| workload.facts.rolling_out = true);
    let pod = world.create_pod();
    world.load(pod, "2", "20Mi");
    world.run(30);
    world.restart_controller();
    world.run(30);
    assert_eq!((world.spec(pod), world.writes.len()), (size("300m/600m", "64Mi/128Mi"), 0));

    world.load(pod, "20m", "20Mi");
    world.run(1);
    world.change_pod(pod, |pod| pod.ready = true);
    world.run(5);
    assert_eq!((world.spec(pod), world.count("BoostEnded")), (size("100m/200m", "64Mi/128Mi"), 1));
}

#[test]
fn a_container_that_the_end_of_a_boost_would_restart_gets_none() {
    let mut world = boosting();
    world.change_policy(|policy| policy.allow_restart = true);
    let pod = world.add_pod_with(0, 0, |pod| {
        (pod.ready, pod.containers[0].restart_on_cpu_resize) = (false, true)
    });
    world.run(30);
    assert_eq!((world.spec(pod), world.writes.len()), (size("100m/200m", "64Mi/128Mi"), 0));
}

#[test]
fn a_boost_ends_in_a_sandbox_whose_containers_the_agent_cannot_see() {
    let mut world = boosting();
    let pod = world.create_pod();
    world.run(5);
    world.hide_container(pod, 0);
    world.change_pod(pod, |pod| pod.ready = true);
    world.run(5);
    assert_eq!(world.spec(pod), size("100m/200m", "64Mi/128Mi"));
}

#[test]
fn a_boost_that_ran_out_while_the_controller_was_down_is_ended() {
    let mut world = boosting();
    let pod = world.create_pod();
    world.now = world.now + Duration::from_mins(3);
    world.restart_controller();
    world.run(5);
    assert_eq!(world.spec(pod).cpu.request, Some(Millicores(100)));
    assert_eq!(world.count("BoostEnded"), 1);
}

#[test]
fn a_restarted_container_is_boosted_again_until_the_timeout() {
    let mut world = boosting();
    let pod = world.add_pod(0, 0);
    world.stop_container(pod, 0, false);
    world.pods[pod].slow_to_start = true;
    world.run(60);
    assert_eq!(world.spec(pod), size("300m/600m", "64Mi/128Mi"));
    world.run(90);
    assert_eq!(world.spec(pod), size("100m/200m", "64Mi/128Mi"));
}

#[test]
fn start_up_usage_does_not_inflate_the_steady_request() {
    let mut world = World::with(quick(Mode::Recommend), oversized(), 0);
    let pod = world.create_pod();
    world.load(pod, "1800m", "20Mi");
    world.run(60);
    world.load(pod, "20m", "20Mi");
    world.change_pod(pod, |pod| pod.ready = true);
    world.run(60);
    let advice = world.first_advice();
    assert!(advice.recommendation.target.cpu.request < Some(Millicores(100)), "{advice:?}");
}
