//! The agent's brake, and a kernel that holds a container perfectly for as long as it is set.

use headroom_model::{
    Bytes, Timestamp,
    brake::{self, BrakePermit},
};

use super::World;

const DEADLINE_SECONDS: u64 = 15;

#[derive(Clone, Default)]
pub(crate) struct Brake {
    permit: Option<(Bytes, Timestamp)>,
    limit: Option<Bytes>,
    held_for: u64,
    pub(crate) level: Option<Bytes>,
}

impl Brake {
    pub(crate) fn holds_at(&self) -> Option<Bytes> {
        self.level.filter(|_| self.held_for > 0)
    }
}

impl World {
    pub(super) fn permit(&mut self, permit: &BrakePermit) {
        let index = self.index_of(&permit.pod);
        let pod = &mut self.pods[index];
        for (container, run) in pod.facts.containers.iter().zip(&mut pod.runs) {
            let named = permit.reaches.iter().find(|(id, _)| container.id.as_ref() == Some(id));
            run.brake.permit = named.map(|&(_, reach)| (reach, self.now + permit.valid_for));
            assert!(
                named.is_none() || self.workloads[pod.workload].settings.brakes(&container.name),
                "{} is braked, though its policy does not ask for that",
                permit.pod
            );
        }
    }

    pub(super) fn revoke_permits(&mut self, node: usize) {
        let pods = self.pods.iter_mut().filter(|pod| pod.node == node);
        pods.flat_map(|pod| &mut pod.runs).for_each(|run| run.brake.permit = None);
    }

    pub(super) fn work_brake(&mut self, index: usize, at: usize) {
        let limit = self.enforced(index, at).tightest::<Bytes>();
        let run = &mut self.pods[index].runs[at];
        let brake = &mut run.brake;
        if std::mem::replace(&mut brake.limit, limit) != limit {
            brake.held_for = 0;
        }
        let reach = brake.permit.filter(|&(_, until)| self.now < until).map(|(reach, _)| reach);
        let armed = limit < reach && brake.held_for < DEADLINE_SECONDS;
        brake.level = limit.filter(|_| armed).map(brake::level);
        if let Some(level) = brake.level {
            brake.held_for = if run.memory_wanted > level { brake.held_for + 1 } else { 0 };
        }
    }
}
