//! Users who ask for their HPAs to be tuned and their templates to be written.

use fastrand::Rng;
use headroom_model::{Amount, Millicores};

use super::Reached;
use crate::world::{Hpa, World};

const HPA: Hpa = Hpa { target_percent: 50, max: 5 };

pub(super) fn ask(world: &mut World, rng: &mut Rng) {
    let index = rng.usize(..world.workloads.len());
    let is_measurable = world.workloads[index].facts.template["app"].size.cpu.request.is_some();
    match rng.u8(..40) {
        0 | 1 => {
            world.change_workload(index, |workload| workload.settings.template_persistence = true)
        }
        2 | 3 if is_measurable => {
            world.workloads[index].scaled = Some((HPA, rng.u64(10..500)));
            world.set_auto_tune(index, HPA.target_percent, rng.u8(..4) > 0);
            world.set_min_replicas(index, rng.u32(1..=4));
            let (enabled, min_replicas) = (rng.u8(..4) > 0, rng.u32(1..=2));
            world.change_workload(index, |workload| {
                let tuning = &mut workload.settings.hpa_tuning;
                (tuning.enabled, tuning.min_replicas) = (enabled, min_replicas);
            });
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
        if let Some(min) = workload.tunable.as_ref().and_then(|hpa| hpa.lowered_min) {
            let tuning = workload.settings.hpa_tuning;
            let is_allowed = threshold.is_some() && tuning.enabled && min >= tuning.min_replicas;
            assert!(is_allowed, "an HPA keeps a minimum of {min}");
            reached.insert("LoweredMin".into());
        }
        reached.extend(workload.facts.persisted.as_ref().map(|_| "Persisted".into()));
    }
    reached
}
