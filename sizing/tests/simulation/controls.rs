//! The cluster's limits and the operator's controls, each with its typed reason.

use std::{num::NonZeroU32, time::Duration};

use headroom_api::built_in_settings;
use headroom_model::{Bytes, Millicores};
use headroom_sizing::{
    facts::{GuardrailResult, LimitRatio, NamespaceFacts, Range, WorkloadKind},
    outcome::Activity,
    record::RolloutPhase,
    settings::{Mode, Settings},
};

use crate::world::{KILL, World, auto, canary, container, oversized, quick, size, with_limits};

fn throttled_under(limit: impl FnOnce(&mut NamespaceFacts)) -> World {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.change_namespace(limit);
    world.run_at("700m", "20Mi", 600);
    world
}

/// Guaranteed pods that are throttled on a node with no CPU left.
fn cornered(replicas: usize) -> World {
    let settings = Settings { recreate: true, ..auto() };
    let mut world = World::with(settings, size("200m/200m", "128Mi/128Mi"), replicas);
    let rest = size(&format!("{}m/-", 8000 - 200 * replicas), "-/-");
    let filler = world.deploy(WorkloadKind::Job, built_in_settings(), &[container("app", rest)]);
    world.add_pod(filler, 0);
    world.run_at("500m", "20Mi", 10);
    world
}

#[test]
fn a_limit_range_bounds_a_raise_by_maximum_and_pod_total() {
    let most = Range { max: Some(Millicores(500)), ..Range::default() };
    for (world, limits) in [
        (throttled_under(|namespace| namespace.container_range.cpu = most), vec![500]),
        (throttled_under(|namespace| namespace.pod_range.cpu = most), vec![500]),
    ] {
        let granted: Vec<_> =
            world.resizes(0).iter().map(|size| size.cpu.limit.unwrap().0).collect();
        assert_eq!(granted, limits);
        assert!(world.status().held.iter().any(|held| held.hold.reason() == "LimitRange"));
    }
}

#[test]
fn a_limit_range_bounds_a_reduction_by_minimum_and_ratio() {
    let least = Range { min: Some(Millicores(300)), ..Range::default() };
    let ratio = Range { max_ratio: Some(LimitRatio(5000)), ..Range::default() };
    for (range, request) in [(least, 300), (ratio, 400)] {
        let mut world = World::with(quick(Mode::Auto), oversized(), 1);
        world.change_namespace(|namespace| namespace.container_range.cpu = range);
        world.run(1200);
        assert_eq!(world.spec(0).cpu.request, Some(Millicores(request)));
        assert_eq!(world.waits_for(), "LimitRange");
    }
}

#[test]
fn a_quotas_room_is_given_out_once_though_its_status_lags() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.set_quota(size("-/50m", "-/-"));
    world.run_at("700m", "20Mi", 8);
    assert_eq!(world.spec(0).cpu.limit, Some(Millicores(250)), "{:#?}", world.log());
}

#[test]
fn a_full_quota_holds_a_raise_with_no_attempt_until_it_has_room() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.set_quota(size("-/0", "-/-"));
    world.run_at("700m", "20Mi", 600);
    assert!(world.held("ResourceQuota"));
    assert!(world.writes.iter().all(|(_, write)| write.resize.is_empty()));
    world.set_quota(size("-/2", "-/-"));
    world.run(5);
    assert_eq!(world.spec(0).cpu.limit, Some(Millicores(800)));
}

#[test]
fn the_clusters_ceiling_tightens_the_policys_and_never_loosens_it() {
    for (ceiling, limit) in [(300, 300), (9000, 800)] {
        let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
        world.change_policy(|policy| policy.ceiling.cpu = Some(Millicores(ceiling)));
        world.run_at("5", "20Mi", 30);
        assert_eq!(world.spec(0).cpu.limit, Some(Millicores(limit)));
    }
}

#[test]
fn a_budget_paces_growth_by_the_minute_for_a_policy_and_for_the_cluster() {
    let budgets: [fn(&mut World); 2] = [
        |world| world.change_policy(|policy| policy.budget.per_minute.cpu = Some(Millicores(400))),
        |world| world.change_cluster(|cluster| cluster.budget.cpu = Some(Millicores(400))),
    ];
    for set_budget in budgets {
        let mut world = World::with(auto(), size("200m/200m", "128Mi/128Mi"), 3);
        set_budget(&mut world);
        (0..3).for_each(|pod| world.load(pod, "500m", "20Mi"));
        for raised in 1..=3 {
            world.run(if raised == 1 { 50 } else { 65 });
            assert_eq!(world.count("Raised"), raised);
        }
        assert!(world.held("Budget"));
    }
}

#[test]
fn a_budget_that_is_small_beside_a_request_still_lets_it_grow() {
    let mut world = World::guarded(size("1/1", "4Gi/4Gi"));
    world.change_cluster(|cluster| cluster.budget.memory = Some(Bytes::mib(256)));
    world.run_at("20m", "4500Mi", 100);
    let limits: Vec<_> = world.resizes(0).iter().map(|size| size.memory.limit.unwrap()).collect();
    assert_eq!(limits, [4352, 4608].map(Bytes::mib));
}

#[test]
fn a_pod_that_cannot_grow_is_evicted_and_its_successor_starts_larger() {
    let mut world = cornered(2);
    assert_eq!(world.evictions, [0]);
    world.answer_eviction(0, Ok(()));
    world.delete_pod(0);
    let successor = world.create_pod();
    assert_eq!(world.spec(successor), size("600m/600m", "128Mi/128Mi"));
    assert_eq!((world.count("Evicted"), world.count("Raised")), (1, 0));
}

#[test]
fn the_last_replica_is_spared_and_nothing_is_evicted_unless_asked() {
    let last = cornered(1);
    assert_eq!((last.evictions.len(), last.waits_for()), (0, "LastReplica"));

    let mut unasked = cornered(1);
    unasked.change_policy(|policy| policy.recreate = false);
    unasked.add_pod(0, 0);
    unasked.run(60);
    assert!(unasked.evictions.is_empty());
}

#[test]
fn a_disruption_budgets_refusal_is_reported_and_not_hammered() {
    let mut world = cornered(2);
    world.answer_eviction(0, Err("the budget allows none".into()));
    world.run(240);
    assert_eq!((world.evictions.len(), world.waits_for()), (1, "EvictionRefused"));
}

#[test]
fn a_vpa_on_the_same_pods_or_one_with_no_target_yet_stops_planned_changes() {
    let mut world = World::with(quick(Mode::Auto), oversized(), 1);
    world.change_workload(0, |workload| workload.facts.conflicting_vpa = Some("api".into()));
    world.run(300);
    assert_eq!(world.waits_for(), "VpaConflict");
    world.change_workload(0, |workload| {
        (workload.facts.conflicting_vpa, workload.facts.awaiting_external) = (None, true)
    });
    assert_eq!((world.writes.len(), world.waits_for()), (0, "AwaitingVpa"));
}

#[test]
fn a_guardrail_with_no_data_holds_a_rollout_a_pass_frees_it_and_a_breach_reverts_it() {
    let settings =
        Settings { guardrail_window: Some(Duration::from_secs(30)), ..quick(canary(true)) };
    let mut world = World::with(settings, oversized(), 4);
    world.run(200);
    assert_eq!((world.changed(), world.waits_for()), (vec![0], "GuardrailPending"));
    let judge = |world: &mut World, verdict| {
        world.judge(vec![verdict, GuardrailResult::Pass]);
        world.run(100);
    };
    judge(&mut world, GuardrailResult::NoData("the query matched no series".into()));
    assert_eq!((world.changed(), world.waits_for()), (vec![0], "GuardrailNoData"));
    judge(&mut world, GuardrailResult::NotDue);
    assert_eq!(world.waits_for(), "GuardrailPending");
    judge(&mut world, GuardrailResult::Pass);
    assert_eq!(
        (world.changed().len(), world.phase()),
        (4, Some(RolloutPhase::Spreading)),
        "one pass does not serve twice"
    );
    judge(&mut world, GuardrailResult::Breach);
    assert_eq!((world.changed(), world.count("Reverted")), (vec![], 4));
}

#[test]
fn back_in_recommend_or_with_no_policy_pods_keep_their_sizes() {
    let mut world = World::shrunk(with_limits(Mode::Auto), 2, 2);
    let writes = world.writes.len();
    world.change_policy(|policy| policy.mode = Mode::Recommend);
    world.run_at("1500m", "20Mi", 300);
    world.release();
    world.run(300);
    assert_eq!((world.writes.len(), world.changed().len()), (writes, 2));
}

#[test]
fn restore_takes_every_pod_back_to_its_original_a_few_at_a_time() {
    let mut world = World::with(quick(Mode::Auto), oversized(), 5);
    world.run_at("20m", "120Mi", 10);
    world.run_at("20m", "20Mi", 900);
    assert_eq!((world.changed().len(), world.spec(0).memory.limit), (5, Some(Bytes::mib(160))));

    world.restart_controller();
    world.change_policy(|policy| {
        policy.mode = Mode::Restore;
        policy.max_concurrent_resizes = NonZeroU32::new(2).unwrap();
    });
    world.run(2);
    assert!(world.changed().len() >= 3);
    world.run(60);
    assert!((0..5).all(|pod| world.spec(pod) == oversized()), "{:#?}", world.log());
    assert_eq!(world.status().activity, Activity::Steady);
    let new = world.create_pod();
    assert_eq!(world.spec(new), oversized());
}

#[test]
fn a_container_that_was_excluded_after_its_resize_is_still_restored() {
    let mut world = World::with(quick(Mode::Auto), oversized(), 1);
    world.run_at("20m", "20Mi", 300);
    assert_ne!(world.spec(0), oversized());

    world.change_policy(|policy| {
        policy.mode = Mode::Restore;
        policy.containers.excluded = true;
    });
    world.run(60);
    assert_eq!(world.spec(0), oversized(), "{:#?}", world.log());
}

#[test]
fn a_resume_reaches_a_large_cluster_in_turns_and_an_event_does_not_wait_for_them() {
    let mut world = World::new(10);
    let app = [container("app", size("100m/200m", "64Mi/128Mi"))];
    for workload in 0..100 {
        world.deploy(WorkloadKind::Deployment, auto(), &app);
        world.add_pod(workload, workload % 10);
    }
    world.change_cluster(|cluster| cluster.paused = true);
    (1..100).for_each(|pod| world.load(pod, "300m", "20Mi"));
    world.run(10);
    assert!(world.writes.is_empty());

    world.change_cluster(|cluster| cluster.paused = false);
    let at_once = world.writes.len();
    assert!((1..50).contains(&at_once), "{at_once}");
    world.emit(99, world.event(99, 0, KILL));
    assert_eq!(world.writes[at_once..].iter().map(|&(pod, _)| pod).collect::<Vec<_>>(), [99]);
    world.run(10);
    assert!((1..100).all(|pod| world.spec(pod).cpu.limit > Some(Millicores(200))));
}
