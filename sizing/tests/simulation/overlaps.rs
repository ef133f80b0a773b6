//! A second thing happens while a resize is under way. Random clusters found each of these.

use std::time::Duration;

use headroom_model::{Bytes, Evidence, Millicores};
use headroom_sizing::{
    facts::GuardrailResult,
    settings::{Boost, Mode, Reaction},
};

use crate::{
    apply::fill,
    world::{Fault, World, cutting_memory, oversized, quick, size, with_limits},
};

fn burstable() -> World {
    World::guarded(size("100m/400m", "64Mi/128Mi"))
}

/// Runs until the API server has taken the first planned cut.
fn being_cut(mut world: World) -> World {
    world.run_until(|world| world.resizes(0).len() == 1);
    world
}

fn report_near_limit(world: &mut World) {
    let evidence = Evidence::MemoryNearLimit { unreclaimable: Bytes::mib(60), growth: Bytes(0) };
    world.emit(0, world.event(0, 0, evidence));
}

#[test]
fn a_limit_that_is_deferred_behind_the_users_resize_waits_before_it_is_sent_again() {
    let mut world = burstable();
    fill(&mut world, "1/-", "1Mi/-");
    world.nodes[0].hidden.cpu = Millicores(6900);
    world.edit(0, size("180m/400m", "64Mi/128Mi"));
    world.run_at("20m", "150Mi", 80);
    assert_eq!((world.resizes(0).len(), world.count("ResizeWithdrawn")), (2, 1));
}

#[test]
fn a_wish_that_a_quota_cuts_back_to_the_refused_size_waits_too() {
    let mut world = burstable();
    world.set_quota(size("-/700m", "-/-"));
    world.nodes[0].broken = true;
    world.load(0, "800m", "20Mi");
    world.run_until(|world| world.count("ResizeWithdrawn") == 1);
    world.run(30);
    assert_eq!(world.resizes(0), ["100m/700m", "100m/400m"].map(|cpu| size(cpu, "64Mi/128Mi")));
}

#[test]
fn what_waited_behind_a_resize_that_cannot_be_withdrawn_goes_ahead_at_once() {
    let mut world = burstable();
    world.change_cluster(|cluster| cluster.minor_version = 33);
    world.nodes[0].broken = true;
    report_near_limit(&mut world);
    world.run(10);
    world.pods[0].runs[0].contended = true;
    world.load(0, "300m", "20Mi");
    world.run_until(|world| world.held("Stuck"));
    assert!(world.writes.last().unwrap().1.resize[0].to.cpu.request > Some(Millicores(100)));
}

#[test]
fn a_withdrawal_keeps_an_earlier_raise_that_the_node_has_taken() {
    let mut world = World::guarded(size("200m/200m", "128Mi/128Mi"));
    world.load(0, "300m", "20Mi");
    world.run_until(|world| world.resizes(0).len() == 1);
    world.load(0, "700m", "20Mi");
    world.run_until(|world| world.writes.len() == 2);
    world.nodes[0].broken = true;
    world.run_until(|world| world.count("ResizeWithdrawn") == 1);
    assert_eq!((world.count("ResizeConfirmed"), world.spec(0)), (0, world.resizes(0)[0]));
}

#[test]
fn a_withdrawal_does_not_grow_a_request_that_the_node_has_cut() {
    let mut world = being_cut(World::with(quick(Mode::Auto), oversized(), 1));
    world.run_until(|world| world.pods[0].runs[0].enforced == world.spec(0));
    report_near_limit(&mut world);
    world.nodes[0].broken = true;
    world.run_until(|world| world.count("ResizeWithdrawn") > 0);
    assert_eq!(world.resizes(0)[2], world.resizes(0)[0]);
}

#[test]
fn a_cut_that_the_status_shows_is_not_given_back_into_room_that_has_been_taken() {
    let mut world = being_cut(World::with(with_limits(Mode::Auto), oversized(), 1));
    world.nodes[0].mute = true;
    world.run(4);
    fill(&mut world, "7500m/-", "1Mi/-");
    world.judge(vec![GuardrailResult::Breach]);
    world.run(4);
    assert_eq!(world.spec(0).cpu.request, Some(Millicores(500)));
}

#[test]
fn a_revert_does_not_wait_for_cgroups_that_the_kubelet_has_done_with() {
    let mut world = being_cut(World::with(quick(Mode::Auto), oversized(), 1));
    world.run(5);
    report_near_limit(&mut world);
    world.nodes[0].mute = true;
    world.run(4);
    world.judge(vec![GuardrailResult::Breach]);
    world.run(1);
    assert_eq!(world.spec(0).cpu, oversized().cpu);
}

#[test]
fn a_cut_that_takes_effect_despite_its_withdrawal_is_taken_back_as_urgent_work() {
    let mut world = World::with(quick(Mode::Auto), oversized(), 1);
    world.nodes[0].broken = true;
    world.run_until(|world| world.writes.len() == 2);
    world.nodes[0].broken = false;
    world.faults.extend([Fault::LostRequest; 4]);
    world.run_until(|world| world.resizes(0).len() == 2);
    assert!(world.spec(0) == oversized() && world.writes.last().unwrap().1.urgent);
}

#[test]
fn relief_overtakes_a_raised_request_without_lowering_it() {
    let mut settings = quick(Mode::Auto);
    settings.containers.boost = Some(Boost { multiplier: 2.0, duration: Duration::from_secs(20) });
    settings.initial_sizing = false;
    let mut world = World::with(settings, size("200m/200m", "128Mi/128Mi"), 0);
    world.nodes[0].broken = true;
    world.create_pod();
    world.run(25);
    report_near_limit(&mut world);
    world.run(1);
    assert_eq!(world.spec(0), size("400m/400m", "160Mi/160Mi"));
}

#[test]
fn an_edit_between_a_record_and_its_resize_keeps_the_way_back() {
    let mut world = burstable();
    world.run_at("500m", "20Mi", 10);
    world.faults.push_back(Fault::LostResize);
    world.load(0, "1200m", "20Mi");
    world.run_until(|world| world.faults.is_empty());
    world.kill_leader();
    world.edit(0, size("100m/600m", "100Mi/128Mi"));
    world.elect(0);
    world.run(5);
    assert_eq!(world.undo_record().original, size("100m/400m", "100Mi/128Mi"));
}

#[test]
fn a_guaranteed_pods_baseline_stays_guaranteed_under_a_raise() {
    let settings = cutting_memory(with_limits(Mode::Auto));
    let mut world = World::with(settings, size("200m/200m", "128Mi/128Mi"), 1);
    world.run_at("260m", "20Mi", 300);
    let baselines = world
        .writes
        .iter()
        .filter_map(|(_, write)| Some(write.record.as_ref()?.containers["app"].baseline));
    assert!(world.count("Raised") > 0 && world.count("Resized") > 0);
    assert!(baselines.into_iter().all(|baseline| baseline.cpu.request == baseline.cpu.limit));
}

#[test]
fn a_step_back_allows_for_the_time_that_neighbours_keep_it_waiting() {
    let mut world = World::guarded(size("400m/420m", "64Mi/128Mi"));
    world.change_policy(|policy| policy.containers.guard.cpu_contention = Reaction::Report);
    world.run_at("900m", "20Mi", 10);
    world.pods[0].runs[0].contended = true;
    world.run_at("480m", "20Mi", 3 * 3600);
    assert!(world.count("SteppedBack") > 0 && world.spec(0).cpu.limit > Some(Millicores(620)));
}
