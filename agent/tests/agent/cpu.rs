use std::time::Duration;

use headroom_model::{
    Directive, Evidence,
    Harm::{CpuPressure, Throttled},
    Limit, Millicores,
    Phase::{Began, Ended},
    PodDirective, QuotaLevel, Ratio, Report, Thresholds,
};
use headroom_testkit::cgroup::{FakeCgroup, UID, id};

use crate::env::{TestEnv, kinds};

/// A container with a limit of 200m, and a sampler that watches it.
fn limited() -> (FakeCgroup, TestEnv) {
    TestEnv::with_app(|app| app.limit_cpu(200))
}

#[test]
fn throttling_is_seen_within_a_second_whenever_it_starts_and_is_not_taken_for_contention() {
    for offset in 0..3 {
        let (mut app, mut env) = limited();
        assert_eq!(env.during(30 + offset, |_| app.run(5, 0, 1)), []);
        let found = env.during(8, |_| app.run(20, 80, 80));
        assert_eq!(kinds(&found), [(Throttled, Began)]);
        let evidence = Evidence::Throttled {
            level: QuotaLevel::Container,
            periods: Ratio::ONE,
            stalled: Ratio::percent(80),
            usage: Millicores(200),
        };
        assert_eq!(found[0].evidence, evidence);
        assert_eq!(env.during(100, |_| app.run(20, 80, 80)), []);
        let live = env.first_container();
        assert_eq!(
            (live.throttled, live.cpu_waiting),
            (Some(Ratio::percent(80)), Some(Ratio::ZERO))
        );
        assert_eq!(kinds(&env.wait(40)), [(Throttled, Ended)]);
        assert_eq!(env.first_container().throttled, Some(Ratio::ZERO));
    }
}

#[test]
fn throttling_is_reported_as_soon_as_it_has_cost_more_than_a_brief_burst_can() {
    for offset in 0..3 {
        let (mut app, mut env) = limited();
        env.during(30 + offset, |_| app.run(5, 0, 1));
        assert_eq!(env.during(3, |_| app.run(20, 80, 80)), []);
        assert_eq!(kinds(&env.during(1, |_| app.run(20, 80, 80))), [(Throttled, Began)]);
    }
}

#[test]
fn waiting_that_no_quota_explains_is_contention() {
    let (mut app, mut env) = limited();
    assert_eq!(kinds(&env.during(10, |_| app.run(15, 0, 60))), [(CpuPressure, Began)]);
}

#[test]
fn contention_is_seen_though_the_quota_runs_out_in_every_third_period() {
    let (mut app, mut env) = limited();
    let crowded = |tick| if tick % 3 == 0 { app.run(20, 5, 80) } else { app.run(15, 0, 85) };
    assert_eq!(kinds(&env.during(100, crowded)), [(CpuPressure, Began)]);
}

#[test]
fn periods_that_end_on_either_side_of_a_sample_are_not_taken_for_contention() {
    let (mut app, mut env) = limited();
    let drifting = |tick| match tick % 4 {
        0 => app.run(20, 0, 100),
        1 => {
            app.run(10, 95, 50);
            app.run(10, 95, 50);
        }
        _ => app.run(20, 95, 100),
    };
    assert_eq!(kinds(&env.during(600, drifting)), [(Throttled, Began)]);
}

#[test]
fn a_briefly_bursty_container_emits_nothing() {
    let (mut app, mut env) = limited();
    let burst = |tick| if tick % 31 < 3 { app.run(20, 80, 80) } else { app.run(2, 0, 1) };
    assert_eq!(env.during(600, burst), []);
}

#[test]
fn a_new_quota_or_weight_ends_the_episode_and_only_later_harm_begins_another() {
    for (file, value, limit) in [("cpu.max", "40000 100000", 400), ("cpu.weight", "170", 200)] {
        let (mut app, mut env) = limited();
        env.during(20, |_| app.run(20, 80, 80));
        app.write(file, value);
        let ended = env.during(4, |_| app.run(20, 80, 80));
        assert_eq!(kinds(&ended), [(Throttled, Ended)]);
        assert_eq!(ended[0].limits.tightest(), Some(Millicores(200)));
        let began = env.during(6, |_| app.run(20, 80, 80));
        assert_eq!(kinds(&began), [(Throttled, Began)]);
        assert_eq!(began[0].limits.tightest(), Some(Millicores(limit)));
    }
}

#[test]
fn the_pods_quota_names_a_container_only_when_one_uses_the_cpu() {
    for (second_uses, named) in [(0, Some(id(1).into())), (10, None)] {
        let mut pod = FakeCgroup::pod();
        pod.limit_cpu(200);
        let (mut first, mut second) = (pod.container(1), pod.container(2));
        let mut env = TestEnv::start(&pod.root);
        let found = env.during(30, |_| {
            pod.run(20, 80, 80);
            first.run(20 - second_uses, 0, 80);
            second.run(second_uses, 0, second_uses * 8);
        });
        assert_eq!(kinds(&found), [(Throttled, Began)]);
        assert!(matches!(found[0].evidence, Evidence::Throttled { level: QuotaLevel::Pod, .. }));
        assert_eq!(found[0].subject.container, named);
    }
}

#[test]
fn both_levels_report_the_quota_that_they_really_have() {
    let pod = FakeCgroup::pod();
    pod.limit_cpu(420);
    pod.container(1).limit_cpu(417);
    let env = TestEnv::start(&pod.root);
    let limits = env.sampler.state(env.now).containers[0].limits;
    let expected = [417, 420].map(|amount| Some(Limit::At(Millicores(amount))));
    assert_eq!([limits.container.cpu, limits.pod.cpu], expected);
}

#[test]
fn each_run_of_a_short_job_gets_its_own_summary_before_it_is_gone() {
    let pod = FakeCgroup::pod();
    let mut env = TestEnv::start(&pod.root);
    for run in 1..=2 {
        let mut job = pod.container(run);
        env.during(100, |_| job.run(100, 0, 0));
        job.remove();
        env.sampler.sink.reports.clear();
        env.wait(1);
        let [Report::Summary(summary), Report::ContainerGone { .. }] =
            &env.sampler.sink.reports[..]
        else {
            panic!("{:?}", env.sampler.sink.reports)
        };
        let cpu = summary.usage.cpu.as_ref().unwrap();
        assert_eq!((cpu.mean, cpu.peak), (Millicores(1000), Millicores(1000)));
        assert_eq!((&summary.container, summary.usage.span.as_secs()), (&id(run).into(), 9));
    }
}

#[test]
fn throttling_by_either_quota_is_seen_within_a_second_after_an_idle_hour() {
    for (pod_stalls, own_stalls) in [(0, 25), (25, 0)] {
        let mut pod = FakeCgroup::pod();
        pod.limit_cpu(200);
        let mut app = pod.container(1);
        app.limit_cpu(200);
        let mut env = TestEnv::start(&pod.root);
        assert_eq!(env.wait(36_000), []);
        for _ in 0..3 {
            let found = env.during(10, |_| {
                pod.run(20, pod_stalls * 3, 75);
                app.run(20, own_stalls * 3, 75);
            });
            assert_eq!(kinds(&found), [(Throttled, Began)]);
            assert_eq!(kinds(&env.wait(600)), [(Throttled, Ended)]);
        }
    }
}

#[test]
fn a_container_that_never_runs_has_no_summary_unless_its_pod_names_it() {
    let pod = FakeCgroup::pod();
    let (_idle, mut unnamed, mut new) = (pod.container(1), pod.container(2), pod.container(3));
    let mut env = TestEnv::start(&pod.root);
    let directive = PodDirective {
        uid: UID.into(),
        namespace: "shop".into(),
        name: "web".into(),
        containers: vec![(id(1).into(), "app".into())],
        thresholds: Thresholds::default(),
        summary_interval: Duration::from_secs(10),
        is_covered: true,
    };
    env.sampler.direct(Directive::Pod(directive), env.now);
    env.during(150, |_| new.run(1, 0, 0));
    let summarised = env.sampler.sink.reports.iter().filter_map(|report| match report {
        Report::Summary(summary) => Some(summary.container.to_string()),
        _ => None,
    });
    assert_eq!(summarised.collect::<Vec<_>>(), [id(1), id(3)]);
    assert_eq!(kinds(&env.during(30, |_| unnamed.run(20, 0, 80))), [(CpuPressure, Began)]);
}
