//! Random clusters under random load and faults, which must then come to rest.
//!
//! `HEADROOM_SEEDS=10000` runs more of them, and `HEADROOM_SEED=17` just that one.

use std::{env, num::NonZeroU32, panic, time::Duration};

use fastrand::Rng;
use headroom_model::{Allotment, Amount, Bytes, Harm, Millicores, Report, Size};
use headroom_sizing::{
    Input,
    facts::{Capacity, NamespaceFacts, WorkloadKind},
    recommend::{Controlled, ResourceTuning},
    settings::{Boost, Canary, Mode, Settings},
};

use crate::world::{Fault, World, container, quick};

#[test]
fn the_rules_hold_through_any_faults_and_steady_load_settles() {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("HEADROOM_SEED")
        .map_or(0..number("HEADROOM_SEEDS").unwrap_or(100), |seed| seed..seed + 1);
    let mut seen = std::collections::BTreeSet::new();
    for seed in seeds.clone() {
        let world = panic::catch_unwind(|| simulate(seed)).unwrap_or_else(|_| {
            panic!("run again with HEADROOM_SEED={seed} to repeat the failure above")
        });
        seen.extend(world.notices.iter().map(headroom_sizing::notice::Notice::reason));
    }
    if seeds.count() >= 100 {
        let expected = [
            "BoostEnded",
            "Boosted",
            "Raised",
            "ResizeConfirmed",
            "ResizeHeld",
            "ResizeWithdrawn",
            "Resized",
            "Reverted",
            "SteppedBack",
            "WouldRaise",
        ];
        assert_eq!(
            Vec::from_iter(seen),
            expected,
            "the seeds no longer reach every kind of outcome"
        );
    }
}

#[test]
fn seeds_that_have_found_faults_stay_clean() {
    for seed in [198, 221, 247] {
        assert!(!simulate(seed).writes.is_empty());
    }
}

fn simulate(seed: u64) -> World {
    let mut rng = Rng::with_seed(seed);
    let mut world = random_cluster(&mut rng);
    for _ in 0..60 {
        disturb(&mut world, &mut rng);
        world.run(rng.u64(0..20));
    }
    heal(&mut world);
    settle(&mut world);
    check_harm_is_answered(&world);
    world
}

fn random_cluster(rng: &mut Rng) -> World {
    let mut world = World::new(rng.usize(1..=2));
    let minor_version = rng.u32(33..=35);
    world.change_cluster(|cluster| cluster.minor_version = minor_version);
    for node in 0..world.nodes.len() {
        let allocatable = Capacity {
            cpu: Millicores(rng.u64(2000..6000)),
            memory: Bytes::mib(rng.u64(2000..6000)),
        };
        world.change_node(node, |facts| {
            (facts.allocatable, facts.minor_version) = (allocatable, minor_version)
        });
    }
    for _ in 0..rng.usize(1..=2) {
        let guaranteed = rng.u8(..4) == 0;
        let names = &["app", "proxy"][..rng.usize(1..=2)];
        let containers: Vec<_> = names
            .iter()
            .map(|name| {
                container(
                    name,
                    Size { cpu: allotment(rng, guaranteed), memory: allotment(rng, guaranteed) },
                )
            })
            .collect();
        let kind = rng
            .choice([WorkloadKind::Deployment, WorkloadKind::DaemonSet, WorkloadKind::StatefulSet])
            .unwrap();
        let workload = world.deploy(kind, random_settings(rng), &containers);
        for _ in 0..rng.usize(1..=2) {
            add_pod(&mut world, workload, rng);
        }
    }
    world
}

fn allotment<A: Amount>(rng: &mut Rng, guaranteed: bool) -> Allotment<A> {
    let request = A::UNIT.scale(f64::from(rng.u16(40..400)));
    match rng.u8(..10) {
        _ if guaranteed => Allotment::new(request, request),
        0 => Allotment::default(),
        1 => Allotment::request_only(request),
        2 => Allotment::new(request, request),
        _ => Allotment::new(request, request.scale(1.0 + 2.0 * rng.f64()).round_up_to(A::UNIT)),
    }
}

fn random_mode(rng: &mut Rng) -> Mode {
    let canary = Canary {
        percentage: rng.u8(1..=100),
        observation: Duration::from_secs(30),
        auto_promote: rng.bool(),
    };
    rng.choice([
        Mode::Observe,
        Mode::Recommend,
        Mode::OneShot,
        Mode::Canary(canary),
        Mode::Auto,
        Mode::Auto,
        Mode::Auto,
    ])
    .unwrap()
}

fn random_settings(rng: &mut Rng) -> Settings {
    fn tune<A: Amount>(tuning: &mut ResourceTuning<A>, rng: &mut Rng) {
        tuning.allow_decrease = rng.u8(..4) > 0;
        tuning.controlled =
            if rng.bool() { Controlled::RequestsAndLimits } else { Controlled::RequestsOnly };
        tuning.min_allowed = A::UNIT.scale(f64::from(rng.u8(4..60)));
        tuning.max_allowed = rng.bool().then(|| A::UNIT.scale(f64::from(rng.u16(200..1500))));
    }
    let mut settings = quick(random_mode(rng));
    settings.cooldown = Duration::from_secs(30);
    settings.allow_restart = rng.bool();
    settings.max_concurrent_resizes = NonZeroU32::new(rng.u32(1..=3)).unwrap();
    settings.containers.guard.step_back_after = Duration::from_mins(1);
    // Drawn from a copy, so that the seeds that have found faults play as they did.
    settings.containers.tuning.braked = rng.clone().u8(..3) == 0;
    settings.containers.boost =
        (rng.u8(..4) == 0).then_some(Boost { multiplier: 2.0, duration: Duration::from_secs(20) });
    settings.budget.per_minute.cpu = (rng.u8(..4) == 0).then(|| Millicores(rng.u64(100..1000)));
    tune(&mut settings.containers.tuning.cpu, rng);
    tune(&mut settings.containers.tuning.memory, rng);
    settings
}

fn add_pod(world: &mut World, workload: usize, rng: &mut Rng) {
    let pod = world.add_pod_with(workload, rng.usize(..world.nodes.len()), |pod| {
        pod.ready = rng.bool();
        pod.containers[0].restart_on_memory_resize = rng.u8(..8) == 0;
        pod.containers.iter_mut().skip(1).for_each(|container| container.sidecar = true);
    });
    world.run(rng.u64(..5));
    world.change_pod(pod, |pod| {
        pod.ready = pod.containers.iter().all(|container| container.running_since.is_some())
    });
}

fn disturb(world: &mut World, rng: &mut Rng) {
    let pod = rng.choice(world.live()).unwrap();
    let (node, workload) = (world.pods[pod].node, world.pods[pod].workload);
    let container = rng.usize(..world.pods[pod].runs.len());
    let run = &mut world.pods[pod].runs[container];
    match rng.u8(..26) {
        0..=3 => run.cpu_wanted = Millicores(10 << rng.u8(..8)),
        4..=6 => run.memory_wanted = Bytes::mib(10 << rng.u8(..7)),
        7 => run.contended = rng.bool(),
        8 => run.page_cache = Bytes::mib(rng.u64(..200)),
        9..=11 => {
            let faults = [
                Fault::Conflict,
                Fault::LostRequest,
                Fault::LostResize,
                Fault::LostAnswer,
                Fault::Forbidden,
            ];
            world.faults.extend(rng.choice(faults));
        }
        12 => world.restart_controller(),
        13 if world.is_connected(node) && rng.bool() => world.disconnect(node),
        13 | 14 => world.connect(node),
        15 => {
            world.delete_pod(pod);
            add_pod(world, workload, rng);
        }
        16 => {
            world.change_workload(workload, |workload| workload.settings.paused = rng.u8(..3) == 0)
        }
        17 => world.change_workload(workload, |workload| workload.settings.mode = random_mode(rng)),
        18 => world
            .change_workload(workload, |workload| workload.facts.rolling_out = rng.u8(..3) == 0),
        19 => world.change_node(node, |facts| facts.memory_pressure = rng.u8(..3) == 0),
        20 => {
            world.nodes[node].hidden.cpu = world.nodes[node].facts.allocatable.cpu.scale(rng.f64())
        }
        21 => world.nodes[node].broken = rng.u8(..3) == 0,
        23 => {
            let mut namespace = NamespaceFacts::default();
            namespace.container_range.cpu.max_ratio = rng.bool().then_some(4.0);
            namespace.container_range.memory.max =
                rng.bool().then(|| Bytes::mib(rng.u64(200..1000)));
            namespace.quota_room.cpu.request = rng.bool().then(|| Millicores(rng.u64(..300)));
            world.set_namespace(&namespace);
        }
        24 => {
            let spec = world.spec(pod);
            world.edit(
                pod,
                Size { cpu: spec.cpu.merge(spec.cpu, |value, _| value + Millicores(10)), ..spec },
            );
        }
        22 => replay_an_old_kill(world, rng),
        _ => promote(world, workload),
    }
}

/// A kill at a limit that has been raised since is old news, however late it comes.
fn replay_an_old_kill(world: &mut World, rng: &mut Rng) {
    let outdated = world.events.iter().filter(|(pod, event)| {
        let containers = &world.pods[*pod].facts.containers;
        event.evidence.harm() == Harm::OomKill
            && containers
                .iter()
                .all(|container| container.spec.memory.limit > event.limits.tightest())
    });
    if let Some((pod, mut event)) = rng.choice(outdated.cloned().collect::<Vec<_>>()) {
        event.age = Duration::from_hours(1);
        let raised = world.count("Raised");
        world.report(world.pods[pod].node, Report::Event(event));
        assert_eq!(world.count("Raised"), raised);
    }
}

fn promote(world: &mut World, workload: usize) {
    let workload = &world.workloads[workload];
    if let Some(trial) = &workload.stored.record.trial {
        world.send(Input::Promote(workload.id.clone(), trial.change.id));
    }
}

fn heal(world: &mut World) {
    world.faults.clear();
    for node in 0..world.nodes.len() {
        world.nodes[node].hidden = Capacity::default();
        world.nodes[node].broken = false;
        world.change_node(node, |facts| facts.memory_pressure = false);
        world.connect(node);
    }
    for workload in 0..world.workloads.len() {
        world.change_workload(workload, |workload| {
            (workload.settings.paused, workload.facts.rolling_out) = (false, false)
        });
    }
}

/// Waits for a quiet stretch that is longer than the longest cooldown.
fn settle(world: &mut World) {
    for _ in 0..20 {
        let writes = world.writes.len();
        world.run(600);
        if world.writes.len() == writes {
            return;
        }
    }
    panic!("steady load does not settle");
}

/// At rest, a container that is still throttled or killed has a reason on its workload's status.
fn check_harm_is_answered(world: &World) {
    for pod in world.pods.iter().filter(|pod| !pod.deleted) {
        let workload = &world.workloads[pod.workload];
        let harmed = pod.runs.iter().any(|run| {
            run.evidence(Harm::Throttled).is_some()
                || run.enforced.memory.limit.is_some_and(|limit| run.memory_wanted > limit)
        });
        let explained = !workload.status.as_ref().unwrap().held.is_empty();
        assert!(
            !harmed || explained || !workload.settings.mode.changes_pods(),
            "{} is harmed",
            pod.facts.id.name
        );
    }
}
