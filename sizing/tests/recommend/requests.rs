use std::time::Duration;

use headroom_model::{Allotment, Bytes, Millicores, Ratio, Size};
use headroom_sizing::{
    profile::UsagePhase,
    recommend::{Collecting, History, Lifetime, recommend},
};

use crate::{Container, STEP, usage};

#[test]
fn at_full_confidence_a_request_is_usage_plus_overhead() {
    let container = Container::steady();
    let advice = container.advice();
    assert_eq!(container.requests(), (240, 330));
    assert_eq!(advice.confidence, Ratio::ONE);
    assert_eq!(advice.memory_steps[0].to_string(), "request 300Mi: covers 99% of recent usage");
    assert_eq!(advice.memory_steps[1].to_string(), "request 330Mi: plus 10% overhead");
}

#[test]
fn a_lasting_cpu_request_covers_the_day_even_when_it_is_worked_out_at_night() {
    let mut container = Container::new();
    for _ in 0..7 {
        container.run(8, 800, 300);
        container.run(16, 100, 300);
    }
    container.now = container.now - Duration::from_hours(6);
    assert!(container.requests().0 < 300, "{:?}", container.requests());
    container.tuning.history.lifetime = Lifetime::Lasting;
    assert!((960..1100).contains(&container.requests().0), "{:?}", container.requests());
}

#[test]
fn early_advice_is_padded_and_not_applied() {
    let mut container = Container::new();
    let need = Duration::from_hours(4);
    let Container { profile, subject, tuning, now } = &container;
    assert_eq!(
        recommend(profile, subject, tuning, *now),
        Err(Collecting { have: Duration::ZERO, need })
    );
    container.repeat(1, &usage(STEP, 200, 300));
    assert_eq!(container.requests(), (480, 660));
    assert_eq!(container.advice().collecting, Some(Collecting { have: STEP, need }));
    assert_eq!(container.advice().next, container.subject.current);
}

#[test]
fn a_new_image_restarts_confidence_but_grows_nothing() {
    let mut container = Container::steady();
    let settled = container.converge();
    container.profile.restart_confidence(container.now);
    assert_eq!(container.advice().confidence, Ratio::ZERO);
    container.run(4, 200, 300);
    assert_eq!((container.advice().collecting, container.advice().next), (None, settled));
}

#[test]
fn history_may_be_as_short_as_seconds() {
    let mut container = Container::new();
    let step = Duration::from_secs(1);
    container.tuning.history =
        History { window: step * 60, step, minimum_points: 10, ..container.tuning.history };
    container.repeat(9, &usage(step, 2, 10));
    assert_eq!(container.advice().next, container.subject.current);
    container.repeat(1, &usage(step, 2, 10));
    assert_eq!(container.advice().next.cpu.request, Some(Millicores(500)));
    container.repeat(20, &usage(step, 500, 100));
    container.repeat(70, &usage(step, 10, 10));
    assert_eq!(container.requests(), (12, 11));
}

#[test]
fn a_new_level_raises_cpu_and_one_spike_does_so_only_if_asked() {
    let mut container = Container::steady();
    container.tuning.cpu.burst_sensitivity = 0.0;
    container.repeat(1, &usage(STEP, 800, 300));
    assert_eq!(container.requests().0, 240);
    let mut strict = container.clone();
    strict.tuning.cpu.percentile = Ratio::percent(99);
    assert_eq!(strict.requests().0, 960);
    container.repeat(2, &usage(STEP, 800, 300));
    assert_eq!(container.requests().0, 960);
}

#[test]
fn usage_that_swings_gets_a_wider_margin() {
    let mut container = Container::new();
    for _ in 0..36 {
        container.run(1, 200, 100);
        container.run(1, 200, 300);
    }
    let with_sensitivity = [0.0, 0.5].map(|sensitivity| {
        container.tuning.memory.burst_sensitivity = sensitivity;
        container.requests().1
    });
    assert_eq!(with_sensitivity, [330, 500]);
}

#[test]
fn a_weekday_peak_is_met_in_advance_but_not_at_the_weekend() {
    let mut container = Container::new();
    container.tuning.cpu.burst_sensitivity = 0.0;
    let at_half_past_eight: Vec<_> = (0..13)
        .map(|day| {
            container.repeat(102, &usage(STEP, 100, 300));
            let request = container.requests().0;
            container.repeat(6, &usage(STEP, 100, 300));
            container.run(2, if day % 7 < 5 { 900 } else { 100 }, 300);
            container.run(13, 100, 300);
            request
        })
        .collect();
    assert_eq!(at_half_past_eight[6..], [225, 900, 900, 900, 900, 900, 225]);
}

#[test]
fn a_quiet_spell_leaves_a_quarter_of_the_load_until_the_window_forgets_it() {
    let mut container = Container::new();
    container.run(24, 640, 300);
    container.run(60, 4, 300);
    assert_eq!(container.requests().0, 160);
    container.subject.current.cpu.request = Some(Millicores(50));
    assert_eq!(container.requests().0, 50, "it only stops a fall");
    container.run(24 * 6, 4, 300);
    assert_eq!(container.requests().0, 5);
}

#[test]
fn usage_clipped_by_a_limit_is_not_taken_for_demand() {
    let mut container = Container::new();
    let mut throttled = usage(STEP, 200, 300);
    throttled.cpu.as_mut().unwrap().stalled = Some(Ratio::percent(50));
    container.repeat(864, &throttled);
    assert_eq!(container.requests().0, 480);
}

#[test]
fn a_job_is_sized_from_runs_of_ten_seconds() {
    let mut container = Container::new();
    for run in 1..=10 {
        container.now = container.now + Duration::from_hours(12);
        for _pod in 0..4 {
            let summary = usage(Duration::from_secs(10), 500, 10 * run);
            container.profile.record(&summary, container.now, UsagePhase::Run);
        }
        assert_eq!(container.advice().collecting.is_some(), run < 3);
    }
    container.now = container.now + Duration::from_hours(11);
    assert_eq!(container.requests(), (600, 110));
}

#[test]
fn another_recommenders_target_stands_in_for_usage() {
    let mut container = Container::new();
    container.subject.external = Some(Size {
        cpu: Allotment::request_only(Millicores(500)),
        memory: Allotment::request_only(Bytes::mib(800)),
    });
    assert_eq!(container.converge().to_string(), "cpu 600m/2, memory 880Mi/2Gi");
}

#[test]
fn memory_can_follow_cpu() {
    let mut container = Container::steady();
    container.tuning.memory_per_core = Some(Bytes::mib(2000));
    assert_eq!(container.requests(), (240, 480));
}
