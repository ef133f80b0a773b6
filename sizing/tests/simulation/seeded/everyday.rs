//! What any cluster goes through: load, edits, refused writes and restarts.

use std::time::Duration;

use fastrand::Rng;
use headroom_model::{Amount, Bytes, Harm, Millicores, Report, Size};
use headroom_sizing::engine::Input;

use super::{
    cluster::{add_pod, random_mode},
    rules,
};
use crate::world::{Fault, World};

pub(super) fn disturb(world: &mut World, rng: &mut Rng) {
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
        23 => rules::change(world, &mut rng.fork()),
        24 => {
            let spec = world.spec(pod);
            let cpu = spec.cpu.merge(spec.cpu, |value, _| value + Millicores(10));
            world.edit(pod, Size { cpu, ..spec });
        }
        22 => replay_an_old_kill(world, rng),
        _ => promote(world, workload),
    }
}

/// A kill at a limit that has been raised since is old news, however late it comes.
fn replay_an_old_kill(world: &mut World, rng: &mut Rng) {
    let outdated = world.events.iter().filter(|(pod, event)| {
        event.evidence.harm() == Harm::OomKill
            && world.specs(*pod).iter().all(|spec| spec.memory.limit > event.limits.tightest())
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
