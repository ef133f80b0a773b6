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
use tempfile::TempDir;

use crate::{
    folder::{Group, MIB, UID, id, root},
    rig::{Rig, kinds},
};

pub(crate) fn permit(reach_mib: u64, valid_for: Duration) -> Directive {
    let to = Grantee::Named(id(1).into());
    granting(Grant { to, reach: Bytes::mib(reach_mib), longest_hold: None }, valid_for)
}

fn granting(grant: Grant, valid_for: Duration) -> Directive {
    Directive::Brake(BrakePermit { pod: UID.into(), grants: vec![grant], valid_for })
}

pub(crate) fn limited(root: &TempDir) -> Group {
    let app = Group::pod(root.path()).container(1);
    app.write("memory.max", &(128 * MIB).to_string());
    app
}

/// A limit of 128Mi that could be raised to 512Mi.
fn armed(root: &TempDir) -> (Group, Rig) {
    let (app, mut rig) = (limited(root), Rig::braking(root.path()));
    rig.sampler.direct(permit(512, Duration::from_hours(1)), rig.now);
    rig.sees_brake(&app, Some(96));
    (app, rig)
}

impl Rig {
    fn brake(&self) -> BrakeState {
        self.sampler.containers(self.now)[0].brake.unwrap()
    }

    /// The write is another thread's, so the clock stands still while it is awaited.
    fn sees_brake(&mut self, app: &Group, mib: Option<u64>) {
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
        let root = root();
        let (app, mut rig) = armed(&root);
        let found = rig.during(30, |_| app.hold(100, 0, 0));
        assert_eq!(kinds(&found), [(MemoryHeld, Began)]);
        let Evidence::MemoryHeld { unreclaimable, .. } = found[0].evidence else { panic!() };
        assert_eq!((unreclaimable, rig.brake()), (Bytes::mib(100), BrakeState::Holding));

        if systemd_resets_it {
            app.write("memory.high", "max");
        }
        app.write("memory.max", &(256 * MIB).to_string());
        assert_eq!(kinds(&rig.wait(10)), [(MemoryHeld, Ended)]);
        rig.sees_brake(&app, Some(224));
    }
}

#[test]
fn a_reset_is_undone_though_the_limit_stays() {
    let root = root();
    let (app, mut rig) = armed(&root);
    app.write("memory.high", "max");
    rig.sees_brake(&app, Some(96));
}

#[test]
fn the_stall_of_a_hold_is_not_also_memory_pressure() {
    let root = root();
    let (mut app, mut rig) = armed(&root);
    app.hold(100, 0, 0);
    assert_eq!(kinds(&rig.during(50, |_| app.stall_on_memory(100))), [(MemoryHeld, Began)]);
}

#[test]
fn it_lets_go_after_fifteen_seconds_and_rests_for_ten_minutes() {
    let root = root();
    let (app, mut rig) = armed(&root);
    assert_eq!(kinds(&rig.during(149, |_| app.hold(100, 0, 0))), [(MemoryHeld, Began)]);
    assert_eq!(kinds(&rig.wait(8)), [(MemoryHeld, Ended)]);
    rig.sees_brake(&app, None);
    assert_eq!(rig.wait(5900), []);
    assert_eq!(rig.brake(), BrakeState::Resting);
    rig.wait(100);
    rig.sees_brake(&app, Some(96));
}

#[test]
fn it_lets_go_in_time_for_a_probe_however_many_raises_come() {
    let root = root();
    let (app, mut rig) = armed(&root);
    let (to, longest_hold) = (Grantee::Named(id(1).into()), Some(Duration::from_secs(6)));
    let grant = Grant { to, reach: Bytes::mib(512), longest_hold };
    rig.sampler.direct(granting(grant, Duration::from_hours(1)), rig.now);
    rig.during(30, |_| app.hold(100, 0, 0));
    app.write("memory.max", &(256 * MIB).to_string());
    rig.sees_brake(&app, Some(224));
    rig.during(20, |_| app.hold(226, 0, 0));
    assert_eq!(rig.brake(), BrakeState::Holding);
    rig.wait(15);
    assert_eq!(rig.brake(), BrakeState::Resting);
    app.brake_becomes(None);
}

#[test]
fn a_container_that_no_permit_names_yet_is_braked_by_its_limit_as_it_starts() {
    let root = root();
    let mut rig = Rig::braking(root.path());
    let to = Grantee::LimitedTo(Bytes::mib(128) + Bytes(100));
    let grant = Grant { to, reach: Bytes::mib(512), longest_hold: None };
    rig.sampler.direct(granting(grant, Duration::from_hours(1)), rig.now);
    let pod = Group::pod(root.path());
    pod.write("memory.max", &(128 * MIB).to_string());
    let (app, _pause) = (pod.container(1), pod.container(2));
    app.write("memory.max", &(128 * MIB).to_string());
    rig.sees_brake(&app, Some(96));
    rig.wait(10);
    assert_eq!(rig.sampler.containers(rig.now)[1].brake, Some(BrakeState::Off));
}

#[test]
fn a_foreign_value_is_reported_as_it_comes_and_goes() {
    let root = root();
    let (app, mut rig) = (limited(&root), Rig::braking(root.path()));
    for (value, is_foreign) in [("120795136", true), ("max", false)] {
        rig.sampler.sink.reports.clear();
        app.write("memory.high", value);
        rig.wait(1);
        let state = rig.sampler.state(rig.now).containers.remove(0);
        assert_eq!(state.has_foreign_high, is_foreign);
        assert_eq!(rig.sampler.sink.reports, [Report::Container(state)]);
    }
}

#[test]
fn it_lets_go_when_the_permit_expires() {
    let root = root();
    let (app, mut rig) = armed(&root);
    rig.sampler.direct(permit(512, Duration::from_secs(5)), rig.now);
    rig.wait(49);
    assert_eq!(rig.brake(), BrakeState::Armed);
    rig.wait(1);
    rig.sees_brake(&app, None);
}

#[test]
fn it_lets_go_at_the_ceiling() {
    let root = root();
    let (app, mut rig) = armed(&root);
    app.write("memory.max", &(512 * MIB).to_string());
    rig.sees_brake(&app, None);
}

#[test]
fn page_cache_at_the_brake_is_no_event() {
    let root = root();
    let (mut app, mut rig) = armed(&root);
    app.hold(20, 76, 0);
    assert_eq!(rig.during(300, |_| app.stall_on_memory(30)), []);
    assert_eq!(rig.brake(), BrakeState::Armed);
}

#[test]
fn page_cache_that_is_read_back_gets_the_gap_before_it_counts_as_pressure() {
    let root = root();
    let (mut app, mut rig) = armed(&root);
    let mut refaults = 0;
    let mut thrash = |app: &mut Group, cache| {
        refaults += 1000;
        app.hold(20, cache, refaults);
        app.stall_on_memory(30);
    };
    for _ in 0..160 {
        if rig.brake() == BrakeState::Armed {
            assert_eq!(rig.during(1, |_| thrash(&mut app, 76)), []);
        }
    }
    assert_eq!(rig.brake(), BrakeState::Resting);
    app.brake_becomes(None);
    assert_eq!(kinds(&rig.during(160, |_| thrash(&mut app, 108))), [(MemoryPressure, Began)]);
}

#[test]
fn dirty_pages_are_slowed_no_longer_than_a_hold_and_bring_no_raise() {
    let root = root();
    let (app, mut rig) = armed(&root);
    assert_eq!(rig.during(160, |_| app.hold(20, 85, 0)), []);
    rig.sees_brake(&app, None);
}

#[test]
fn a_value_that_someone_else_set_is_never_written_over() {
    let shaped_like_ours = 115 * MIB + procfs::page_size();
    for foreign in [120_795_136, shaped_like_ours].map(|bytes| bytes.to_string()) {
        let root = root();
        let (app, mut rig) = armed(&root);
        app.write("memory.high", &foreign);
        assert_eq!(rig.during(30, |_| app.hold(114, 0, 0)), []);
        assert_eq!(rig.brake(), BrakeState::Foreign);
        drop(rig);
        drop(Rig::braking(root.path()));
        assert_eq!(app.read("memory.high"), foreign);
    }
}

#[test]
fn without_a_lever_a_permit_does_nothing() {
    let root = root();
    let (app, mut rig) = (limited(&root), Rig::start(root.path()));
    rig.sampler.direct(permit(512, Duration::from_hours(1)), rig.now);
    assert_eq!(rig.during(30, |_| app.hold(100, 0, 0)), []);
    assert!(!rig.sampler.state(rig.now).can_brake);
    assert_eq!(app.read("memory.high"), "max");
}
