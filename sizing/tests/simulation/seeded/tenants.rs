//! Two namespaces on nodes of their own. Whatever goes on in one, the other is sized the same.

use std::time::Duration;

use fastrand::Rng;
use headroom_model::{Millicores, Size};
use headroom_sizing::{
    facts::WorkloadKind,
    settings::{Mode, Settings},
};

use super::rules;
use crate::world::{World, container, quick, size};

/// The quiet namespace's sizes, second by second, with the noisy one at work or still.
pub(super) fn quiet_sizes(seed: u64, is_noisy: bool) -> (Vec<Size>, World) {
    let (mut own, mut noise) = (Rng::with_seed(seed), Rng::with_seed(!seed));
    let mut world = World::new(2);
    let settings =
        Settings { cooldown: Duration::from_secs(30), allow_restart: true, ..quick(Mode::Auto) };
    let app = |cpu| [container("app", size(cpu, "64Mi/128Mi"))];
    world.deploy_in("bank", WorkloadKind::Deployment, settings.clone(), &app("2/4"));
    world.add_pod_with(0, 0, |pod| pod.containers[0].restart_on_cpu_resize = own.bool());
    for _ in 0..if is_noisy { 6 } else { 0 } {
        let workload = world.deploy(WorkloadKind::Deployment, settings.clone(), &app("300m/600m"));
        let restarts = noise.bool();
        for _ in 0..2 {
            world.add_pod_with(workload, 1, |pod| {
                pod.containers[0].restart_on_cpu_resize = restarts
            });
        }
    }
    let job = world.deploy(WorkloadKind::CronJob, settings, &app("500m/-"));

    let mut sizes = Vec::new();
    for _ in 0..30 {
        world.pods[0].runs[0].cpu_wanted = Millicores(10 << own.u8(..7));
        let run = is_noisy.then(|| disturb(&mut world, job, &mut noise));
        for _ in 0..30 {
            world.run(1);
            sizes.push(world.spec(0));
        }
        if let Some(run) = run {
            world.delete_pod(run);
        }
    }
    (sizes, world)
}

/// Returns a run of the Job, which takes all the CPU that its node has.
fn disturb(world: &mut World, job: usize, rng: &mut Rng) -> usize {
    let is_down = rng.u8(..4) == 0;
    for pod in world.live().into_iter().skip(1) {
        world.change_pod(pod, |pod| {
            pod.ready = !is_down && pod.containers[0].running_since.is_some();
        });
    }
    match rng.u8(..8) {
        0 => rules::change(world, rng),
        1 => world.set_budget(rng.usize(1..=6), rng.usize(1..=2)),
        2 => world.change_namespace(|namespace| namespace.frozen = rng.u8(..4) == 0),
        _ => {}
    }
    let run = world.add_pod_with(job, 1, |pod| pod.ready = false);
    world.pods[run].runs[0].cpu_wanted = world.nodes[1].facts.allocatable.cpu;
    run
}
