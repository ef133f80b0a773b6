//! What must not grow, and what bad files must not cause.

use std::fs;

use headroom_model::{Bytes, Harm, Limits, Phase, Report};
use headroom_testkit::cgroup::{FakeCgroup, FakeRoot};

use crate::env::{TestEnv, kinds};

/// The descriptors that lead below `root`, which leaves out those of other tests.
fn descriptors(root: &FakeRoot) -> usize {
    let root = root.path().canonicalize().unwrap();
    let targets =
        fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fd.ok()?.path().read_link().ok());
    targets.filter(|target| target.starts_with(&root)).count()
}

#[test]
fn descriptors_stay_flat_over_a_thousand_containers() {
    let pod = FakeCgroup::pod();
    let mut env = TestEnv::start(&pod.root);
    let before = descriptors(&pod.root);
    for number in 0..1000 {
        let container = pod.container(number);
        env.wait(1);
        assert!(number > 0 || descriptors(&pod.root) > before);
        container.remove();
    }
    env.wait(1);
    assert_eq!(descriptors(&pod.root), before);
    let is_gone = |report: &&Report| matches!(report, Report::ContainerGone { .. });
    assert_eq!(env.sampler.sink.reports.iter().filter(is_gone).count(), 1000);
}

#[test]
fn steady_sweeps_allocate_nothing() {
    let pod = FakeCgroup::pod();
    pod.limit_cpu(900);
    let mut containers = [1, 2, 3].map(|number| pod.container(number));
    fs::remove_file(containers[2].dir.join("memory.max")).unwrap();
    let mut env = TestEnv::start(&pod.root);
    env.wait(20);
    env.sampler.sink.reports.reserve(100);
    containers[0].run(50, 0, 0);
    env.wait(1);
    assert_eq!(allocation_counter::measure(|| drop(env.wait(300))).count_total, 0);
}

#[test]
fn a_file_that_is_odd_for_a_while_causes_no_event_and_no_change_of_limits() {
    let mut app = FakeCgroup::app();
    app.count_kills(5, 5, 0);
    app.run(900_000, 800_000, 800_000);
    let mut env = TestEnv::start(&app.root);
    env.sampler.sink.reports.clear();
    for entry in fs::read_dir(&app.dir).unwrap() {
        let path = entry.unwrap().path();
        let good = fs::read(&path).unwrap();
        let ticks = if path.extension().is_some_and(|ending| ending == "max") { 1 } else { 5 };
        for odd in [&b""[..], b"\xff\xfe nonsense\n"] {
            fs::write(&path, odd).unwrap();
            assert_eq!(env.wait(ticks), []);
            fs::write(&path, &good).unwrap();
            assert_eq!(env.wait(10), []);
        }
    }
    assert!(!env.sampler.sink.reports.iter().any(|report| matches!(report, Report::Container(_))));
}

#[test]
fn missing_files_cost_only_their_own_signals_and_are_never_zero() {
    let app = FakeCgroup::app();
    for file in ["cpu.pressure", "memory.pressure", "memory.current", "memory.max", "cpu.max"] {
        fs::remove_file(app.dir.join(file)).unwrap();
    }
    let mut env = TestEnv::start(&app.root);
    let found = env.during(610, |tick| {
        let (used, stopped) = (tick * 20_000, tick * 80_000);
        let stat = format!(
            "usage_usec {used}\nnr_periods {tick}\nnr_throttled {tick}\nthrottled_usec {stopped}"
        );
        app.write("cpu.stat", &stat);
    });
    assert_eq!(kinds(&found), [(Harm::Throttled, Phase::Began)]);
    assert_eq!(found[0].limits.container, Limits::default());
    let usage = env.sampler.sink.reports.iter().find_map(|report| match report {
        Report::Summary(summary) => Some(&summary.usage),
        _ => None,
    });
    let usage = usage.unwrap();
    assert_eq!((usage.memory, usage.cpu.as_ref().unwrap().waiting), (None, None));
}

#[test]
fn a_limit_that_was_unreadable_for_long_is_taken_up_as_soon_as_it_is_written() {
    let (app, mut env) = TestEnv::with_app(|app| app.write("memory.max", ""));
    env.wait(10);
    app.write("memory.max", "67108864");
    env.wait(1);
    assert_eq!(env.sampler.state(env.now).containers[0].limits.tightest(), Some(Bytes::mib(64)));
}
