//! CPU requests on a busy node.

use headroom_model::{Evidence, Millicores, Ratio};
use headroom_sizing::{outcome::Raises, settings::Mode};

use crate::world::{World, quick, size};

fn contended(request: &str, wanted: &str) -> World {
    let mut world = World::guarded(size(&format!("{request}/1"), "64Mi/128Mi"));
    world.run(240);
    world.pods[0].runs[0].contended = true;
    world.load(0, wanted, "20Mi");
    world
}

fn requests(world: &World) -> Vec<u64> {
    world.resizes(0).iter().map(|size| size.cpu.request.unwrap().0).collect()
}

#[test]
fn a_raise_adds_the_share_of_time_that_was_lost_and_leaves_the_limit() {
    for (wanted, raised) in [("170m", "150m/1"), ("250m", "160m/1"), ("900m", "190m/1")] {
        let mut world = contended("100m", wanted);
        world.run(50);
        assert_eq!(world.resizes(0), [size(raised, "64Mi/128Mi")]);
    }
}

#[test]
fn contention_that_lasts_is_answered_again_until_it_is_bearable() {
    let mut world = contended("100m", "500m");
    world.run(1800);
    assert_eq!(requests(&world), [180, 300, 400]);
}

#[test]
fn the_least_raise_is_one_step_of_the_pods_weight() {
    let weight = |millicores: u64| 1 + ((millicores * 1024 / 1000).max(2) - 2) * 9999 / 262_142;
    for request in [1, 5, 20, 29, 40] {
        let mut world = contended(&format!("{request}m"), "100m");
        world.run(10);
        assert!(weight(requests(&world)[0]) > weight(request), "{:?}", requests(&world));
    }
}

#[test]
fn a_raise_goes_back_once_the_contention_is_over() {
    let mut world = contended("100m", "250m");
    world.run(1800);
    world.pods[0].runs[0].contended = false;
    world.run(400);
    assert_eq!(requests(&world), [160, 100]);
}

#[test]
fn a_raise_that_turns_out_to_be_the_cure_is_taken_back_only_once() {
    let mut world = contended("200m", "200m");
    world.change_policy(|policy| policy.thresholds.cpu_pressure = Ratio::ONE);
    world.run_at("380m", "20Mi", 3 * 3600);
    assert_eq!(requests(&world), [300, 200, 300]);
    world.stop_container(0, 0, false);
    world.run(1800);
    assert_eq!(requests(&world), [300, 200, 300], "a restart is no reason to try again");
}

#[test]
fn a_raise_during_start_up_is_made_once_and_ends_with_it() {
    let mut world = contended("100m", "20m");
    let pod = world.create_pod();
    world.pods[pod].runs[0].contended = true;
    world.load(pod, "900m", "20Mi");
    world.run(300);
    assert_eq!(world.spec(pod).cpu.request, Some(Millicores(190)));
    world.change_pod(pod, |pod| pod.ready = true);
    world.load(pod, "20m", "20Mi");
    world.run(185);
    assert_eq!(world.spec(pod).cpu.request, Some(Millicores(100)));
}

#[test]
fn the_status_shows_the_size_in_force_and_why() {
    let settings = quick(Mode::Auto);
    let mut world = World::with(settings, size("100m/1", "64Mi/128Mi"), 1);
    world.run(20);
    world.pods[0].runs[0].contended = true;
    world.run_at("250m", "20Mi", 6);
    let advice = world.first_advice();
    assert_eq!(advice.in_force, size("160m/1", "64Mi/128Mi"));
    assert_eq!(advice.raises, Raises { contention: true, ..Raises::default() });
}

/// Makes a pod whose request is on the way down from a spike, with the first cut on trial.
fn after_a_spike() -> World {
    let mut world = World::with(quick(Mode::Auto), size("300m/2", "64Mi/128Mi"), 1);
    world.run_at("1100m", "20Mi", 900);
    let raised = world.spec(0).cpu.request;
    assert!(raised > Some(Millicores(1100)), "{raised:?}");
    world.load(0, "100m", "20Mi");
    world.run_until(|world| world.spec(0).cpu.request < raised);
    world.run(5);
    world
}

#[test]
fn a_cut_is_not_blamed_for_waiting_while_the_request_covers_the_demand() {
    let mut world = after_a_spike();
    let waiting = Evidence::CpuPressure { waiting: Ratio::percent(40), usage: Millicores(100) };
    world.emit(0, world.event(0, 0, waiting));
    world.run(3);
    assert_eq!(world.count("Reverted"), 0);
}

#[test]
fn a_revert_keeps_what_was_added_for_no_longer_than_the_history_window() {
    let mut world = after_a_spike();
    world.pods[0].runs[0].contended = true;
    world.load(0, "1900m", "20Mi");
    world.run_until(|world| world.count("Reverted") == 1);
    world.run_at("100m", "20Mi", 3600);
    assert!(world.spec(0).cpu.request <= Some(Millicores(300)), "{}", world.spec(0));
}
