//! The agent's brake, and a kernel that holds a container perfectly for as long as it is set.

use std::time::Duration;

use headroom_model::{
    Bytes, Report, Timestamp,
    brake::{self, BrakePermit},
};
use headroom_sizing::engine::Input;

use super::World;

const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Default)]
pub(crate) struct Brake {
    /// The pod's permit, and when it expires.
    permit: Option<(BrakePermit, Timestamp)>,
    limit: Option<Bytes>,
    held_for: Duration,
    pub(super) is_foreign: bool,
    pub(crate) level: Option<Bytes>,
}

impl Brake {
    pub(crate) fn holds_at(&self) -> Option<Bytes> {
        self.level.filter(|_| !self.held_for.is_zero())
    }

    /// Resets the brake for the container's next run.
    pub(super) fn restart(&mut self) {
        *self = Self { permit: self.permit.take(), ..Self::default() };
    }
}

impl World {
    pub(super) fn permit(&mut self, permit: &BrakePermit) {
        let index = self.index_of(&permit.pod);
        let pod = &mut self.pods[index];
        for (container, run) in pod.facts.containers.iter().zip(&mut pod.runs) {
            run.brake.permit = Some((permit.clone(), self.now + permit.valid_for));
            let id = container.id.clone().unwrap_or_else(|| "unnamed".into());
            run.is_probed = permit.probes.contains(&id);
            assert!(
                !run.is_probed || self.workloads[pod.workload].settings.probes(&container.name),
                "{} is probed, though its policy does not ask for that",
                permit.pod
            );
            assert!(
                permit.grant(&id, container.spec.memory.limit).is_none()
                    || self.workloads[pod.workload].settings.brakes(&container.name),
                "{} is braked, though its policy does not ask for that",
                permit.pod
            );
        }
    }

    pub(super) fn revoke_permits(&mut self, node: usize) {
        let pods = self.pods.iter_mut().filter(|pod| pod.node == node);
        pods.flat_map(|pod| &mut pod.runs)
            .for_each(|run| (run.brake.permit, run.is_probed) = (None, false));
    }

    /// The agent connects again with a fresh token, and keeps its permits.
    pub(crate) fn renew_feed(&mut self, node: usize, meanwhile: impl FnOnce(&mut Self)) {
        let name = self.nodes[node].name.clone();
        self.send(Input::AgentDisconnected(name.clone()));
        meanwhile(self);
        self.send(Input::AgentConnected { node: name, has_psi: true });
        self.report(node, Report::State(self.node_state(node)));
    }

    pub(crate) fn set_foreign_high(&mut self, index: usize, at: usize, is_foreign: bool) {
        self.pods[index].runs[at].brake.is_foreign = is_foreign;
        self.report_limits(index);
    }

    /// Whether the agent would brake a new container with this limit, before any status names it.
    pub(crate) fn would_brake_unnamed(&self, index: usize, limit: Bytes) -> bool {
        let permit = self.pods[index].runs[0].brake.permit.as_ref();
        permit.is_some_and(|(permit, _)| permit.grant(&"unnamed".into(), Some(limit)).is_some())
    }

    pub(super) fn work_brake(&mut self, index: usize, at: usize) {
        let limit = self.enforced(index, at).tightest::<Bytes>();
        let pod = &mut self.pods[index];
        let (id, run) = (pod.facts.containers[at].id.as_ref().unwrap(), &mut pod.runs[at]);
        let brake = &mut run.brake;
        if std::mem::replace(&mut brake.limit, limit) != limit {
            brake.held_for = Duration::ZERO;
        }
        let permit = brake.permit.as_ref().filter(|&&(_, until)| self.now < until);
        let grant = permit.and_then(|(permit, _)| permit.grant(id, run.enforced.memory.limit));
        let armed = grant.is_some_and(|grant| {
            let deadline = grant.longest_hold.map_or(DEADLINE, |hold| hold.min(DEADLINE));
            limit < Some(grant.reach) && brake.held_for < deadline && !brake.is_foreign
        });
        brake.level = limit.filter(|_| armed).map(brake::level);
        if let Some(level) = brake.level {
            let longer = brake.held_for + Duration::from_secs(1);
            brake.held_for = if run.memory_wanted > level { longer } else { Duration::ZERO };
        }
    }
}
