use std::time::Duration;

use headroom_model::{Allotment, Bytes, Millicores, Ratio};
use headroom_sizing::{
    profile::UsagePhase,
    recommend::{Controlled, Rule},
};

use crate::{Container, STEP, usage};

fn kill_at_the_limit(container: &mut Container) {
    container.profile.record_oom(container.subject.current.memory.limit.unwrap(), container.now);
}

#[test]
fn a_cpu_limit_follows_sub_second_demand_to_the_throttling_target() {
    let mut bursty = usage(STEP, 100, 300);
    let rates = &mut bursty.cpu.as_mut().unwrap().rates;
    (10..70).for_each(|low| rates.record(Millicores(low), Duration::from_millis(4750)));
    rates.record(Millicores(1000), STEP / 20);
    let mut container = Container::new();
    container.repeat(864, &bursty);
    assert_eq!(container.limits().0, 1230);
    container.tuning.throttling_target = Ratio::percent(10);
    assert_eq!(container.limits().0, 120);
}

#[test]
fn throttling_is_predicted_for_as_long_as_the_work_would_take_at_the_limit() {
    let mut bursty = usage(STEP, 200, 300);
    let rates = &mut bursty.cpu.as_mut().unwrap().rates;
    rates.record(Millicores(127), STEP / 10 * 9);
    rates.record(Millicores(1023), STEP / 10);
    let predict = |step: &headroom_model::Usage, limit| {
        let mut container = Container::new();
        container.repeat(864, step);
        let window = container.tuning.history.window;
        container
            .profile
            .throttled_at(Millicores(limit), window, container.now)
            .map(|it| it.to_string())
    };
    let predicted = [1023, 1000, 511, 100].map(|limit| predict(&bursty, limit).unwrap());
    assert_eq!(predicted, ["0%", "10%", "20%", "100%"]);
    assert_eq!(predict(&usage(STEP, 200, 300), 100), None);
}

#[test]
fn without_sub_second_data_a_cpu_limit_is_not_lowered() {
    let mut container = Container::new();
    container.repeat(864, &usage(STEP, 200, 300));
    assert_eq!(container.limits().0, 2000);
}

#[test]
fn a_start_up_peak_holds_the_limit_but_not_the_request_however_old() {
    let mut container = Container::new();
    container.profile.record(&usage(STEP, 1500, 1000), container.now, UsagePhase::Startup);
    container.run(24 * 10, 200, 300);
    assert_eq!((container.requests(), container.limits()), ((240, 330), (1800, 1320)));
}

#[test]
fn a_rare_peak_holds_the_memory_limit_for_the_window() {
    let mut container = Container::steady();
    container.repeat(1, &usage(STEP, 200, 1000));
    container.run(24 * 6, 200, 300);
    assert_eq!(container.limits().1, 1320);
    container.run(25, 200, 300);
    assert_eq!(container.limits().1, 400);
}

#[test]
fn a_kill_raises_memory_with_no_usage_at_all_until_a_new_image() {
    let mut container = Container::new();
    container.profile.record_oom(Bytes::gib(2), container.now - Duration::from_secs(36));
    assert_eq!(container.limits(), (2000, 2600));
    container.profile.restart_confidence(container.now);
    container.run(72, 200, 300);
    assert_eq!(container.limits().1, 400);
}

#[test]
fn kills_at_max_allowed_are_reported_as_capped_and_do_not_compound() {
    let mut container = Container::steady();
    container.tuning.memory.max_allowed = Some(Bytes::gib(2));
    for _ in 0..20 {
        kill_at_the_limit(&mut container);
        assert_eq!(container.converge().memory.limit, Some(Bytes::gib(2)));
    }
    assert!(container.advice().memory_steps.iter().any(|step| step.rule == Rule::MaxAllowed));
    container.run(24 * 8, 200, 300);
    assert_eq!(container.limits().1, 400);
}

#[test]
fn a_leak_stops_at_four_times_the_original_limit() {
    let mut container = Container::steady();
    for _ in 0..20 {
        kill_at_the_limit(&mut container);
        container.converge();
    }
    assert_eq!(container.subject.current.memory.limit, Some(Bytes::gib(8)));
}

#[test]
fn page_cache_slows_the_fall_of_a_limit_and_raises_nothing() {
    let mut container = Container::steady();
    let mut cached = usage(STEP, 200, 300);
    cached.memory.as_mut().unwrap().current = Some(Bytes::mib(1000));
    container.repeat(1, &cached);
    container.tuning.decrease_usage_margin = Ratio::percent(50);
    assert_eq!(container.converge().memory.limit, Some(Bytes::mib(1500)));
    assert_eq!(container.requests().1, 330);
}

#[test]
fn max_allowed_does_not_cut_a_memory_limit_under_its_peak() {
    let mut container = Container::steady();
    container.tuning.memory.max_allowed = Some(Bytes::mib(100));
    assert_eq!(container.converge().memory.to_string(), "100Mi/330Mi");
}

#[test]
fn a_multiplier_ties_a_limit_to_its_request_but_never_cuts_under_the_peak() {
    let mut container = Container::new();
    container.profile.record(&usage(STEP, 1500, 1000), container.now, UsagePhase::Startup);
    container.run(72, 200, 300);
    (container.tuning.cpu.limit_multiplier, container.tuning.memory.limit_multiplier) =
        (Some(2.5), Some(1.5));
    assert_eq!((container.requests(), container.limits()), ((240, 330), (600, 495)));
    assert_eq!(container.converge().to_string(), "cpu 240m/600m, memory 360Mi/1010Mi");

    container.run(1, 204, 300);
    assert_eq!(container.advice().next, container.subject.current, "it follows every drift");
}

#[test]
fn a_guaranteed_container_is_sized_by_its_peak_whatever_the_multiplier() {
    let mut container = Container::steady();
    let exact = Allotment::new(Millicores(900), Millicores(900));
    (container.subject.current.cpu, container.subject.original.cpu) = (exact, exact);
    (container.subject.guaranteed, container.tuning.cpu.limit_multiplier) = (true, Some(3.0));
    assert_eq!(container.converge().cpu.to_string(), "250m/250m");
}

#[test]
fn by_default_a_peak_holds_up_a_guaranteed_size_and_only_lasting_usage_raises_it() {
    let mut container = Container::steady();
    let written = Allotment::new(Millicores(900), Millicores(900));
    (container.subject.current.cpu, container.subject.original.cpu) = (written, written);
    (container.subject.guaranteed, container.tuning.cpu.controlled) =
        (true, Controlled::ByQosClass);
    container.repeat(1, &usage(STEP, 3000, 300));
    container.run(8, 200, 300);
    assert_eq!(container.limits().0, 900);
    container.run(2, 1500, 300);
    assert!(container.limits().0 > 1500);
}
