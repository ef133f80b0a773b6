//! The brake, on a clock that the test moves.

use std::time::Duration;

use headroom_agent::BrakeState;
use headroom_model::{
    Bytes, Directive, Evidence,
    Harm::{MemoryHeld, MemoryPressure},
    Phase::{Began, Ended},
    Report,
    brake::{BrakePermit, Grant, Grantee},
};
use headroom_testkit::cgroup::{FakeCgroup, FakeRoot, MIB, UID, id};

use crate::env::{TestEnv, kinds};

pub(crate) fn permit(reach_mib: u64, valid_for: Duration) -> Directive {
    let to = Grantee::Named(id(1).into());
    granting(Grant { to, reach: Bytes::mib(reach_mib), longest_hold: None }, valid_for)
}

fn granting(grant: Grant, valid_for: Duration) -> Directive {
    Directive::Brake(BrakePermit {
        pod: UID.into(),
        grants: vec![grant],
        probes: vec![],
        valid_for,
    })
}

pub(crate) fn limited() -> FakeCgroup {
    let app = FakeCgroup::app();
    app.limit_memory(128);
    app
}

/// A limit of 128Mi that could be raised to 512Mi.
fn armed() -> (FakeCgroup, TestEnv) {
    let app = limited();
    let mut env = TestEnv::braking(&app.root);
    env.sampler.direct(permit(512, Duration::from_hours(1)), env.now);
    env.sees_brake(&app, Some(96));
    (app, env)
}

impl TestEnv {
    fn brake(&self) -> BrakeState {
        self.first_container().brake.unwrap()
    }

    /// The write is another thread's, so the clock stands still while it is awaited.
    fn sees_brake(&mut self, app: &FakeCgroup, mib: Option<u64>) {
        self.wait(3);
        app.brake_becomes(mib);
        for _ in 0..1000 {
            self.sampler.step(self.now).unwrap();
            if matches!(self.brake(), BrakeState::Armed | BrakeState::Holding) == mib.is_some() {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("the brake stays {:?}", self.brake());
    }
}

#[test]
fn a_hold_is_reported_once_and_the_brake_follows_the_raise_under_either_driver() {
    for systemd_resets_it in [false, true] {
        let (app, mut env) = armed();
        let found = env.during(30, |_| app.hold(100, 0, 0));
        assert_eq!(kinds(&found), [(MemoryHeld, Began)]);
        let Evidence::MemoryHeld { unreclaimable, .. } = found[0].evidence else { panic!() };
        assert_eq!((unreclaimable, env.brake()), (Bytes::mib(100), BrakeState::Holding));

        if systemd_resets_it {
            app.write("memory.high", "max");
        }
        app.limit_memory(256);
        assert_eq!(kinds(&env.wait(10)), [(MemoryHeld, Ended)]);
        env.sees_brake(&app, Some(224));
    }
}

#[test]
fn a_hold_comes_with_the_minute_that_led_to_it() {
    let (app, mut env) = armed();
    assert_eq!(env.during(700, |tick| app.hold(20 + tick / 20, 0, 0)), []);
    let found = env.during(30, |_| app.hold(100, 0, 0));
    assert_eq!(kinds(&found), [(MemoryHeld, Began)]);

    let used = found[0].samples.to_vec().into_iter().map(|it| it.unreclaimable.unwrap().0 / MIB);
    let used: Vec<_> = used.collect();
    assert_eq!((used.len(), used.last()), (60, Some(&100)));
    assert!(used.is_sorted() && used[0] < 30, "{used:?}");
}

#[test]
fn a_reset_is_undone_though_the_limit_stays() {
    let (app, mut env) = armed();
    app.write("memory.high", "max");
    env.sees_brake(&app, Some(96));
}

#[test]
fn the_stall_of_a_hold_is_not_also_memory_pressure() {
    let (mut app, mut env) = armed();
    app.hold(100, 0, 0);
    assert_eq!(kinds(&env.during(50, |_| app.stall_on_memory(100))), [(MemoryHeld, Began)]);
}

#[test]
fn it_lets_go_after_fifteen_seconds_and_rests_for_ten_minutes() {
    let (app, mut env) = armed();
    assert_eq!(kinds(&env.during(149, |_| app.hold(100, 0, 0))), [(MemoryHeld, Began)]);
    assert_eq!(kinds(&env.wait(8)), [(MemoryHeld, Ended)]);
    env.sees_brake(&app, None);
    assert_eq!(env.wait(5900), []);
    assert_eq!(env.brake(), BrakeState::Resting);
    env.wait(100);
    env.sees_brake(&app, Some(96));
}

#[test]
fn it_lets_go_in_time_for_a_probe_however_many_raises_come() {
    let (app, mut env) = armed();
    let (to, longest_hold) = (Grantee::Named(id(1).into()), Some(Duration::from_secs(6)));
    let grant = Grant { to, reach: Bytes::mib(512), longest_hold };
    env.sampler.direct(granting(grant, Duration::from_hours(1)), env.now);
    env.during(30, |_| app.hold(100, 0, 0));
    app.limit_memory(256);
    env.sees_brake(&app, Some(224));
    env.during(20, |_| app.hold(226, 0, 0));
    assert_eq!(env.brake(), BrakeState::Holding);
    env.wait(15);
    assert_eq!(env.brake(), BrakeState::Resting);
    app.brake_becomes(None);
}

#[test]
fn a_container_that_no_permit_names_yet_is_braked_by_its_limit_as_it_starts() {
    let root = FakeRoot::default();
    let mut env = TestEnv::braking(&root);
    let to = Grantee::LimitedTo(Bytes::mib(128) + Bytes(100));
    let grant = Grant { to, reach: Bytes::mib(512), longest_hold: None };
    env.sampler.direct(granting(grant, Duration::from_hours(1)), env.now);
    let pod = root.pod();
    pod.limit_memory(128);
    let (app, _pause) = (pod.container(1), pod.container(2));
    app.limit_memory(128);
    env.sees_brake(&app, Some(96));
    env.wait(10);
    assert_eq!(env.sampler.containers(env.now)[1].brake, Some(BrakeState::Off));
}

#[test]
fn a_foreign_value_is_reported_as_it_comes_and_goes() {
    let app = limited();
    let mut env = TestEnv::braking(&app.root);
    for (value, is_foreign) in [("120795136", true), ("max", false)] {
        env.sampler.sink.reports.clear();
        app.write("memory.high", value);
        env.wait(1);
        let state = env.sampler.state(env.now).containers.remove(0);
        assert_eq!(state.has_foreign_high, is_foreign);
        assert_eq!(env.sampler.sink.reports, [Report::Container(state)]);
    }
}

#[test]
fn it_lets_go_when_the_permit_expires() {
    let (app, mut env) = armed();
    env.sampler.direct(permit(512, Duration::from_secs(5)), env.now);
    env.wait(49);
    assert_eq!(env.brake(), BrakeState::Armed);
    env.wait(1);
    env.sees_brake(&app, None);
}

#[test]
fn it_lets_go_at_the_ceiling() {
    let (app, mut env) = armed();
    app.limit_memory(512);
    env.sees_brake(&app, None);
}

#[test]
fn page_cache_at_the_brake_is_no_event() {
    let (mut app, mut env) = armed();
    app.hold(20, 76, 0);
    assert_eq!(env.during(300, |_| app.stall_on_memory(30)), []);
    assert_eq!(env.brake(), BrakeState::Armed);
}

#[test]
fn page_cache_that_is_read_back_gets_the_gap_before_it_counts_as_pressure() {
    let (mut app, mut env) = armed();
    let mut refaults = 0;
    let mut thrash = |app: &mut FakeCgroup, cache| {
        refaults += 1000;
        app.hold(20, cache, refaults);
        app.stall_on_memory(30);
    };
    for _ in 0..160 {
        if env.brake() == BrakeState::Armed {
            assert_eq!(env.during(1, |_| thrash(&mut app, 76)), []);
        }
    }
    assert_eq!(env.brake(), BrakeState::Resting);
    app.brake_becomes(None);
    assert_eq!(kinds(&env.during(160, |_| thrash(&mut app, 108))), [(MemoryPressure, Began)]);
}

#[test]
fn dirty_pages_are_slowed_no_longer_than_a_hold_and_bring_no_raise() {
    let (app, mut env) = armed();
    assert_eq!(env.during(160, |_| app.hold(20, 85, 0)), []);
    env.sees_brake(&app, None);
}

#[test]
fn a_value_that_someone_else_set_is_never_written_over() {
    let shaped_like_ours = 115 * MIB + procfs::page_size();
    for foreign in [120_795_136, shaped_like_ours].map(|bytes| bytes.to_string()) {
        let (app, mut env) = armed();
        app.write("memory.high", &foreign);
        assert_eq!(env.during(30, |_| app.hold(114, 0, 0)), []);
        assert_eq!(env.brake(), BrakeState::Foreign);
        drop(env);
        drop(TestEnv::braking(&app.root));
        assert_eq!(app.read("memory.high"), foreign);
    }
}

#[test]
fn without_a_brake_writer_a_permit_does_nothing() {
    let app = limited();
    let mut env = TestEnv::start(&app.root);
    env.sampler.direct(permit(512, Duration::from_hours(1)), env.now);
    assert_eq!(env.during(30, |_| app.hold(100, 0, 0)), []);
    assert!(!env.sampler.state(env.now).can_brake);
    assert_eq!(app.read("memory.high"), "max");
}
