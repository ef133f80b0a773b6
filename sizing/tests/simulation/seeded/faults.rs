//! What a cluster goes through on its worst day.

use fastrand::Rng;
use headroom_model::{Amount, Bytes, Millicores};
use headroom_sizing::{engine::Input, facts::ResizeCondition};

use super::cluster::add_pod;
use crate::world::{Fault, World};

/// How far a resize has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ResizePhase {
    Decided,
    Recorded,
    Patched,
    Admitted,
    Enforced,
}

impl ResizePhase {
    pub(super) const ALL: [Self; 5] =
        [Self::Decided, Self::Recorded, Self::Patched, Self::Admitted, Self::Enforced];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Victim {
    Agent,
    Leader,
}

/// Says who was killed in the middle of a resize, if anyone was.
pub(super) fn strike(world: &mut World, rng: &mut Rng) -> Option<(Victim, ResizePhase)> {
    let pod = rng.choice(world.live()).unwrap();
    let (node, workload) = (world.pods[pod].node, world.pods[pod].workload);
    if !world.has_standby() && rng.u8(..6) == 0 {
        world.add_standby(clock_error(rng));
    }
    match rng.u8(..20) {
        0..=3 => return kill_mid_resize(world, pod, rng),
        4 => {
            storm(world, rng);
            world.run(1);
            let gap = rng.u64(..5);
            world.freeze_leader(gap + rng.u64(..20));
            take_over(world, gap, rng);
        }
        5 => storm(world, rng),
        6 | 7 => {
            let seconds = rng.u64(..10);
            let faults = [Fault::LateRecord(seconds), Fault::LateResize(seconds)];
            world.faults.extend(rng.choice(faults));
        }
        8 => world.begin_outage(),
        9 => world.writes_per_second = rng.bool().then(|| rng.usize(1..4)),
        10 => world.cut(node),
        11 => world.leave_half_open(node),
        12 => world.pods[pod].runs[0].leak = Bytes::mib(rng.u64(1..8)),
        13 => {
            let name = world.pods[pod].facts.id.name.clone();
            world.delete_pod(pod);
            world.add_pod_with(workload, node, |pod| pod.id.name = name);
        }
        14 => make_again(world, workload, rng),
        15 => world.workloads[workload]
            .scaled
            .iter_mut()
            .for_each(|(_, load)| *load = 10 << rng.u8(..9)),
        16 => lull(world),
        17 => world.lapse_lease(rng.u64(..20)),
        _ => {
            world.end_outage();
            world.connect(node);
        }
    }
    None
}

fn kill_mid_resize(world: &mut World, pod: usize, rng: &mut Rng) -> Option<(Victim, ResizePhase)> {
    let phase = rng.choice(ResizePhase::ALL).unwrap();
    let run = &mut world.pods[pod].runs[0];
    if let Some(limit) = run.enforced.memory.limit.filter(|_| rng.bool()) {
        run.memory_wanted = limit + Bytes::UNIT;
    }
    let pod = catch_at(world, phase)?;
    if rng.bool() {
        let node = world.pods[pod].node;
        world.kill_agent(node);
        world.run(rng.u64(..30));
        world.connect(node);
        Some((Victim::Agent, phase))
    } else {
        world.kill_leader();
        take_over(world, rng.u64(..20), rng);
        Some((Victim::Leader, phase))
    }
}

/// Runs until some pod's resize is at this phase.
fn catch_at(world: &mut World, phase: ResizePhase) -> Option<usize> {
    let is_there = |world: &World, index: usize| {
        let pod = &world.pods[index];
        let enforced = pod.containers().all(|(container, run)| container.spec == run.enforced);
        let admitted = pod.facts.resize == Some(ResizeCondition::InProgress);
        match phase {
            ResizePhase::Decided | ResizePhase::Recorded | ResizePhase::Patched => {
                world.has_write_in_flight(index)
            }
            ResizePhase::Admitted => admitted && !enforced,
            ResizePhase::Enforced => admitted && enforced,
        }
    };
    let pod = (0..20).find_map(|_| {
        world.run(1);
        world.live().into_iter().find(|&pod| is_there(world, pod))
    })?;
    let fault = match phase {
        ResizePhase::Recorded => Fault::LostResize,
        ResizePhase::Patched => Fault::LostAnswer,
        _ => return Some(pod),
    };
    world.fail_writes_in_flight(fault);
    Some(pod)
}

fn clock_error(rng: &mut Rng) -> i64 {
    rng.choice([0, 0, 0, 30, -30, 3600, -3600, 86_400, -86_400]).unwrap()
}

fn take_over(world: &mut World, gap: u64, rng: &mut Rng) {
    world.run(gap);
    if world.has_standby() {
        return world.promote_standby();
    }
    world.facts.catching_up = true;
    world.elect(clock_error(rng));
    for node in 0..world.nodes.len() {
        world.run(rng.u64(..2));
        world.connect(node);
    }
    world.change_cluster(|cluster| cluster.catching_up = false);
}

/// Every container needs more than it has, in the same second.
fn storm(world: &mut World, rng: &mut Rng) {
    let (cpu, memory) = rng.choice([(true, false), (false, true), (true, true)]).unwrap();
    for run in world.pods.iter_mut().flat_map(|pod| &mut pod.runs) {
        if let Some(limit) = run.enforced.memory.limit.filter(|_| memory) {
            run.memory_wanted = limit.scale(1.2);
        }
        if let Some(has) = run.enforced.cpu.limit.or(run.enforced.cpu.request).filter(|_| cpu) {
            (run.cpu_wanted, run.contended) = (has.scale(2.0), true);
        }
    }
}

/// Every container is idle, so that the next storm meets reductions.
fn lull(world: &mut World) {
    for run in world.pods.iter_mut().flat_map(|pod| &mut pod.runs) {
        (run.cpu_wanted, run.memory_wanted) = (Millicores(20), Bytes::mib(20));
        (run.contended, run.leak) = (false, Bytes(0));
    }
}

/// The workload is deleted and made again under its name, perhaps with another image.
fn make_again(world: &mut World, workload: usize, rng: &mut Rng) {
    let (pods, scaled) = (world.replicas(workload), world.workloads[workload].scaled.take());
    for &pod in &pods {
        world.delete_pod(pod);
    }
    world.send(Input::Release(world.workloads[workload].id.clone()));
    world.run(rng.u64(..5));
    world.change_workload(workload, |workload| {
        for container in workload.facts.template.values_mut() {
            container.image = format!("app:{}", rng.u8(1..=2));
        }
    });
    for _ in &pods {
        add_pod(world, workload, rng);
    }
    world.workloads[workload].scaled = scaled;
}
