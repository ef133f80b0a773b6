//! Planned changes: the modes, what holds them back, and reverts.

use std::num::NonZeroU32;

use headroom_model::{Millicores, Ratio, Size};
use headroom_sizing::{
    engine::Input,
    facts::WorkloadKind,
    outcome::{Activity, Hold},
    record::{Action, RolloutPhase},
    settings::{Mode, Reaction, Schedule, Settings},
};

use crate::world::{
    Fault, World, canary, container, oversized, quick, requests_only, size, with_limits,
};

#[test]
fn auto_converges_on_the_recommendation_and_then_writes_nothing() {
    let mut world = World::with(quick(Mode::Auto), oversized(), 3);
    world.run(1800);
    let request = world.spec(0).cpu.request.unwrap();
    assert!((Millicores(20)..=Millicores(50)).contains(&request), "{request}");
    assert!((0..3).all(|pod| world.spec(pod) == world.spec(0)
        && world.spec(pod).cpu.limit == oversized().cpu.limit));

    let (writes, publications) = (world.writes.len(), world.publications);
    world.run(1500);
    assert_eq!((world.writes.len(), &world.status().activity), (writes, &Activity::Steady));
    assert_eq!(
        world.publications - publications,
        5,
        "only the checkpoints, one per history window"
    );
}

#[test]
fn recommend_publishes_advice_and_observe_does_not() {
    for (mode, advice) in [(Mode::Recommend, 1), (Mode::Observe, 0)] {
        let mut world = World::with(quick(mode), oversized(), 2);
        world.run(300);
        assert_eq!((world.writes.len(), world.status().advice.len()), (0, advice));
    }
}

#[test]
fn one_shot_changes_one_pod_per_cooldown() {
    let mut world = World::with(quick(Mode::OneShot), oversized(), 3);
    world.run_until(|world| world.changed() == [0]);
    world.run(110);
    assert_eq!((world.changed(), world.waits_for()), (vec![0], "Cooldown"));
    world.run(20);
    assert_eq!(world.changed(), [0, 1]);
}

#[test]
fn no_more_pods_resize_at_once_than_the_policy_allows() {
    let settings =
        Settings { max_concurrent_resizes: NonZeroU32::new(2).unwrap(), ..quick(Mode::Auto) };
    let mut world = World::with(settings, oversized(), 5);
    let mut most = 0;
    while world.count("ResizeConfirmed") < 5 {
        world.run(1);
        most = most.max(world.writes.len() - world.count("ResizeConfirmed"));
    }
    assert_eq!(most, 2);
}

#[test]
fn canaries_are_spread_over_nodes_and_wait_for_promotion() {
    let mut world = World::new(2);
    world.deploy(WorkloadKind::Deployment, quick(canary(false)), &[container("app", oversized())]);
    for pod in 0..8 {
        world.add_pod(0, pod / 4);
    }
    world.run(900);
    assert_eq!(world.changed(), vec![0, 4]);
    assert_eq!(world.phase(), Some(RolloutPhase::AwaitingPromotion));

    let change = world.on_trial();
    world.send(Input::Promote(world.workloads[0].id.clone(), change));
    world.run(60);
    assert_eq!(world.changed().len(), 8);

    world.run(900);
    assert_eq!(
        world.phase(),
        Some(RolloutPhase::AwaitingPromotion),
        "the next change has its own canaries"
    );
    world.send(Input::Promote(world.workloads[0].id.clone(), change));
    world.run(60);
    assert_eq!(world.phase(), Some(RolloutPhase::AwaitingPromotion), "and needs its own promotion");
}

#[test]
fn a_canary_is_promoted_by_itself_only_after_its_period() {
    let mut world = World::shrunk(quick(canary(true)), 4, 1);
    world.run(59);
    assert_eq!(world.changed(), [0]);
    world.run(40);
    assert_eq!(world.changed().len(), 4);
}

#[test]
fn missing_data_never_passes_an_observation_period() {
    let mut world = World::shrunk(quick(canary(true)), 4, 1);
    world.nodes[0].mute = true;
    world.run(1000);
    assert_eq!(world.changed(), vec![0]);
    assert_eq!(world.waits_for(), "AgentSilent");
    assert_eq!(world.status().pods.unguarded, 4);
}

#[test]
fn a_harmed_canary_is_reverted_and_the_other_pods_are_never_touched() {
    let mut world = World::shrunk(with_limits(canary(true)), 4, 1);
    world.run_at("1500m", "20Mi", 100);
    assert_eq!(world.spec(0), oversized());
    assert_eq!(world.status().record.reverts, 1);
    assert_eq!(world.count("Raised"), 0);
    assert!(world.writes.iter().all(|(pod, _)| *pod == 0));
}

#[test]
fn a_revert_reaches_the_harmed_pod_first_then_all_and_counts_once() {
    let mut world = World::shrunk(with_limits(Mode::Auto), 3, 3);
    let before = world.writes.len();
    world.load(2, "1500m", "20Mi");
    world.run(20);
    let first: Vec<_> =
        world.writes[before..][..3].iter().map(|(pod, write)| (*pod, write.urgent)).collect();
    assert_eq!(first, [(2, true), (0, true), (1, true)]);
    assert!(world.changed().is_empty(), "requests and limits both go back");

    let status = world.status();
    let reverts =
        status.record.history.entries().filter(|entry| matches!(entry.action, Action::Reverted(_)));
    assert_eq!((status.record.reverts, status.backoff, reverts.count()), (1, 2, 1));
}

#[test]
fn a_size_that_failed_is_not_tried_again_until_its_floor_expires() {
    let mut world = World::shrunk(with_limits(Mode::Auto), 1, 1);
    world.run_at("1500m", "20Mi", 3);
    world.run_at("20m", "20Mi", 3000);
    assert_eq!(world.spec(0).cpu, size("750m/1500m", "-/-").cpu);
    world.run(24 * 3600);
    assert!(world.spec(0).cpu.request < Some(Millicores(500)));
}

#[test]
fn a_new_image_ends_the_floors() {
    let mut world = World::shrunk(with_limits(Mode::Auto), 1, 1);
    world.run_at("1500m", "20Mi", 3);
    assert_eq!(world.status().record.floors.len(), 1);
    world.change_app(|app| app.image = "app:2".into());
    assert!(world.status().record.floors.is_empty());
}

#[test]
fn a_revert_passes_a_pause_and_is_retried_until_it_is_made() {
    let mut world = World::shrunk(with_limits(Mode::Auto), 1, 1);
    world.change_policy(|policy| policy.paused = true);
    world.faults.extend([Fault::LostRequest, Fault::Conflict]);
    world.run_at("1500m", "20Mi", 3);
    assert_eq!(world.count("Reverted"), 0);
    world.run(20);
    assert_eq!(world.spec(0), oversized());
}

#[test]
fn a_pod_that_stays_unready_is_reverted_but_a_blip_is_forgiven() {
    for (seconds, reverts) in [(3, 0), (15, 1)] {
        let mut world = World::shrunk(quick(Mode::Auto), 1, 1);
        world.change_pod(0, |pod| pod.ready = false);
        world.run(seconds);
        world.change_pod(0, |pod| pod.ready = true);
        world.run(20);
        assert_eq!(world.count("Reverted"), reverts);
    }
}

#[test]
fn a_second_restart_is_a_spike() {
    let mut world = World::shrunk(quick(Mode::Auto), 1, 1);
    for reverts in [0, 1] {
        world.stop_container(0, 0, false);
        world.start_container(0, 0);
        world.run(3);
        assert_eq!(world.count("Reverted"), reverts);
    }
}

#[test]
fn harm_to_a_resource_that_was_not_reduced_is_a_raise() {
    let mut world = World::shrunk(quick(Mode::Auto), 1, 1);
    world.run_at("20m", "120Mi", 5);
    assert_eq!((world.count("Reverted"), world.count("Raised")), (0, 1));
}

#[test]
fn with_auto_revert_off_harm_is_a_raise() {
    let mut world = World::shrunk(Settings { auto_revert: false, ..with_limits(Mode::Auto) }, 1, 1);
    world.run_at("1500m", "20Mi", 5);
    assert_eq!((world.count("Reverted"), world.count("Raised")), (0, 1));
}

#[test]
fn a_change_is_blamed_only_for_more_throttling_than_there_was_before_also_after_a_failover() {
    for fails_over in [false, true] {
        let mut settings = quick(Mode::Auto);
        settings.containers.guard.throttling = Reaction::Report;
        let mut world = World::with(settings, oversized(), 1);
        let burst = |world: &mut World, cpu| {
            world.run_at(cpu, "20Mi", 1);
            world.run_at("20m", "20Mi", 2);
        };
        burst(&mut world, "3");
        world.run_until(|world| world.count("ResizeConfirmed") == 1);
        if fails_over {
            world.restart_controller();
        }
        burst(&mut world, "3");
        assert_eq!(world.count("Reverted"), 0);
        burst(&mut world, "6");
        assert_eq!(world.count("Reverted"), 1);
    }
}

#[test]
fn repeated_reverts_double_the_cooldown_up_to_sixteen_times_and_degrade_the_workload() {
    let mut world = World::with(quick(Mode::Auto), size("4/-", "64Mi/128Mi"), 1);
    let mut seen = Vec::new();
    for round in 1..=5 {
        world.run_until(|world| world.count("Resized") == round);
        world.change_pod(0, |pod| pod.ready = false);
        world.run_until(|world| world.count("Reverted") == round);
        world.change_pod(0, |pod| pod.ready = true);
        seen.push((world.status().backoff, world.status().degraded));
    }
    assert_eq!(seen, [(2, false), (4, false), (8, true), (16, true), (16, true)]);
}

#[test]
fn many_reverts_at_once_stop_every_reduction() {
    let mut world = World::new(1);
    let app = [container("app", oversized())];
    for _ in 0..6 {
        let workload = world.deploy(WorkloadKind::Deployment, quick(Mode::Auto), &app);
        world.add_pod(workload, 0);
    }
    world.run_until(|world| world.count("ResizeConfirmed") == 6);
    (1..6).for_each(|pod| world.change_pod(pod, |pod| pod.ready = false));
    world.run(1200);
    assert_eq!((world.count("Resized"), world.waits_for()), (6, "RevertStorm"));
}

#[test]
fn a_planned_change_waits_for_the_schedule_a_rollout_and_the_agent() {
    let never = Schedule {
        windows: Vec::new(),
        days: vec![jiff::civil::Weekday::Sunday],
        zone: jiff::tz::TimeZone::UTC,
    };
    let mut closed =
        World::with(Settings { schedule: Some(never), ..quick(Mode::Auto) }, oversized(), 1);
    closed.run(300);
    assert_eq!((closed.writes.len(), closed.waits_for()), (0, "OutsideSchedule"));

    let mut world = World::with(quick(Mode::Auto), oversized(), 1);
    world.change_workload(0, |workload| workload.facts.rolling_out = true);
    world.run(300);
    assert_eq!(world.waits_for(), "MidRollout");
    world.disconnect(0);
    world.change_workload(0, |workload| workload.facts.rolling_out = false);
    world.run(20);
    assert_eq!((world.writes.len(), world.waits_for()), (0, "AgentSilent"));
}

#[test]
fn a_new_pod_gets_the_accepted_size_at_once_and_moves_no_other() {
    let mut world = World::with(quick(Mode::Auto), oversized(), 1);
    world.run(1800);
    let (settled, writes) = (world.spec(0), world.resizes(0).len());
    let new = world.add_pod(0, 0);
    world.run(5);
    assert_eq!((world.spec(new), world.resizes(0).len()), (settled, writes));
}

#[test]
fn a_users_own_resize_stands() {
    let mut world = World::shrunk(quick(Mode::Auto), 2, 2);
    world.edit(0, size("1500m/2", "64Mi/128Mi"));
    world.run(1800);
    world.restart_controller();
    world.run(600);
    assert_eq!(world.spec(0), size("1500m/2", "64Mi/128Mi"));
    assert!(world.spec(1).cpu.request < Some(Millicores(100)));
    assert_eq!(world.status().held[0].hold, Hold::UserEdit);
}

#[test]
fn a_guaranteed_pod_under_requests_only_is_skipped_with_the_reason() {
    let mut world = World::with(requests_only(Mode::Auto), size("1/1", "128Mi/128Mi"), 1);
    world.run(300);
    assert_eq!((world.writes.len(), world.waits_for()), (0, "QosClass"));
}

#[test]
fn by_default_a_guaranteed_pod_shrinks_stays_guaranteed_and_then_rests() {
    let mut world = World::with(quick(Mode::Auto), size("900m/900m", "128Mi/128Mi"), 1);
    world.run_at("200m", "20Mi", 1800);
    assert_eq!(world.spec(0), size("220m/220m", "128Mi/128Mi"));
    let writes = world.writes.len();
    world.run_at("190m", "20Mi", 1800);
    assert_eq!(world.writes.len(), writes);
}

#[test]
fn whole_cores_stay_whole_in_small_steps_and_at_a_fractional_minimum() {
    let mut settings = quick(Mode::Auto);
    settings.containers.tuning.cpu.max_decrease = Ratio::percent(10);
    let mut world = World::with(settings, size("4/4", "128Mi/128Mi"), 1);
    world.change_namespace(|shop| shop.container_range.cpu.min = Some(Millicores(1500)));
    world.run(1800);
    assert_eq!(world.resizes(0), ["3/3", "2/2"].map(|cpu| size(cpu, "128Mi/128Mi")));
}

#[test]
fn a_best_effort_pod_is_skipped_with_the_reason() {
    let mut world = World::with(quick(Mode::Auto), Size::default(), 1);
    world.run(300);
    assert_eq!((world.writes.len(), world.waits_for()), (0, "QosClass"));
}

#[test]
fn a_daemon_set_is_sized_per_class_of_node() {
    let mut world = World::new(2);
    world.change_node(0, |node| node.class = Some("small".into()));
    world.change_node(1, |node| node.class = Some("large".into()));
    world.deploy(WorkloadKind::DaemonSet, quick(Mode::Auto), &[container("app", oversized())]);
    let (small, large) = (world.add_pod(0, 0), world.add_pod(0, 1));
    world.load(large, "400m", "20Mi");
    world.run(1800);
    assert!(world.spec(small).cpu.request <= Some(Millicores(50)));
    assert!(world.spec(large).cpu.request >= Some(Millicores(400)));
}

#[test]
fn a_job_is_never_shrunk_and_is_advised_between_runs() {
    let mut world = World::new(1);
    world.deploy(WorkloadKind::CronJob, quick(Mode::Auto), &[container("app", oversized())]);
    for _ in 0..5 {
        let run = world.add_pod(0, 0);
        world.run(11);
        world.delete_pod(run);
        world.run(30);
    }
    let advice = world.first_advice();
    assert!(world.writes.is_empty());
    assert!(advice.recommendation.target.cpu.request < oversized().cpu.request);
}

#[test]
fn nothing_is_reduced_in_a_pod_that_keeps_being_killed() {
    let mut settings = quick(Mode::Auto);
    settings.containers.tuning.memory.max_allowed = "128Mi".parse().ok();
    let mut world = World::with(settings, size("1/2", "64Mi/128Mi"), 1);
    world.load(0, "20m", "100Mi");
    world.pods[0].runs[0].leak = headroom_model::Bytes::mib(8);
    world.run(900);
    assert_eq!((world.spec(0).cpu, world.count("Reverted")), (size("1/2", "-/-").cpu, 0));
    world.run_until(|world| world.status().held.iter().any(|held| held.hold.reason() == "Harmed"));
}
