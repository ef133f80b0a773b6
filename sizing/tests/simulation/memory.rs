//! Memory that is added for a spike or for cache, and taken back.

use std::time::Duration;

use headroom_model::{Bytes, Evidence, Ratio, Runtime, RuntimeKind};
use headroom_sizing::settings::Mode;

use crate::world::{World, quick, size};

const DAY: u64 = 24 * 3600;

/// Makes a pod that reads this many MiB of files, beside 20Mi of its own memory.
fn reader(mib: u64) -> World {
    let mut settings = quick(Mode::Auto);
    settings.containers.tuning.memory.allow_decrease = true;
    let mut world = World::with(settings, size("20m/-", "100Mi/128Mi"), 1);
    world.pods[0].runs[0].reads = Bytes::mib(mib);
    world
}

fn limits(world: &World) -> Vec<u64> {
    let sizes = world.resizes(0).into_iter();
    let mut limits: Vec<_> = sizes.map(|size| size.memory.limit.unwrap().0 >> 20).collect();
    limits.dedup();
    limits
}

#[test]
fn after_a_spike_and_eight_calm_days_a_workload_has_its_original_size() {
    let original = size("20m/-", "64Mi/128Mi");
    let mut world = World::guarded(original);
    world.run(5 * 3600);
    world.run_at("20m", "200Mi", 2 * 3600);
    world.run_at("20m", "20Mi", 6 * DAY);
    let kept = world.spec(0).memory;
    assert!(kept.limit > Some(Bytes::mib(200)), "a weekly spike must still fit {kept}");
    assert!(kept.request > original.memory.request);
    world.run(2 * DAY);
    assert_eq!(world.spec(0).memory, original.memory);
    let next = world.create_pod();
    assert_eq!(world.spec(next).memory, original.memory);
}

#[test]
fn a_limit_is_raised_for_hot_data_until_the_refaults_stop_and_no_further() {
    let mut world = reader(250);
    world.run(3600);
    assert_eq!(limits(&world), [192, 288]);
    assert_eq!(world.spec(0).memory.request, Some(Bytes::mib(128)), "all of the planned limit");
}

#[test]
fn a_raise_that_does_not_lessen_refaults_is_the_last_and_the_request_falls() {
    let mut world = reader(100_000);
    world.run(3600);
    world.save_history();
    world.restart_controller();
    world.run(3600);
    assert_eq!(limits(&world), [192]);
    assert!(world.held("FutileRaise"));
    assert!(world.spec(0).memory.request < Some(Bytes::mib(32)), "{}", world.spec(0));
    assert!(world.resizes(0).iter().all(|size| size.memory.request <= Some(Bytes::mib(100))));
}

#[test]
fn a_small_fall_in_refaults_earns_another_raise_but_no_request() {
    let mut world = reader(400);
    for _ in 0..600 {
        world.run(1);
        if limits(&world) == [192, 288] {
            world.pods[0].runs[0].reads = Bytes::mib(100_000);
        }
    }
    assert_eq!(limits(&world), [192, 288]);
    assert!(world.resizes(0).iter().all(|size| size.memory.request <= Some(Bytes::mib(100))));
}

#[test]
fn cache_that_fits_raises_nothing() {
    let mut world = reader(100);
    world.run(3600);
    assert_eq!(world.spec(0).memory, size("-/-", "100Mi/128Mi").memory);
}

#[test]
fn recommend_mode_advises_room_for_cache_that_is_missed() {
    let mut world = reader(250);
    world.change_policy(|policy| policy.mode = Mode::Recommend);
    world.run(600);
    let advice = &world.first_advice().recommendation;
    assert_eq!(advice.target.memory.request, Some(Bytes::mib(128)));
    assert_eq!(advice.memory.unwrap().needed_cache, Bytes::mib(108));
}

#[test]
fn a_stall_grows_a_limit_only_if_the_limit_is_its_cause() {
    let cases = [(0, 10, 118, 128), (5, 10, 118, 192), (5, 10, 20, 128), (0, 110, 18, 160)];
    for (refaulted, unreclaimable, cache, limit) in cases {
        let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
        let evidence = Evidence::MemoryPressure {
            stalled: Ratio::percent(30),
            refaulted: Bytes::mib(refaulted),
            unreclaimable: Bytes::mib(unreclaimable),
            cache: Some(Bytes::mib(cache)),
            usage: None,
        };
        world.emit(0, world.event(0, 0, evidence));
        world.run(10);
        assert_eq!(world.spec(0).memory.limit, Some(Bytes::mib(limit)), "{evidence}");
    }
}

#[test]
fn a_raise_stays_while_a_jvm_runs_that_sized_its_heap_from_it() {
    for (restarts, limit) in [(false, 128), (true, 160)] {
        let mut settings = quick(Mode::Auto);
        settings.containers.guard.step_back_after = Duration::from_mins(1);
        let mut world = World::with(settings, size("20m/-", "64Mi/128Mi"), 1);
        world.pods[0].runs[0].runtime = Runtime::of_kind(Some(RuntimeKind::Java));
        world.run_at("20m", "120Mi", 20);
        if restarts {
            world.stop_container(0, 0, false);
        }
        world.run_at("20m", "20Mi", 1800);
        assert_eq!(world.spec(0).memory.limit, Some(Bytes::mib(limit)));
    }
}
