//! What `preview` shows in Recommend mode is what Auto then does.

use std::time::Duration;

use fastrand::Rng;
use headroom_model::{Amount, Millicores};
use headroom_sizing::{
    outcome::{PodReason, WorkloadStatus},
    settings::Mode,
};

use super::{Reached, cluster, rules};
use crate::world::{Hpa, World};

pub(super) fn check(seed: u64) -> Reached {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(1);
    let workload = cluster::random_workload(&mut world, &mut rng);
    world.change_workload(workload, |workload| {
        let settings = &mut workload.settings;
        (settings.mode, settings.cooldown) = (Mode::Recommend, Duration::from_hours(1));
        // These only pace a change, and a preview shows where it ends.
        (settings.containers.boost, settings.budget) = (None, <_>::default());
        // While a sibling restarts, a pod takes only the part of a change that restarts nothing.
        settings.allow_restart = false;
    });
    for _ in 0..rng.usize(1..=3) {
        cluster::add_pod(&mut world, workload, &mut rng);
    }
    let load = rng.u64(5..40);
    world.pods.iter_mut().for_each(|pod| pod.runs[0].cpu_wanted = Millicores(load));
    rules::change(&mut world, &mut rng);
    if world.spec(0).cpu.request.is_some_and(|request| request.get() > 4 * load) && rng.bool() {
        world.workloads[workload].scaled = Some((Hpa { target_percent: 50, max: 3 }, load));
    }
    // Until the hourly status, which has the advice as it stands.
    world.run(900);
    let publications = world.publications;
    world.run_until(|world| world.publications > publications);

    let status = world.workloads[workload].status.as_ref().unwrap();
    let advised = world.plugins_engine(workload).advise(&status.id, world.now).unwrap();
    let reach = |status: &WorkloadStatus| {
        status.advice.values().map(|it| it.reach.size).collect::<Vec<_>>()
    };
    assert_eq!(reach(&advised), reach(status), "the plugin would reach another size");

    let previews = world.preview(workload);
    let before: Vec<_> = world.live().into_iter().map(|pod| world.specs(pod)).collect();
    world.change_workload(workload, |workload| workload.settings.mode = Mode::Auto);
    world.run(120);
    for ((preview, pod), before) in previews.iter().zip(world.live()).zip(before) {
        let expected = match &preview.reason {
            PodReason::RecommendOnly => &preview.next,
            _ => &before,
        };
        assert_eq!(world.specs(pod), *expected, "a preview was wrong: {preview:?}");
    }
    previews.iter().map(|preview| preview.reason.word().into()).collect()
}
