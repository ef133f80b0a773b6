//! The minute before harm is kept, with what was done about it.

use headroom_model::{Bytes, Event, Harm};
use headroom_sizing::{
    record::{DecisionPhase, Recording},
    settings::Mode,
};

use crate::world::{KILL, World, quick, size, with_limits};

fn small() -> World {
    World::guarded(size("100m/200m", "64Mi/128Mi"))
}

fn stored(world: &World) -> &[Recording] {
    &world.workloads[0].stored.recordings
}

fn decided(recording: &Recording) -> String {
    let decision = recording.decision.as_ref().unwrap();
    format!("{}: {}", decision.reason, decision.message)
}

#[test]
fn a_kill_is_kept_with_its_raise_and_the_time_at_which_the_kernel_showed_it() {
    let mut world = small();
    let kill = world.event(0, 0, KILL);
    world.emit(0, kill.clone());
    world.run(10);

    let [recording] = stored(&world) else { panic!("{:?}", stored(&world)) };
    assert_eq!((&recording.samples, recording.harm), (&kill.samples, Harm::OomKill));
    assert_eq!(recording.size.memory.limit, Some(Bytes::mib(128)));
    assert_eq!(decided(recording), "Raised: memory 64Mi/128Mi -> 64Mi/192Mi");
    assert!(recording.decision.as_ref().unwrap().confirmed_at() > Some(recording.at));
}

#[test]
fn a_raise_that_is_not_made_says_why() {
    let mut watching = World::with(quick(Mode::Recommend), size("100m/200m", "64Mi/128Mi"), 1);
    let mut pressed = small();
    pressed.change_node(0, |node| node.memory_pressure = true);
    for (world, why) in
        [(&mut watching, "WouldRaise: would make it"), (&mut pressed, "(NodePressure)")]
    {
        world.run(2);
        world.emit(0, world.event(0, 0, KILL));
        world.run(5);
        let recording = &stored(world)[0];
        assert!(decided(recording).contains(why), "{recording:?}");
        assert_eq!(recording.decision.as_ref().unwrap().phase, DecisionPhase::Declined);
    }

    pressed.change_node(0, |node| node.memory_pressure = false);
    pressed.run(10);
    assert!(decided(&stored(&pressed)[0]).starts_with("Raised"));
}

#[test]
fn a_revert_is_the_answer_to_harm_after_a_reduction() {
    let mut world = World::shrunk(with_limits(Mode::Auto), 1, 1);
    world.run_at("1800m", "50Mi", 10);
    let recording = stored(&world).iter().find(|it| it.harm == Harm::Throttled).unwrap();
    assert!(decided(recording).starts_with("Reverted: cpu"), "{recording:?}");
}

#[test]
fn a_recording_outlives_its_pod_and_the_controller() {
    let mut world = small();
    world.emit(0, world.event(0, 0, KILL));
    world.run(10);
    let before = stored(&world).to_vec();
    world.delete_pod(0);
    world.run(200);
    world.restart_controller();
    world.run(10);
    assert_eq!((before.len(), &world.status().recordings[..]), (1, &before[..]));
}

#[test]
fn a_standby_keeps_and_answers_a_kill_that_the_leader_never_heard_of() {
    let mut world = small();
    world.add_standby(0);
    world.kill_leader();
    world.emit(0, world.event(0, 0, KILL));
    world.run(5);
    world.promote_standby();
    world.run(20);
    let [recording] = stored(&world) else { panic!("{:?}", stored(&world)) };
    assert!(decided(recording).starts_with("Raised"));
}

#[test]
fn a_storm_of_kills_in_many_pods_is_one_recording_and_one_write_an_hour() {
    let publications = |has_samples: bool| {
        let mut world = World::with(quick(Mode::Recommend), size("100m/200m", "64Mi/128Mi"), 5);
        for turn in 0..300 {
            let kill = world.event(turn % 5, 0, KILL);
            let samples = if has_samples { kill.samples.clone() } else { <_>::default() };
            world.emit(0, Event { samples, ..kill });
            world.run(10);
        }
        (stored(&world).len(), world.publications)
    };
    let ((recordings, with), (none, without)) = (publications(true), publications(false));
    assert_eq!((recordings, none), (1, 0));
    assert!(with <= without + 1, "{with} against {without}");
}

#[test]
fn a_leak_keeps_three_kills_and_other_harm_does_not_push_them_out() {
    let mut world = small();
    world.run_at("20m", "8Gi", 700);
    let kills = |world: &World| -> Vec<_> {
        stored(world).iter().filter(|it| it.harm == Harm::OomKill).cloned().collect()
    };
    assert_eq!(kills(&world).len(), 3);
    world.run_at("20m", "50Mi", 30);
    let before = kills(&world);
    for cpu in ["300m", "500m", "4"] {
        world.run_at(cpu, "50Mi", 700);
    }
    assert_eq!((kills(&world), stored(&world).len()), (before, 5));
}
