//! The probe of page cache: who may be probed, and what its result frees.

use headroom_model::Bytes;
use headroom_sizing::settings::Mode;

use crate::world::{World, quick, size};

/// A container of 20Mi with 400Mi of cache, of which it reads 50Mi.
fn cached(mode: Mode, probe_cache: bool) -> World {
    let mut settings = quick(mode);
    settings.containers.probe_cache = probe_cache;
    settings.containers.tuning.memory.allow_decrease = true;
    let mut world = World::with(settings, size("100m/-", "512Mi/1Gi"), 1);
    let run = &mut world.pods[0].runs[0];
    (run.page_cache, run.reads) = (Bytes::mib(350), Bytes::mib(50));
    world.run(1800);
    world
}

fn request_mib(world: &World) -> u64 {
    world.spec(0).memory.request.unwrap().0 >> 20
}

#[test]
fn only_the_cache_in_use_holds_up_a_request_once_the_rest_is_shown_to_be_cold() {
    assert!(request_mib(&cached(Mode::Auto, false)) > 420);
    let mut world = cached(Mode::Auto, true);
    assert!((70..90).contains(&request_mib(&world)), "{}", world.spec(0));

    world.pods[0].runs[0].reads = Bytes::mib(700);
    world.run(900);
    assert_eq!(request_mib(&world), 512, "the cut is taken back, and cache adds nothing to it");
}

#[test]
fn nothing_is_probed_in_observe_in_a_pause_or_before_it_is_ready() {
    let is_probed = |world: &World| world.pods[0].runs[0].is_probed;
    assert!(!is_probed(&cached(Mode::Observe, true)));
    let mut world = cached(Mode::Recommend, true);
    assert!(is_probed(&world));
    world.change_pod(0, |pod| pod.ready = false);
    assert!(!is_probed(&world));
    world.change_pod(0, |pod| pod.ready = true);
    world.change_cluster(|cluster| cluster.paused = true);
    world.run(2);
    assert!(!is_probed(&world));
}

#[test]
fn the_status_names_what_a_node_lacks_for_it() {
    let mut world = cached(Mode::Auto, true);
    for (can_brake, cause) in [(true, "Linux 5.19"), (false, "agent.brake.enabled")] {
        (world.nodes[0].can_brake, world.nodes[0].has_memory_reclaim) = (can_brake, false);
        world.connect(0);
        world.run(60);
        let held = world.status().held.iter().find(|held| held.hold.reason() == "NoCacheProbe");
        assert!(held.unwrap().hold.to_string().contains(cause) && !world.pods[0].runs[0].is_probed);
    }
}
