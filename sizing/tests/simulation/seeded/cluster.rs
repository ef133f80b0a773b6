//! Random nodes, workloads and policies.

use std::{num::NonZeroU32, time::Duration};

use fastrand::Rng;
use headroom_api::built_in_settings;
use headroom_model::{Allotment, Amount, Bytes, Capacity, Millicores, Size};
use headroom_sizing::{
    facts::{Role, WorkloadKind},
    recommend::{Controlled, ResourceTuning},
    settings::{Boost, Canary, Mode, Settings},
};

use crate::world::{Hpa, World, container, is_up, quick};

const BOOST: Boost = Boost { multiplier: 2.0, duration: Duration::from_secs(20) };

pub(super) fn small(rng: &mut Rng) -> World {
    let mut world = random_nodes(rng.usize(1..=2), rng);
    for _ in 0..rng.usize(1..=2) {
        let workload = random_workload(&mut world, rng);
        for _ in 0..rng.usize(1..=2) {
            add_pod(&mut world, workload, rng);
        }
    }
    if rng.u8(..3) == 0 {
        cramp(&mut world, rng);
    }
    world
}

/// Makes every node little larger than the largest pod, and boosts new pods beyond that.
fn cramp(world: &mut World, rng: &mut Rng) {
    let largest = world.largest_pod();
    for node in 0..world.nodes.len() {
        let factor = 1.0 + rng.f64() / 2.0;
        world.change_node(node, |facts| {
            facts.allocatable =
                Capacity { cpu: largest.cpu.scale(factor), memory: largest.memory.scale(factor) }
        });
    }
    for workload in 0..world.workloads.len() {
        world
            .change_workload(workload, |workload| workload.settings.containers.boost = Some(BOOST));
    }
}

/// Enough workloads to trip the breaker on reverts, some under an HPA, and some nodes packed.
pub(super) fn whole(rng: &mut Rng) -> World {
    let mut world = random_nodes(rng.usize(3..=6), rng);
    for _ in 0..rng.usize(5..=7) {
        let workload = random_workload(&mut world, rng);
        for _ in 0..rng.usize(1..=4) {
            add_pod(&mut world, workload, rng);
        }
        let facts = &world.workloads[workload].facts;
        let measurable =
            facts.template.values().all(|container| container.size.cpu.request.is_some());
        if measurable && rng.u8(..4) == 0 {
            let hpa = Hpa { target_percent: rng.u32(50..=90), max: rng.usize(2..=5) };
            world.workloads[workload].scaled = Some((hpa, rng.u64(10..1500)));
        }
    }
    for node in 0..world.nodes.len() {
        if rng.bool() {
            pack(&mut world, node, 0.9 + rng.f64() / 10.0);
        }
    }
    world
}

/// Adds a pod that Headroom leaves alone, and that takes this share of what is free.
fn pack(world: &mut World, node: usize, share: f64) {
    let free = world.free(node);
    let size = Size {
        cpu: Allotment::request_only(free.cpu.scale(share)),
        memory: Allotment::request_only(free.memory.scale(share)),
    };
    let settings = Settings { mode: Mode::Observe, ..built_in_settings() };
    let filler = world.deploy(WorkloadKind::StatefulSet, settings, &[container("app", size)]);
    world.add_pod(filler, node);
}

fn random_nodes(count: usize, rng: &mut Rng) -> World {
    let mut world = World::new(count);
    (world.faults_hit_upkeep, world.lacks_managed_fields) = (true, rng.u8(..8) == 0);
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
    world
}

pub(super) fn random_workload(world: &mut World, rng: &mut Rng) -> usize {
    let guaranteed = rng.u8(..4) == 0;
    let names = &["app", "proxy"][..rng.usize(1..=2)];
    let random_size = |rng: &mut Rng| Size {
        cpu: allotment(rng, guaranteed),
        memory: allotment(rng, guaranteed),
    };
    let containers: Vec<_> = names.iter().map(|name| container(name, random_size(rng))).collect();
    let kinds = [WorkloadKind::Deployment, WorkloadKind::DaemonSet, WorkloadKind::StatefulSet];
    let workload = world.deploy(rng.choice(kinds).unwrap(), random_settings(rng), &containers);
    if rng.u8(..4) == 0 {
        world.add_init_container(workload, random_size(rng));
    }
    if rng.bool() {
        world.set_budget(workload, rng.usize(1..=3));
    }
    workload
}

fn allotment<A: Amount>(rng: &mut Rng, guaranteed: bool) -> Allotment<A> {
    let request = A::UNIT.scale(f64::from(rng.u16(40..400)));
    match rng.u8(..10) {
        0 if guaranteed => Allotment::new(A::UNIT.scale(1000.0), A::UNIT.scale(1000.0)),
        _ if guaranteed => Allotment::new(request, request),
        0 => Allotment::default(),
        1 => Allotment::request_only(request),
        2 => Allotment::new(request, request),
        _ => Allotment::new(request, request.scale(1.0 + 2.0 * rng.f64()).round_up_to(A::UNIT)),
    }
}

pub(super) fn random_mode(rng: &mut Rng) -> Mode {
    let canary = Canary {
        percentage: rng.u8(1..=100),
        observation: Duration::from_secs(30),
        auto_promote: rng.bool(),
    };
    let others = [Mode::Observe, Mode::Recommend, Mode::OneShot, Mode::Canary(canary)];
    rng.choice([&others[..], &[Mode::Auto; 3]].concat()).unwrap()
}

fn random_settings(rng: &mut Rng) -> Settings {
    fn tune<A: Amount>(tuning: &mut ResourceTuning<A>, rng: &mut Rng) {
        tuning.allow_decrease = rng.u8(..4) > 0;
        let all = [Controlled::ByQosClass, Controlled::RequestsOnly, Controlled::RequestsAndLimits];
        tuning.controlled = rng.choice(all).unwrap();
        tuning.limit_multiplier = (rng.u8(..6) == 0).then(|| 1.0 + 3.0 * rng.f64());
        tuning.min_allowed = A::UNIT.scale(f64::from(rng.u8(4..60)));
        tuning.max_allowed = rng.bool().then(|| A::UNIT.scale(f64::from(rng.u16(200..1500))));
    }
    let mut settings = quick(random_mode(rng));
    settings.cooldown = Duration::from_secs(30);
    settings.allow_restart = rng.bool();
    settings.add_missing_requests = rng.bool();
    settings.max_concurrent_resizes = NonZeroU32::new(rng.u32(1..=3)).unwrap();
    settings.containers.guard.step_back_after = Duration::from_mins(1);
    settings.containers.tuning.braked = rng.u8(..3) == 0;
    settings.containers.boost = (rng.u8(..4) == 0).then_some(BOOST);
    settings.budget.per_minute.cpu = (rng.u8(..4) == 0).then(|| Millicores(rng.u64(100..1000)));
    tune(&mut settings.containers.tuning.cpu, rng);
    tune(&mut settings.containers.tuning.memory, rng);
    settings
}

pub(super) fn add_pod(world: &mut World, workload: usize, rng: &mut Rng) {
    let pod = world.add_pod_with(workload, rng.usize(..world.nodes.len()), |pod| {
        pod.ready = rng.bool();
        pod.containers[0].restart_on_memory_resize = rng.u8(..8) == 0;
        pod.containers[0].restart_on_cpu_resize = workload % 5 == 4;
        let others = pod.containers.iter_mut().skip(1).filter(|other| other.role.lasts());
        others.for_each(|container| container.role = Role::Sidecar);
    });
    world.run(rng.u64(..5));
    world.change_pod(pod, |pod| pod.ready = is_up(pod));
}
