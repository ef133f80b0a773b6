//! A standby takes over with all that the leader knew.

use headroom_model::{Bytes, Millicores};
use headroom_sizing::{facts::WorkloadKind, outcome::Activity, settings::Mode};

use crate::world::{Fault, World, auto, container, oversized, quick, size, with_limits};

fn fail_over(world: &mut World, gap: u64) {
    world.kill_leader();
    world.run(gap);
    world.promote_standby();
}

#[test]
fn a_standby_has_the_leaders_history_though_none_of_it_is_stored() {
    let mut world = World::with(quick(Mode::Recommend), oversized(), 2);
    world.add_standby(0);
    for cpu in ["20m", "700m", "150m"] {
        world.run_at(cpu, "50Mi", 40);
    }
    let [leaders, standbys] = world.histories();
    assert_eq!(leaders, standbys);
    world.workloads[0].stored.checkpoints.clear();
    fail_over(&mut world, 0);
    world.run(2);
    assert_eq!(world.status().activity, Activity::Recommending);
    assert!(world.first_advice().recommendation.target.cpu.request > Some(Millicores(700)));
}

#[test]
fn a_young_standby_gets_the_older_history_that_a_stopping_leader_stores() {
    let mut world = World::with(quick(Mode::Recommend), oversized(), 1);
    world.run_at("700m", "50Mi", 100);
    world.add_standby(0);
    world.run_at("20m", "20Mi", 20);
    let [leaders, standbys] = world.histories();
    assert_ne!(leaders, standbys);
    world.save_history();
    let [leaders, standbys] = world.histories();
    assert_eq!(leaders, standbys);
}

#[test]
fn a_stopping_leader_begins_with_the_history_that_was_stored_longest_ago() {
    let mut world = World::new(1);
    for workload in 0..8 {
        let containers = [container("app", size("100m/200m", "64Mi/128Mi"))];
        world.deploy(WorkloadKind::Deployment, quick(Mode::Recommend), &containers);
        world.add_pod(workload, 0);
    }
    let stored = |world: &World| -> Vec<_> {
        world.workloads.iter().map(|workload| workload.stored.checkpoints.clone()).collect()
    };
    let mut stored_at = [0; 8];
    for second in 0..700 {
        let before = stored(&world);
        world.run(1);
        let each = stored_at.iter_mut().zip(before).zip(stored(&world));
        each.filter(|((_, old), new)| old != new).for_each(|((at, _), _)| *at = second);
    }
    let turns = world.save_history();
    assert!(turns.len() > 4 && !turns.is_sorted(), "{turns:?}");
    assert!(turns.is_sorted_by_key(|&workload| stored_at[workload]), "{turns:?} {stored_at:?}");
}

#[test]
fn throttling_that_began_with_no_leader_is_answered_in_the_step_of_the_takeover() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.add_standby(0);
    world.run(10);
    world.kill_leader();
    world.run_at("300m", "20Mi", 15);
    assert_eq!(world.writes.len(), 0);
    world.promote_standby();
    assert!(world.writes[0].1.resize[0].to.cpu.limit > Some(Millicores(200)));
}

#[test]
fn a_kill_with_no_leader_is_answered_though_the_pod_was_raised_before() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.add_standby(0);
    world.run_at("20m", "150Mi", 2);
    world.run_at("20m", "20Mi", 60);
    assert_eq!(world.spec(0).memory.limit, Some(Bytes::mib(192)));
    world.kill_leader();
    world.run_at("20m", "250Mi", 1);
    world.run_at("20m", "20Mi", 15);
    world.promote_standby();
    world.run(60);
    assert_eq!((world.spec(0).memory.limit, world.count("Raised")), (Some(Bytes::mib(288)), 2));
}

#[test]
fn a_kill_that_the_last_leader_answered_is_not_answered_again() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.add_standby(0);
    world.run_at("20m", "150Mi", 1);
    world.run_at("20m", "20Mi", 1);
    fail_over(&mut world, 5);
    world.run(120);
    assert_eq!(world.resizes(0), [size("100m/200m", "64Mi/192Mi")]);
}

#[test]
fn what_a_growth_budget_has_spent_stays_spent() {
    let mut world = World::with(auto(), size("200m/200m", "128Mi/128Mi"), 2);
    world.change_cluster(|cluster| cluster.budget.cpu = Some(Millicores(400)));
    world.add_standby(0);
    (0..2).for_each(|pod| world.load(pod, "500m", "20Mi"));
    world.run(10);
    fail_over(&mut world, 5);
    world.run(30);
    assert_eq!(world.count("Raised"), 1);
    world.run(30);
    assert_eq!(world.count("Raised"), 2);
}

#[test]
fn restarts_since_a_change_are_not_forgiven_by_a_leader_that_has_only_what_is_stored() {
    let restarts_until_reverted = |fails_over: bool| {
        let mut settings = with_limits(Mode::Auto);
        settings.observation *= 20;
        let mut world = World::shrunk(settings, 1, 1);
        (1..10).find(|_| {
            world.stop_container(0, 0, false);
            world.run(15);
            if fails_over {
                world.restart_controller();
            }
            world.status().record.reverts > 0
        })
    };
    assert!(restarts_until_reverted(false) > Some(1));
    assert_eq!(restarts_until_reverted(true), restarts_until_reverted(false));
}

#[test]
fn a_size_whose_revert_only_the_pod_remembers_is_not_tried_again() {
    for has_standby in [false, true] {
        let mut world = World::shrunk(with_limits(Mode::Auto), 1, 1);
        if has_standby {
            world.add_standby(0);
        }
        world.run(5);
        let stored = world.workloads[0].stored.clone();
        world.load(0, "1500m", "20Mi");
        world.lose_statuses(|world| world.run_until(|world| world.spec(0) == oversized()));
        assert_eq!(world.workloads[0].stored, stored);
        world.load(0, "20m", "20Mi");
        if has_standby {
            fail_over(&mut world, 5)
        } else {
            world.restart_controller()
        }
        world.run(3000);
        assert_eq!(world.spec(0).cpu, size("750m/1500m", "-/-").cpu);
    }
}

#[test]
fn the_rest_of_a_revert_is_reported_as_a_revert_by_the_next_leader() {
    let ways: [fn(&mut World); 3] =
        [|world| world.lapse_lease(1), |world| fail_over(world, 1), World::restart_controller];
    for change_leader in ways {
        let mut world = World::shrunk(with_limits(Mode::Auto), 1, 1);
        world.add_standby(0);
        world.run(5);
        world.load(0, "1500m", "20Mi");
        world.run_until(|world| world.spec(0).cpu.limit == oversized().cpu.limit);
        assert_ne!(world.spec(0), oversized());
        world.load(0, "20m", "20Mi");
        world.notices.clear();
        change_leader(&mut world);
        world.run(20);
        assert_eq!(world.spec(0), oversized());
        assert_eq!(["Reverted", "Raised"].map(|it| world.count(it)), [1, 0], "{:#?}", world.log());
    }
}

#[test]
fn a_frozen_leaders_late_raise_is_not_made_twice() {
    for seconds in 0..8 {
        let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
        world.add_standby(0);
        world.run(5);
        world.faults.push_back(Fault::LateResize(seconds));
        world.run_at("20m", "150Mi", 1);
        world.load(0, "20m", "20Mi");
        world.freeze_leader(seconds);
        world.run(3);
        world.promote_standby();
        world.run(120);
        assert_eq!(world.resizes(0), [size("100m/200m", "64Mi/192Mi")], "{seconds}");
    }
}

#[test]
fn a_leader_that_loses_its_lease_in_an_outage_and_wins_it_back_still_answers_a_kill() {
    let mut world = World::guarded(size("100m/200m", "64Mi/128Mi"));
    world.run(5);
    world.begin_outage();
    world.run_at("20m", "150Mi", 1);
    world.run_at("20m", "20Mi", 10);
    world.lapse_lease(600);
    world.end_outage();
    world.run(30);
    assert_eq!(world.resizes(0), [size("100m/200m", "64Mi/192Mi")]);
}
