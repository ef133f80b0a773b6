//! An HPA's `minReplicas` and its pods' requests, changed as one.

use headroom_model::{Amount, Millicores};
use headroom_sizing::{
    engine::Input,
    outcome::HpaAdvice,
    record::{MinPhase, Revert},
    settings::Mode,
};

use crate::world::{Hpa, World, quick, size};

/// A pod's target is 200m, so the load needs two.
const HPA: Hpa = Hpa { target_percent: 50, max: 12 };
const LOAD: u64 = 380;

/// Eight replicas of 400m, which is the HPA's minimum.
fn idle_at_eight(enabled: bool) -> World {
    let mut settings = quick(Mode::Auto);
    (settings.hpa_tuning.enabled, settings.hpa_tuning.min_replicas) = (enabled, 2);
    let mut world = World::with(settings, size("400m/1", "64Mi/128Mi"), 8);
    world.set_auto_tune(0, HPA.target_percent, enabled);
    world.set_min_replicas(0, 8);
    world.workloads[0].scaled = Some((HPA, LOAD));
    world
}

fn on_trial_at_four() -> World {
    let mut world = idle_at_eight(true);
    world.run_until(|world| world.replicas(0).len() == 4);
    assert_eq!(world.status().record.lowered_min().unwrap().phase, MinPhase::OnTrial);
    world
}

fn settled() -> World {
    let mut world = idle_at_eight(true);
    world.run(1800);
    assert_eq!(world.min_replicas(0), 2);
    world
}

fn requests(world: &World) -> Vec<Millicores> {
    world.live().into_iter().map(|pod| world.spec(pod).cpu.request.unwrap()).collect()
}

fn advice(world: &World) -> HpaAdvice {
    world.status().hpa.unwrap()
}

#[test]
fn the_minimum_falls_by_halves_and_only_once_the_pods_have_room_for_the_load() {
    let (mut world, mut counts) = (idle_at_eight(true), vec![8]);
    for _ in 0..1800 {
        world.run(1);
        let now = requests(&world);
        if counts.last() != Some(&now.len()) {
            let share = Millicores(LOAD / now.len() as u64);
            assert!(now.iter().all(|&request| request > share), "{share} meets {now:?}");
            counts.push(now.len());
        }
    }
    assert_eq!(counts, [8, 4, 2]);
    assert!(requests(&world).iter().all(|&it| it < Millicores(250)), "{:?}", requests(&world));
    assert_eq!((advice(&world).written_min, advice(&world).min), (8, 2));
    assert_eq!(world.count("Reverted"), 0);
}

#[test]
fn above_the_users_minimum_the_counts_are_those_without_headroom() {
    for load in [1900, 2300] {
        let counts = [Mode::Observe, Mode::Auto].map(|mode| {
            let mut world = idle_at_eight(true);
            world.change_policy(|policy| policy.mode = mode);
            world.workloads[0].scaled = None;
            world.autoscale(HPA, LOAD, 1800);
            world.autoscale(HPA, load, 900)
        });
        assert_eq!(counts[0], counts[1]);
    }
}

#[test]
fn no_request_falls_under_what_a_pod_uses_at_the_target() {
    let mut world = idle_at_eight(true);
    world.set_min_replicas(0, 1);
    world.workloads[0].scaled = Some((HPA, 1000));
    world.run(1800);
    // The target is 200m, and that is to be 85% of the request at most.
    assert!(
        requests(&world).iter().all(|it| (236..260).contains(&it.get())),
        "{:?}",
        requests(&world)
    );
    assert!(advice(&world).target_percent.is_some_and(|percent| (77..=85).contains(&percent)));
}

#[test]
fn a_request_rises_above_the_original_only_once_the_hpa_can_add_no_replica() {
    let mut world = settled();
    world.workloads[0].scaled = None;
    world.live().into_iter().for_each(|pod| world.load(pod, "900m", "20Mi"));
    world.run(600);
    assert_eq!(requests(&world), [Millicores(400); 2]);
    world.autoscale(HPA, 6000, 900);
    assert!(requests(&world).iter().all(|&it| it > Millicores(500)), "{:?}", requests(&world));
}

#[test]
fn it_stays_above_a_disruption_budget_and_the_floor_and_follows_them_up() {
    let mut world = idle_at_eight(true);
    world.set_budget(0, 2);
    world.run(1800);
    assert_eq!(world.min_replicas(0), 3);
    world.set_budget(0, 4);
    world.run(30);
    assert_eq!(world.min_replicas(0), 5);
    world.change_policy(|policy| (policy.hpa_tuning.min_replicas, policy.paused) = (6, true));
    world.run(30);
    assert_eq!(world.min_replicas(0), 6);
}

#[test]
fn the_minimum_stays_while_a_pod_keeps_being_killed() {
    let mut world = idle_at_eight(true);
    world.pods[0].runs[0].memory_wanted = "100Gi".parse().unwrap();
    for _ in 0..1800 {
        world.run(1);
        assert_eq!(world.min_replicas(0), 8);
    }
}

#[test]
fn one_kill_delays_the_next_step_although_its_pod_and_the_leader_are_gone() {
    let mut world = idle_at_eight(true);
    world.run(200);
    let killed = world.now;
    world.run_at("20m", "150Mi", 5);
    world.delete_pod(0);
    world.add_pod(0, 0);
    world.restart_controller();
    world.run_until(|world| world.status().record.lowered_min().is_some());
    // That is nearly the history window, and twice the cooldown.
    assert!(world.now.since(killed).as_secs() >= 240, "{:?}", world.now.since(killed));
}

#[test]
fn harm_in_the_trial_takes_back_the_minimum_and_the_sizes_also_after_a_failover() {
    for fails_over in [false, true] {
        let mut world = on_trial_at_four();
        let pod = world.live()[0];
        let before = world.pods[pod].facts.record.found().unwrap().containers["app"].last_good;
        if fails_over {
            world.restart_controller();
            world.run(2);
        }
        world.pods[pod].runs[0].memory_wanted = "200Mi".parse().unwrap();
        world.run(20);
        assert_eq!((world.min_replicas(0), world.replicas(0).len()), (8, 8));
        assert!(world.count("Reverted") > 0 && !world.spec(pod).is_below(before));
        world.run(200);
        assert_eq!(world.min_replicas(0), 8, "it has not watched the load again first");
    }
}

#[test]
fn a_trial_goes_on_under_the_next_controller() {
    let mut world = on_trial_at_four();
    world.restart_controller();
    assert_eq!(world.autoscale(HPA, LOAD, 1800), [4, 2]);
}

#[test]
fn a_busier_time_raises_the_minimum_to_half_of_what_it_needed() {
    let mut world = settled();
    world.workloads[0].scaled = Some((HPA, 2000));
    world.run(60);
    world.workloads[0].scaled = Some((HPA, LOAD));
    world.run(60);
    assert_eq!(world.replicas(0).len(), 5);
}

#[test]
fn the_users_own_edit_of_the_minimum_stands_until_the_load_has_been_watched_again() {
    let mut world = settled();
    world.set_min_replicas(0, 6);
    world.run(120);
    assert_eq!((world.min_replicas(0), advice(&world).written_min), (6, 6));
}

#[test]
fn each_way_out_gives_the_users_minimum_back() {
    let ways: [fn(&mut World); 6] = [
        |world| world.change_policy(|policy| policy.mode = Mode::Restore),
        |world| world.change_policy(|policy| policy.mode = Mode::Recommend),
        |world| world.change_policy(|policy| policy.hpa_tuning.enabled = false),
        |world| world.set_auto_tune(0, HPA.target_percent, false),
        World::release,
        |world| {
            let revert = Revert::new(&world.status().record, <_>::default()).unwrap();
            world.send(Input::Revert(world.status().id.clone(), revert));
        },
    ];
    for (index, way) in ways.into_iter().enumerate() {
        let mut world = settled();
        way(&mut world);
        world.run(10);
        assert_eq!(world.min_replicas(0), 8, "way {index}");
    }
}

#[test]
fn without_the_opt_in_the_status_says_what_tuning_then_frees() {
    let total = |world: &World| requests(world).into_iter().sum::<Millicores>();
    let mut world = idle_at_eight(false);
    world.run(1800);
    let told = advice(&world);
    assert_eq!((told.min, told.reachable_min, world.edits), (8, 2, 0));
    assert!(told.lacks_policy && told.lacks_annotation);
    assert_eq!(told.freed.memory, "384Mi".parse().unwrap());

    let freed = total(&world) - total(&settled());
    assert!(freed.0.abs_diff(told.freed.cpu.0) <= freed.0 / 10, "{told:?}, and {freed} is freed");
}
