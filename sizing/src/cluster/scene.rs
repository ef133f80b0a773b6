//! One managed pod, with everything that a decision about it needs.

use headroom_model::{PodUid, Size, Timestamp};

use super::Step;
use crate::{
    Effect,
    node::Node,
    notice::{Cause, Notice, Outcome},
    plan::{Permit, Planner},
    pod::Pod,
    workload::Workload,
};

pub(crate) struct Scene<'a> {
    pub(crate) pod: &'a mut Pod,
    pub(crate) node: &'a mut Node,
    pub(crate) workload: &'a mut Workload,
    pub(crate) permit: Permit,
    pub(crate) now: Timestamp,
    pub(crate) effects: &'a mut Vec<Effect>,
}

impl Step<'_> {
    /// `None` unless a policy covers the pod.
    pub(super) fn scene(&mut self, uid: &PodUid) -> Option<Scene<'_>> {
        let pod = self.cluster.pods.get(uid)?;
        let id = pod.facts.workload.as_ref()?;
        let permit = self.cluster.permit_for(pod, self.cluster.workloads.get(id)?, self.now);
        let workload = self.cluster.workloads.get_mut(id)?;
        let pod = self.cluster.pods.get_mut(uid)?;
        let node = self.cluster.nodes.get_mut(&pod.facts.node)?;
        Some(Scene { pod, node, workload, permit, now: self.now, effects: &mut self.effects })
    }
}

impl Scene<'_> {
    pub(crate) fn planner(&self) -> Planner<'_> {
        Planner::new(self.pod, Some(self.node), self.workload, &self.permit, self.now)
    }

    pub(crate) fn notify(
        &mut self,
        index: usize,
        (from, to): (Size, Size),
        cause: Cause,
        outcome: Outcome,
    ) {
        let container = &self.pod.containers[index].facts;
        self.effects.push(Effect::Notify(Box::new(Notice {
            pod: self.pod.facts.id.clone(),
            workload: self.workload.id.clone(),
            container: container.name.clone(),
            sidecar: container.sidecar,
            from,
            to,
            cause,
            outcome,
        })));
    }

    /// Says what is not being done, unless that was said lately.
    pub(crate) fn remark(&mut self, index: usize, wanted: Size, cause: Cause, outcome: Outcome) {
        let container = &mut self.pod.containers[index];
        let hold = if let Outcome::Held(hold) = &outcome { Some(hold) } else { None };
        if container.is_news(hold, cause, self.now) && self.pod.deleted.is_none() {
            let spec = container.facts.spec;
            self.notify(index, (spec, wanted), cause, outcome);
        }
    }
}
