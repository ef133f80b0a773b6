//! A pod's owner writes its undo record by hand.

use fastrand::Rng;
use headroom_api::built_in_settings;
use headroom_model::{Allotment, Amount, Bytes, Millicores, Size};
use headroom_sizing::{
    facts::{Persisted, StoredRecord, WorkloadKind},
    record::{ContainerRecord, PodRecord},
    settings::{Mode, Settings},
};

use crate::world::{World, container, quick, size};

fn given() -> Size {
    size("200m/400m", "128Mi/256Mi")
}

fn found(record: &ContainerRecord) -> StoredRecord {
    StoredRecord::Found(
        PodRecord { containers: [("app".into(), *record)].into(), ..<_>::default() }.into(),
    )
}

fn huge(spec: Size) -> ContainerRecord {
    ContainerRecord {
        before: spec,
        after: spec,
        ..ContainerRecord::untouched(size("4/6", "6Gi/8Gi"))
    }
}

fn random_record(spec: Size, rng: &mut Rng) -> ContainerRecord {
    fn allotment<A: Amount>(rng: &mut Rng) -> Allotment<A> {
        let mut value = || (rng.u8(..8) > 0).then(|| A::UNIT.scale(f64::from(1 << rng.u8(..14))));
        Allotment { request: value(), limit: value() }
    }
    let [original, last_good, baseline, raise, permitted, other] =
        [(); 6].map(|()| Size { cpu: allotment(rng), memory: allotment(rng) });
    let (after, pinned) = (if rng.u8(..4) == 0 { other } else { spec }, rng.u8(..4) == 0);
    ContainerRecord {
        original,
        last_good,
        baseline,
        raise,
        before: after,
        after,
        permitted,
        pinned,
        ..<_>::default()
    }
}

fn guard_only(mode: Mode) -> Settings {
    let mut settings = Settings { mode, ..built_in_settings() };
    let tuning = &mut settings.containers.tuning;
    (tuning.cpu.min_allowed, tuning.memory.min_allowed) = (Millicores(50), Bytes::mib(32));
    settings
}

#[test]
fn no_record_gets_a_size_outside_the_policys_bounds() {
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let mut settings = guard_only(rng.choice([Mode::Auto, Mode::Restore]).unwrap());
        let (cpu, memory) = (Some(Millicores(600)), Some(Bytes::mib(512)));
        let bounded = rng.u8(..3);
        let tuning = &mut settings.containers.tuning;
        match bounded {
            1 => (tuning.cpu.max_allowed, tuning.memory.max_allowed) = (cpu, memory),
            2 => (settings.ceiling.cpu, settings.ceiling.memory) = (cpu, memory),
            _ => {}
        }
        let most = match bounded {
            0 => size("800m/1600m", "512Mi/1Gi"),
            _ => size("600m/600m", "512Mi/512Mi"),
        };
        let mut world = World::with(settings, given(), 0);
        if bounded > 0 && rng.bool() {
            // As `headroom.dev/original` in the template would have it.
            world.change_workload(0, |workload| {
                let sizes = [("app".into(), given())].into();
                workload.facts.persisted = Some(Persisted { change: "0".into(), sizes });
            });
        }

        let record = found(&random_record(given(), rng));
        let pod = if rng.bool() {
            // The template holds it, and the pod may come through the webhook.
            world.add_pod_with(0, 0, |pod| (pod.record, pod.ready) = (record, rng.bool()))
        } else {
            let pod = world.add_pod(0, 0);
            world.forge(pod, record);
            world.restart_controller();
            pod
        };
        let admitted = world.spec(pod);
        world.run(10);
        if admitted == given() {
            world.load(pod, "7", "10Gi");
            world.run(80);
        }
        for size in world.resizes(pod).into_iter().chain([admitted]) {
            assert!(!most.is_below(size), "seed {seed} got {size}");
            assert!(!size.is_below(self::size("50m/50m", "32Mi/32Mi")), "seed {seed} got {size}");
        }
    }
}

#[test]
fn a_record_cannot_lower_what_the_policy_does_not_let_fall() {
    let mut world = World::with(guard_only(Mode::Auto), given(), 1);
    let tiny = ContainerRecord::untouched(size("1m/10m", "1Mi/30Mi"));
    world.forge(0, found(&ContainerRecord { before: given(), after: given(), ..tiny }));
    world.restart_controller();
    world.run(120);
    assert_eq!(world.spec(0), size("50m/400m", "128Mi/256Mi"));
}

#[test]
fn a_written_template_vouches_for_an_original_under_the_minimum() {
    let (small, mut world) = (size("20m/400m", "128Mi/256Mi"), World::new(1));
    world.deploy(WorkloadKind::Deployment, guard_only(Mode::Restore), &[container("app", small)]);
    let persisted = Persisted { change: "0".into(), sizes: [("app".into(), given())].into() };
    world.change_workload(0, |workload| {
        (workload.facts.persisted, workload.facts.has_operator) = (Some(persisted), true)
    });
    let pod = world.add_pod(0, 0);
    world.run(60);
    assert_eq!(world.spec(pod), small);
}

#[test]
fn an_edit_under_a_running_leader_changes_nothing_even_by_way_of_a_damaged_record() {
    let mut world = World::guarded(given());
    world.forge(0, StoredRecord::Unreadable("damaged".into()));
    world.forge(0, found(&huge(given())));
    world.run(30);
    assert_eq!(world.spec(0), given());
    let record = ContainerRecord { permitted: Size::default(), ..world.undo_record() };
    assert_eq!(record, ContainerRecord::untouched(given()));
}

#[test]
fn one_pods_record_does_not_inflate_the_others() {
    let mut world = World::with(quick(Mode::Auto), given(), 2);
    world.forge(0, found(&huge(given())));
    world.restart_controller();
    world.run(900);
    let most = size("800m/1600m", "512Mi/1Gi");
    assert!(world.resizes(1).iter().all(|&size| !most.is_below(size)), "{:#?}", world.log());
    assert!(world.spec(1).cpu.request < given().cpu.request);
}

#[test]
fn an_original_that_is_not_believed_is_kept_on_record() {
    let mut world = World::guarded(given());
    world.forge(0, found(&huge(given())));
    world.restart_controller();
    world.run(30);
    assert_eq!(world.undo_record().original, huge(given()).original);
    assert_eq!(world.spec(0), size("800m/1600m", "512Mi/1Gi"));
}

#[test]
fn a_container_that_is_in_no_template_still_gets_its_original_back() {
    let mut world = World::with(quick(Mode::Auto), size("2/4", "128Mi/256Mi"), 1);
    world.change_workload(0, |workload| workload.facts.template = [].into());
    world.run_until(|world| world.spec(0).cpu.request < Some(Millicores(200)));
    world.restart_controller();
    world.change_policy(|policy| policy.mode = Mode::Restore);
    world.run(30);
    assert_eq!(world.spec(0), size("2/4", "128Mi/256Mi"));
}
