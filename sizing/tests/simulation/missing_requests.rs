//! Pods that lack requests, and `addMissingRequests`.

use headroom_model::{Bytes, Millicores, Resource, Size};
use headroom_sizing::{
    facts::{Position, Quota, QuotaScope, Scaling},
    outcome::{Activity, Grade},
    settings::{Mode, Settings},
};

use crate::world::{World, quick, size};

fn best_effort(mode: Mode) -> World {
    let mut world =
        World::with(Settings { add_missing_requests: true, ..quick(mode) }, Size::default(), 1);
    world.run_at("200m", "100Mi", 600);
    world
}

fn successor(world: &mut World) -> Size {
    let pod = world.create_pod();
    world.spec(pod)
}

#[test]
fn only_new_pods_get_requests_and_only_where_the_policy_asks() {
    let mut world = best_effort(Mode::Auto);
    assert_eq!((world.spec(0), world.writes.len()), (Size::default(), 0));
    assert_eq!((world.grade(), world.claimed(0)), (Some(Grade::F), [0, 0]));
    let reachable = world.first_advice().reach.template;
    world.restart_controller();
    let added = successor(&mut world);
    assert!(added.is_near(size("220m/-", "120Mi/-")) && added.is_near(reachable), "{added}");

    world.change_policy(|policy| policy.add_missing_requests = false);
    assert_eq!(successor(&mut world), Size::default());
}

#[test]
fn recommend_shows_the_requests_for_manifests_and_adds_none() {
    let mut world = best_effort(Mode::Recommend);
    assert!(world.first_advice().reach.template.is_near(size("220m/-", "110Mi/-")));
    assert_eq!((world.out_of_reach(0), successor(&mut world)), (vec![], Size::default()));
}

#[test]
fn an_added_request_follows_usage_both_ways_and_does_not_hold_up_restore() {
    let mut world = best_effort(Mode::Auto);
    let pod = world.create_pod();
    world.change_pod(pod, |pod| pod.ready = true);
    world.delete_pod(0);
    world.restart_controller();
    world.load(pod, "400m", "40Mi");
    world.run(3600);
    let Size { cpu, memory } = world.spec(pod);
    assert!(cpu.request > Some(Millicores(400)) && memory.request < Some(Bytes::mib(55)));
    assert_eq!((world.grade(), world.claimed(0)), (Some(Grade::A), [0, 0]));

    world.change_policy(|policy| policy.mode = Mode::Restore);
    world.run(60);
    assert_eq!((&world.status().activity, world.status().pods.resized), (&Activity::Steady, 0));
}

#[test]
fn no_request_wakes_an_hpa() {
    let mut world = best_effort(Mode::Auto);
    let idle = Scaling {
        resource: Resource::Cpu,
        container: None,
        target_percent: 50,
        usage: None,
        position: Position::AtMin,
    };
    world.change_workload(0, |workload| workload.facts.scaling = vec![idle]);
    world.run(10);
    assert_eq!(world.out_of_reach(0), ["Autoscaler"]);
    let Size { cpu, memory } = successor(&mut world);
    assert!(cpu.request.is_none() && memory.request.is_some());
}

#[test]
fn no_request_brings_a_pod_under_a_quota() {
    let mut world = best_effort(Mode::Auto);
    let quota = Quota { scopes: vec![QuotaScope::BestEffort(false)], room: Size::default() };
    world.change_namespace(|shop| shop.quotas = [quota].into());
    let mut draft = world.draft(0);
    world.admit(&mut draft);
    assert_eq!(draft.containers[0].spec, Size::default());
}

#[test]
fn no_request_is_larger_than_a_node() {
    let mut world = best_effort(Mode::Auto);
    world.run_at("20", "100Mi", 900);
    let most = world.nodes[0].facts.allocatable.cpu;
    assert!(successor(&mut world).cpu.request.is_some_and(|request| request < most));
}
