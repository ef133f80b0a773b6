use headroom_model::{
    Bytes, Evidence,
    Harm::{MemoryNearLimit, MemoryPressure},
    Limit, MemorySplit,
    Phase::{Began, Ended},
    Ratio, Report,
};
use headroom_testkit::cgroup::{FakeCgroup, MIB};

use crate::env::{TestEnv, kinds};

#[test]
fn a_near_miss_begins_within_a_second_and_ends_only_well_below_its_level() {
    let (app, mut env) = TestEnv::with_app(|app| app.limit_memory(100));
    assert_eq!(env.during(30, |tick| app.hold(60 + tick, 0, 0)), []);
    let found = env.during(5, |tick| app.hold(90 + tick, 0, 0));
    let growth = Bytes::mib(10);
    assert_eq!(
        found[0].evidence,
        Evidence::MemoryNearLimit { unreclaimable: Bytes::mib(91), growth }
    );
    assert_eq!(env.during(100, |_| app.hold(88, 0, 0)), []);
    assert_eq!(kinds(&env.during(40, |_| app.hold(50, 0, 0))), [(MemoryNearLimit, Ended)]);
}

#[test]
fn a_raise_that_misses_the_pod_shows_at_both_levels_and_the_near_miss_begins_anew() {
    let pod = FakeCgroup::pod();
    let app = pod.container(1);
    pod.limit_memory(100);
    app.limit_memory(100);
    let mut env = TestEnv::start(&pod.root);
    env.during(10, |_| app.hold(95, 0, 0));
    app.limit_memory(200);
    assert_eq!(kinds(&env.wait(10)), [(MemoryNearLimit, Ended), (MemoryNearLimit, Began)]);
    let Some(Report::Container(state)) = env.sampler.sink.reports.last() else { panic!() };
    let expected = [200, 100].map(|mib| Some(Limit::At(Bytes::mib(mib))));
    assert_eq!([state.limits.container.memory, state.limits.pod.memory], expected);
}

#[test]
fn losing_what_was_read_ahead_is_no_harm_but_a_slow_disk_that_thrashes_is() {
    let mut app = FakeCgroup::app();
    app.limit_memory(24);
    app.hold(1, 23, 0);
    let mut env = TestEnv::start(&app.root);
    let mut refaults = 0;
    let mut read_back = |pages| {
        refaults += pages;
        app.hold(1, 23, refaults);
        app.stall_on_memory(30);
    };
    assert_eq!(env.during(600, |tick| read_back(if tick % 30 == 0 { 132 } else { 0 })), []);
    assert_eq!(kinds(&env.during(160, |_| read_back(10))), [(MemoryPressure, Began)]);
}

#[test]
fn page_cache_at_the_limit_is_harm_only_when_it_has_to_be_read_back() {
    let mut app = FakeCgroup::app();
    app.limit_memory(50_000);
    app.hold(2_000, 48_000, 0);
    let mut env = TestEnv::start(&app.root);
    assert_eq!(env.during(100, |_| app.stall_on_memory(30)), []);
    assert_eq!(env.first_container().working_set, Some(Bytes::mib(2_000)));
    let found = env.during(160, |tick| {
        app.hold(2_000, 48_000, 1_000 * (tick + 1));
        app.stall_on_memory(30);
    });
    assert_eq!(kinds(&found), [(MemoryPressure, Began)]);
}

/// A container of 10Mi at a limit of 100Mi, whose cache is active.
fn at_its_limit(app: &FakeCgroup, refaulted_pages: u64, reclaimed_pages: u64, io_stall_ms: u64) {
    app.write("memory.current", &(100 * MIB).to_string());
    let (own, cache) = (10 * MIB, 90 * MIB);
    let stat = format!(
        "active_anon {own}\nactive_file {cache}\ninactive_file 0\n\
         workingset_refault_file {refaulted_pages}\npgsteal {reclaimed_pages}"
    );
    app.write("memory.stat", &stat);
    app.write("io.pressure", &format!("some avg10=0.00 total={io_stall_ms}000"));
}

#[test]
fn cache_is_needed_if_reading_it_back_stalls_and_cold_once_it_was_replaced_at_no_cost() {
    let (app, mut env) = TestEnv::with_app(|app| app.limit_memory(100));
    let split = |env: &TestEnv| env.first_container().split.unwrap();
    let (unreclaimable, cache) = (Bytes::mib(10), Bytes::mib(90));
    let held = MemorySplit { unreclaimable, other_cache: cache, ..MemorySplit::default() };

    assert_eq!(env.during(300, |_| at_its_limit(&app, 0, 0, 0)), []);
    assert_eq!(split(&env), held);

    assert_eq!(env.during(300, |tick| at_its_limit(&app, tick * 100, tick * 100, tick)), []);
    assert_eq!(split(&env), MemorySplit { cache_is_cold: true, ..held });

    let found = env.during(300, |tick| {
        at_its_limit(&app, (300 + tick) * 100, (300 + tick) * 100, 300 + tick * 40);
    });
    let Evidence::MemoryPressure { stalled, refaulted, .. } = found[0].evidence else { panic!() };
    assert_eq!((found.len(), stalled), (1, Ratio::percent(40)));
    assert_eq!(refaulted.approximate(), Bytes(1000 * procfs::page_size()).approximate());
    assert_eq!(split(&env), MemorySplit { needed_cache: cache, other_cache: Bytes(0), ..held });
}

#[test]
fn hot_data_is_needed_even_on_a_disk_so_fast_that_reading_it_back_stalls_little() {
    let (app, mut env) = TestEnv::with_app(|app| app.limit_memory(100));
    let found = env.during(300, |tick| at_its_limit(&app, tick * 500, tick * 500, tick * 3));
    assert_eq!(kinds(&found), [(MemoryPressure, Began)]);
    let split = env.first_container().split.unwrap();
    assert_eq!((split.needed_cache, split.cache_is_cold), (Bytes::mib(90), false));
}

#[test]
fn a_shortage_outlasts_a_raise_until_its_stall_is_well_under_the_threshold() {
    let (app, mut env) = TestEnv::with_app(|app| app.limit_memory(99));
    let (mut pages, mut stalled_ms) = (0, 0);
    let mut stall = |env: &mut TestEnv, per_mille: u64| {
        let found = env.during(400, |tick| {
            pages += 100;
            stalled_ms += if tick % 10 == 0 { per_mille } else { 0 };
            at_its_limit(&app, pages, pages, stalled_ms);
        });
        (kinds(&found), env.first_container().split.unwrap().needed_cache > Bytes(0))
    };
    assert_eq!(stall(&mut env, 25), (vec![(MemoryPressure, Began)], true));
    app.limit_memory(100);
    let (found, is_short) = stall(&mut env, 15);
    assert_eq!((found.last(), is_short), (Some(&(MemoryPressure, Began)), true));
    assert!(!stall(&mut env, 3).1);
    assert_eq!(stall(&mut env, 15), (vec![], false));
}

#[test]
fn memory_stalls_are_read_only_once_the_root_shows_some() {
    let mut app = FakeCgroup::app();
    let mut root = app.root.open("");
    root.stall_on_memory(0);
    app.limit_memory(100);
    let mut env = TestEnv::start(&app.root);
    env.wait(10);
    // No kernel would show this, so it proves that the file is left unread.
    app.write("memory.pressure", "damaged");
    env.wait(30);
    assert_eq!(env.first_container().memory_stalled, Some(Ratio::ZERO));
    let found =
        env.during(10, |_| [&mut root, &mut app].into_iter().for_each(|it| it.stall_on_memory(60)));
    assert_eq!(kinds(&found), [(MemoryPressure, Began)]);
}
