//! Users who ask for their HPAs to be tuned and their templates to be written.

use fastrand::Rng;
use headroom_model::{Amount, Millicores};

use super::Reached;
use crate::world::{Hpa, World};

const HPA: Hpa = Hpa { target_percent: 50, max: 3 };

pub(super) fn ask(world: &mut World, rng: &mut Rng) {
    let index = rng.usize(..world.workloads.len());
    let is_measurable = world.workloads[index].facts.template["app"].size.cpu.request.is_some();
    match rng.u8(..40) {
        0 | 1 => {
            world.change_workload(index, |workload| workload.settings.template_persistence = true)
        }
        2 if is_measurable => {
            world.workloads[index].scaled = Some((HPA, rng.u64(10..500)));
            world.set_auto_tune(index, HPA.target_percent, rng.u8(..4) > 0);
        }
        _ => {}
    }
}

pub(super) fn check_at_rest(world: &World) -> Reached {
    let mut reached = Reached::new();
    for (index, workload) in world.workloads.iter().enumerate() {
        let opted_in = workload.tunable.as_ref().is_some_and(|hpa| hpa.opted_in);
        let request = workload.facts.template["app"].size.cpu.request;
        let threshold = request.filter(|_| opted_in && workload.settings.mode.changes_pods());
        let threshold = threshold.map(|request| Millicores(request.get().div_ceil(2)));
        assert_eq!(world.tuned_to(index), threshold, "an HPA has the wrong target");
        reached.extend(threshold.map(|_| "Tuned".into()));
        reached.extend(workload.facts.persisted.as_ref().map(|_| "Persisted".into()));
    }
    reached
}
