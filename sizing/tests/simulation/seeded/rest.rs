//! Once the faults end and the load holds still, the cluster must come to rest with no help.

use std::collections::BTreeSet;

use headroom_model::{Amount, Bytes, Capacity, Harm, Size};
use headroom_sizing::{
    outcome::{Activity, Advice, Hold},
    recommend::Tuning,
    record::Slot,
    settings::Mode,
};

use crate::world::World;

/// Each revert halves the step that is tried next, so a size may turn a few times on its way.
const MOST_TURNS: usize = 12;

/// A boost, its end, a raise and a step back.
const WRITES_PER_NEW_POD: usize = 4;

pub(super) fn come_to_rest(world: &mut World) {
    heal(world);
    world.pods.iter_mut().flat_map(|pod| &mut pod.runs).for_each(|run| run.former.clear());
    let unlanded = settle(world);
    check_nothing_swings(world);
    check_harm_is_answered(world, &unlanded);
    check_claims(world, &unlanded);
}

/// Under Auto, and with nothing left to wait for, the saving that is claimed has been freed.
fn check_claims(world: &World, unlanded: &BTreeSet<usize>) {
    for (index, workload) in world.workloads.iter().enumerate() {
        let status = workload.status.as_ref().unwrap();
        let mut holds = status.held.iter().map(|held| &held.hold);
        // A leader whose clock is behind its predecessor's waits out a longer cooldown.
        let is_timed = |hold: &Hold| {
            matches!(hold, Hold::RevertStorm { .. } | Hold::Cooldown { .. } | Hold::Budget(_))
        };
        let waits = matches!(&status.activity, Activity::Waiting(hold) if is_timed(hold));
        // Only an annotation vouches for a written template's originals, within the policy's bounds.
        let is_doubted = |(slot, advice): (&Slot, &Advice)| {
            advice.original != workload.facts.template[&slot.container].size
        };
        if workload.settings.mode == Mode::Auto
            && !(workload.facts.persisted.is_some() && status.advice.iter().any(is_doubted))
            && status.advice.len()
                == workload.facts.template.values().filter(|it| it.role.lasts()).count()
            && world.is_left_to_headroom(index)
            && !(waits || unlanded.contains(&index) || holds.any(is_timed))
        {
            let (claimed, freed) = (world.claimed(index), world.freed(index));
            assert!(
                claimed == freed,
                "the claim of {claimed:?} is not the {freed:?} freed: {status:#?}"
            );
        }
    }
}

fn heal(world: &mut World) {
    world.faults.clear();
    world.end_outage();
    world.writes_per_second = None;
    world.pods.iter_mut().flat_map(|pod| &mut pod.runs).for_each(|run| run.leak = Bytes(0));
    for node in 0..world.nodes.len() {
        world.nodes[node].hidden = Capacity::default();
        world.nodes[node].broken = false;
        world.change_node(node, |facts| facts.memory_pressure = false);
        world.connect(node);
    }
    for workload in 0..world.workloads.len() {
        world.change_workload(workload, |workload| {
            // A container that keeps being killed is rightly boosted at each start, without end.
            workload.settings.containers.boost = None;
            (workload.settings.paused, workload.facts.rolling_out) = (false, false)
        });
    }
}

/// Waits for a quiet stretch that is longer than the longest cooldown. Gives the workloads that are
/// written to all the same, for one of two reasons. A write to a pod that restarts all the time may
/// lose every race with the kubelet, and changes nothing. And an HPA can flap over a shrunk pod whose
/// node, namespace, mode or user does not let it have its request back, which may cost a few writes for
/// each pod that it makes.
fn settle(world: &mut World) -> BTreeSet<usize> {
    for round in 0..20 {
        let (landings, pods, writes) = (world.landings, world.pods.len(), world.writes.len());
        world.run(600);
        let (made, written) = (&world.pods[pods..], &world.writes[writes..]);
        let only_flaps = round >= 10
            && made.iter().all(|pod| is_stranded(world, pod.workload))
            && world.landings - landings <= made.len() * WRITES_PER_NEW_POD;
        if only_flaps || (made.is_empty() && world.landings == landings) {
            let resized = written.iter().filter(|(_, write)| !write.resize.is_empty());
            let resized = resized.map(|&(pod, _)| &world.pods[pod]);
            return resized.chain(made).map(|pod| pod.workload).collect();
        }
    }
    panic!("steady load does not settle: {:?}", world.writes.last_chunk::<2>());
}

fn is_stranded(world: &World, index: usize) -> bool {
    let workload = &world.workloads[index];
    let written = workload.facts.persisted.as_ref().map(|persisted| persisted.sizes["app"]);
    let given = written.unwrap_or(workload.facts.template["app"].size).cpu.request;
    let replicas = world.replicas(index);
    let mut shrunk = replicas.iter().filter(|&&pod| world.spec(pod).cpu.request < given);
    let mut held = workload.status.iter().flat_map(|status| &status.held);
    let refusals = ["NodeFull", "Infeasible", "LimitRange", "ResourceQuota"];
    let has_no_room = held.any(|held| refusals.contains(&held.hold.reason()));
    shrunk.any(|&pod| {
        let record = world.pods[pod].facts.record.found();
        let is_pinned = record.is_some_and(|record| record.containers["app"].pinned);
        has_no_room || is_pinned || !workload.settings.mode.changes_pods()
    })
}

/// At rest, a container that is still throttled or killed has a true reason on its workload's status.
fn check_harm_is_answered(world: &World, unsettled: &BTreeSet<usize>) {
    for index in world.live() {
        let pod = &world.pods[index];
        let workload = &world.workloads[pod.workload];
        let is_new = unsettled.contains(&pod.workload) && workload.scaled.is_some();
        if !workload.settings.mode.changes_pods() || is_new {
            continue;
        }
        let held = &workload.status.as_ref().unwrap().held;
        let reasons = || held.iter().map(|held| held.hold.reason());
        let Tuning { cpu, memory, .. } = &workload.settings.containers.tuning;
        for (at, run) in pod.runs.iter().enumerate() {
            let is_throttled = run.evidence(Harm::Throttled).is_some();
            let is_killed =
                run.enforced.memory.limit.is_some_and(|limit| run.memory_wanted > limit);
            assert!(
                (!is_throttled || reasons().any(|reason| world.explains(reason, (index, at), cpu)))
                    && (!is_killed
                        || reasons().any(|reason| world.explains(reason, (index, at), memory))),
                "a container is harmed, and no status says why: {:?}",
                (&pod.facts.id.name, at, is_throttled, is_killed, held, &pod.facts)
            );
        }
    }
}

/// Going by the kernel: a resize that is withdrawn and tried again later never reached it.
fn check_nothing_swings(world: &World) {
    let values = |&Size { cpu, memory }: &Size| {
        let cpu = [cpu.request, cpu.limit].map(|value| value.map(Amount::get));
        [cpu, [memory.request, memory.limit].map(|value| value.map(Amount::get))].concat()
    };
    for pod in &world.pods {
        for run in &pod.runs {
            let sizes: Vec<_> = run.former.iter().chain([&run.enforced]).map(values).collect();
            for value in 0..4 {
                let moves = sizes.windows(2).map(|pair| pair[1][value].cmp(&pair[0][value]));
                let mut directions: Vec<_> = moves.filter(|order| order.is_ne()).collect();
                directions.dedup();
                let (uid, turns) = (&pod.facts.id.uid, directions.len().saturating_sub(1));
                assert!(turns <= MOST_TURNS, "{uid} swings {turns} times under steady load");
            }
        }
    }
}
