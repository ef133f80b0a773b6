//! What Recommend claims is what Auto then frees, by the node's count of requests.

use std::time::Duration;

use headroom_model::{Amount, Bytes, Capacity, Millicores, Size};
use headroom_sizing::{
    facts::Exemption,
    outcome::{Grade, Reach},
    settings::{Mode, Settings},
};

use crate::world::{Hpa, World, oversized, quick, requests_only, size};

/// Gives the CPU that was freed, and the reasons for what was not.
#[track_caller]
fn claim_then_free(mut world: World) -> (u64, Vec<&'static str>) {
    world.run(600);
    let (claimed, reasons) = (world.claimed(0), world.out_of_reach(0));
    assert_eq!(world.writes.len(), 0);
    world.change_policy(|policy| policy.mode = Mode::Auto);
    world.run(3000);
    assert_eq!((claimed, world.claimed(0)), (world.freed(0), world.freed(0)));
    (claimed[0].try_into().unwrap(), reasons)
}

fn recommending(cpu: &str, memory: &str) -> World {
    World::with(quick(Mode::Recommend), size(cpu, memory), 2)
}

#[test]
fn memory_that_the_policy_keeps_is_not_claimed() {
    let (freed, reasons) = claim_then_free(recommending("1/2", "256Mi/512Mi"));
    assert_eq!((freed, reasons), (1958, vec!["DecreaseNotAllowed"]));
}

#[test]
fn a_claim_is_priced_by_the_month() {
    let mut world = recommending("1/2", "256Mi/512Mi");
    world.run(600);
    let reach = &world.first_advice().reach;
    let cents = [reach.monthly_savings, reach.out_of_reach[0].monthly_savings]
        .map(|saving| (saving * 100.0).round() as i64);
    assert_eq!(cents, [4431, 133]);
}

#[test]
fn nothing_is_claimed_of_a_guaranteed_pod_whose_limits_stay() {
    let mut world = recommending("100m/100m", "256Mi/256Mi");
    world.change_policy(|policy| *policy = requests_only(Mode::Recommend));
    assert_eq!(claim_then_free(world), (0, vec!["QosClass", "DecreaseNotAllowed", "QosClass"]));
}

#[test]
fn a_guaranteed_pod_frees_what_is_claimed_by_default() {
    let world = recommending("900m/900m", "256Mi/256Mi");
    assert_eq!(claim_then_free(world), (2 * (900 - 30), vec!["DecreaseNotAllowed"]));
}

#[test]
fn what_an_init_container_holds_is_not_claimed() {
    let mut world = World::with(quick(Mode::Recommend), size("400m/-", "20Mi/-"), 0);
    world.add_init_container(0, size("150m/-", "-/-"));
    assert_eq!([world.add_pod(0, 0), world.add_pod(0, 0)], [0, 1]);
    assert_eq!(claim_then_free(world), (500, vec!["InitContainer"]));
}

#[test]
fn a_skipped_pod_and_a_limit_ranges_minimum_are_not_claimed() {
    let mut world = recommending("1/-", "20Mi/-");
    world.change_pod(1, |pod| pod.exempt = Some(Exemption::SkipAnnotation));
    world.change_namespace(|shop| shop.container_range.cpu.min = Some(Millicores(300)));
    assert_eq!(claim_then_free(world), (700, vec!["Skipped", "LimitRange", "Skipped"]));
}

#[test]
fn a_request_that_an_hpa_scales_on_is_claimed_only_as_far_as_it_may_move() {
    for (load, freed) in [(300, 0), (40, 100)] {
        let mut world = World::with(quick(Mode::Recommend), size("200m/-", "20Mi/-"), 1);
        world.workloads[0].scaled = Some((Hpa { target_percent: 50, max: 5 }, load));
        world.run(300);
        let (claimed, _) = claim_then_free(world);
        assert!(claimed.abs_diff(freed) <= 5, "{claimed}m under a load of {load}m");
    }
}

#[test]
fn the_first_minutes_guess_is_neither_claimed_nor_graded() {
    let mut world = World::with(quick(Mode::Recommend), oversized(), 1);
    world.run(20);
    assert_eq!((world.claimed(0), world.grade()), ([0, 0], None));
    world.run(60);
    assert_eq!(world.grade(), Some(Grade::F));
}

#[test]
fn a_container_without_a_request_is_not_graded_as_well_sized() {
    for (cpu, memory) in [("-/-", "-/-"), ("22m/-", "-/-")] {
        let mut world = recommending(cpu, memory);
        world.run(600);
        assert_eq!(world.grade(), Some(Grade::F));
    }
}

#[test]
fn a_rise_is_a_cost_only_as_far_as_the_node_has_room() {
    let mut world = World::with(quick(Mode::Recommend), size("100m/-", "20Mi/-"), 1);
    let allocatable = Capacity { cpu: Millicores(1000), memory: Bytes::gib(1) };
    world.change_node(0, |node| node.allocatable = allocatable);
    world.run_at("1", "10Mi", 600);
    assert_eq!(world.claimed(0), [-900, 0]);
    assert_eq!(world.out_of_reach(0), vec!["NodeFull", "DecreaseNotAllowed"]);
}

#[test]
fn a_manifest_keeps_the_request_that_an_hpas_target_was_written_for() {
    let mut world = World::with(quick(Mode::Recommend), size("200m/-", "8Mi/-"), 1);
    world.autoscale(Hpa { target_percent: 50, max: 5 }, 40, 600);
    let reach = &world.first_advice().reach;
    assert!(reach.size.cpu.request < Some(Millicores(110)), "{reach:?}");
    assert_eq!(reach.template, size("200m/-", "23Mi/-"));
}

/// A day of three busy hours and five quiet ones, which ends in the night.
fn at_night(mut settings: Settings, spec: Size) -> World {
    let history = &mut settings.containers.tuning.history;
    (history.window, history.step) = (Duration::from_hours(8), Duration::from_mins(1));
    let mut world = World::with(settings, spec, 1);
    world.run_at("600m", "20Mi", 3 * 3600);
    world.run_at("30m", "20Mi", 5 * 3600 - 600);
    world
}

#[test]
fn a_manifests_cpu_request_covers_the_busy_hours_even_at_night() {
    for mode in [Mode::Recommend, Mode::Auto] {
        for spec in [size("2/-", "64Mi/-"), size("100m/-", "64Mi/-")] {
            let world = at_night(quick(mode), spec);
            let Reach { size, template, .. } = world.first_advice().reach;
            assert!(size.cpu.request < Some(Millicores(250)), "{mode:?}: {size}");
            assert!(
                (600..800).contains(&template.cpu.request.unwrap().get()),
                "{mode:?}: {template}"
            );
            assert_eq!(template.memory, size.memory);
        }
    }
}

#[test]
fn a_manifests_cpu_request_for_the_busy_hours_keeps_to_the_policy_and_the_qos_class() {
    let template = |settings, spec| at_night(settings, spec).first_advice().reach.template.cpu;
    let mut capped = quick(Mode::Recommend);
    capped.containers.tuning.cpu.max_allowed = Some(Millicores(400));
    assert_eq!(template(capped, size("100m/-", "64Mi/-")).request, Some(Millicores(400)));

    let guaranteed = size("1500m/1500m", "64Mi/64Mi");
    let cpu = template(quick(Mode::Recommend), guaranteed);
    assert!(cpu.request == cpu.limit && cpu.request > Some(Millicores(600)), "{cpu}");
    assert_eq!(template(requests_only(Mode::Recommend), guaranteed), guaranteed.cpu);
}

#[test]
fn a_cpu_request_that_a_manifest_gains_covers_the_busy_hours() {
    let settings = Settings { add_missing_requests: true, ..quick(Mode::Recommend) };
    let template = at_night(settings, size("-/-", "64Mi/-")).first_advice().reach.template;
    assert!(template.cpu.request > Some(Millicores(600)), "{template}");
}

#[test]
fn a_node_without_psi_gets_no_cut_of_a_cpu_request() {
    let mut world = World::with(quick(Mode::Auto), oversized(), 1);
    world.nodes[0].has_psi = false;
    world.connect(0);
    world.run(600);
    assert_eq!((world.spec(0), world.waits_for()), (oversized(), "NoPsi"));
    assert_eq!(world.claimed(0), [0, 0]);
}

#[test]
fn a_pod_whose_kubelet_is_stuck_is_claimed_as_it_is() {
    let mut world = World::with(quick(Mode::Auto), size("200m/200m", "64Mi/64Mi"), 1);
    world.change_policy(|policy| policy.budget.per_minute.cpu = Some(Millicores(0)));
    world.nodes[0].broken = true;
    world.edit(0, size("200m/200m", "80Mi/80Mi"));
    world.run_at("500m", "20Mi", 600);
    assert_eq!(world.claimed(0), world.freed(0));
}
