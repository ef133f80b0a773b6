//! With an HPA on the same resource, replica counts are those that it would choose alone.

use headroom_model::Millicores;
use headroom_sizing::{facts::WorkloadKind, settings::Mode};

use crate::world::{Hpa, World, container, quick, size};

const HALF: Hpa = Hpa { target_percent: 50, max: 5 };
const FIFTH: Hpa = Hpa { target_percent: 20, max: 5 };

fn scaled(kind: WorkloadKind, mode: Mode, cpu: &str) -> World {
    let mut world = World::new(1);
    world.deploy(kind, quick(mode), &[container("app", size(cpu, "64Mi/128Mi"))]);
    world.add_pod(0, 0);
    world
}

#[test]
fn replica_counts_are_those_without_headroom_and_hold_steady() {
    let cases = [
        (HALF, "200m/1", &[(150, 2), (50, 1)][..]),
        (FIFTH, "500m/1", &[(250, 3), (700, 5), (250, 3), (10, 1)]),
    ];
    for kind in
        [WorkloadKind::Deployment, WorkloadKind::ReplicaSet, WorkloadKind::ReplicationController]
    {
        for (hpa, cpu, steps) in cases {
            for mode in [Mode::Observe, Mode::Auto] {
                let mut world = scaled(kind.clone(), mode, cpu);
                for &(load, replicas) in steps {
                    assert_eq!(world.autoscale(hpa, load, 900), [replicas], "{load}m in {mode:?}");
                }
            }
        }
    }
}

#[test]
fn at_its_minimum_requests_shrink_only_as_far_as_keeps_it_there() {
    let mut world = scaled(WorkloadKind::Deployment, Mode::Auto, "200m/1");
    assert_eq!(world.autoscale(HALF, 50, 1800), [1]);
    assert_eq!(world.spec(0).cpu.request, Some(Millicores(125)));
    assert_eq!(world.status().held[0].hold.reason(), "Autoscaler");
}

#[test]
fn when_the_load_returns_the_original_requests_do_too() {
    let mut world = scaled(WorkloadKind::Deployment, Mode::Auto, "200m/1");
    world.autoscale(HALF, 50, 1800);
    assert_eq!(world.autoscale(HALF, 150, 900).last(), Some(&2));
    assert!(
        world.live().into_iter().all(|pod| world.spec(pod).cpu.request == Some(Millicores(200)))
    );
    assert_eq!(world.count("Restored"), 1);
}

#[test]
fn at_its_maximum_requests_grow_and_it_stays_there() {
    let mut world = scaled(WorkloadKind::Deployment, Mode::Auto, "200m/1");
    assert_eq!(world.autoscale(HALF, 2000, 1800), [5]);
    assert!(world.spec(0).cpu.request >= Some(Millicores(400)));
}

#[test]
fn between_its_bounds_limits_are_still_guarded() {
    let mut world = scaled(WorkloadKind::Deployment, Mode::Auto, "200m/300m");
    world.autoscale(HALF, 150, 60);
    world.run_at("600m", "20Mi", 5);
    assert_eq!(world.spec(0).cpu, size("200m/720m", "-/-").cpu);
}

#[test]
fn scaling_to_zero_and_back_keeps_the_size() {
    let mut world = scaled(WorkloadKind::Deployment, Mode::Auto, "200m/1");
    world.autoscale(HALF, 50, 1800);
    world.delete_pod(0);
    world.run(200);
    let woken = world.add_pod(0, 0);
    assert_eq!(world.autoscale(HALF, 50, 60), [1]);
    assert_eq!(world.spec(woken).cpu.request, Some(Millicores(125)));
}

#[test]
fn a_throttled_guaranteed_pod_at_the_most_replicas_gets_what_the_hpa_leaves_room_for() {
    let mut world = World::guarded(size("200m/200m", "64Mi/64Mi"));
    world.autoscale(Hpa { target_percent: 90, max: 2 }, 800, 120);
    assert!(world.spec(0).cpu.limit > "200m".parse().ok(), "{:#?}", world.log());
    assert!(world.held("Autoscaler"));
}

#[test]
fn an_irregular_peak_meets_the_replica_counts_that_it_would_without_headroom() {
    let counts = [Mode::Observe, Mode::Auto].map(|mode| {
        let mut world = scaled(WorkloadKind::Deployment, mode, "200m/1");
        let longer = std::time::Duration::from_hours(2);
        world.change_policy(|policy| policy.containers.tuning.history.window = longer);
        let steps = [(75, 60), (20, 1500), (75, 60), (20, 2100), (70, 60)];
        steps.map(|(load, seconds)| world.autoscale(HALF, load, seconds))
    });
    assert_eq!(counts[0], counts[1]);
}

#[test]
fn it_is_at_its_minimum_only_once_its_metrics_have_caught_up_with_the_replicas() {
    let mut world = scaled(WorkloadKind::Deployment, Mode::Auto, "200m/1");
    for _ in 0..20 {
        let now = world.now;
        world.change_workload(0, |workload| workload.facts.rescaled = Some(now));
        world.autoscale(HALF, 50, 30);
    }
    assert_eq!(world.spec(0).cpu.request, Some(Millicores(200)));
    world.run(20);
    assert!(world.spec(0).cpu.request < Some(Millicores(200)));
}
