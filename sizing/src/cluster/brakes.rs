//! Tells each agent which containers it may brake: those whose memory limit could be raised now.
//!
//! A hold that no raise follows only delays the kill, so the planner is asked beforehand.

use std::time::Duration;

use headroom_model::{Bytes, ContainerId, Directive, PodUid, Size, brake::BrakePermit};

use super::{Alarm, Scene, Step};
use crate::{node::Node, plan::ceiling, pod::Pod, settings::Settings};

/// An agent lets go by itself if the stream breaks. This is for a controller that hangs.
const VALID_FOR: Duration = Duration::from_secs(150);
const RENEW_AFTER: Duration = Duration::from_mins(1);

impl Step<'_> {
    pub(super) fn permit_brakes(&mut self, uid: &PodUid) {
        let now = self.now;
        let reaches = self.scene(uid).map(|scene| scene.reaches()).unwrap_or_default();
        let Some(pod) = self.cluster.pods.get_mut(uid) else { return };
        let is_news = match &pod.brakes {
            Some((told, at)) => *told != reaches || now.since(*at) >= RENEW_AFTER,
            None => !reaches.is_empty(),
        };
        if is_news {
            pod.brakes = (!reaches.is_empty()).then(|| (reaches.clone(), now));
        }
        if let Some((_, at)) = pod.brakes {
            self.cluster.timers.set(Alarm::Pod(uid.clone()), at + RENEW_AFTER);
        }
        if is_news {
            let node = pod.facts.node.clone();
            let permit = BrakePermit { pod: uid.clone(), reaches, valid_for: VALID_FOR };
            self.tell(&node, Directive::Brake(permit));
        }
    }
}

impl Scene<'_> {
    fn reaches(&self) -> Vec<(ContainerId, Bytes)> {
        let possible = self.node.can_brake && self.node.is_watched(self.now) && self.pod.is_live();
        if !possible || self.pod.off_limits().is_some() {
            return Vec::new();
        }
        let containers = self.pod.containers.iter().enumerate();
        containers
            .filter(|(_, container)| self.workload.settings.brakes(&container.facts.name))
            .filter_map(|(index, container)| {
                Some((container.facts.id.clone()?, self.reach(index)?))
            })
            .collect()
    }

    /// The limit that the largest single raise would come to, if that is worth holding on for.
    fn reach(&self, index: usize) -> Option<Bytes> {
        let container = &self.pod.containers[index];
        let (spec, name) = (container.facts.spec, &container.facts.name);
        let was_refused =
            container.refusal.as_ref().is_some_and(|refusal| refusal.size.memory != spec.memory);
        if container.facts.restart_on_memory_resize || was_refused {
            return None;
        }
        let limit = spec.memory.limit?;
        let tuning = &self.workload.settings.container(name).tuning.memory;
        let most = ceiling(container.record.original.memory, tuning).limit;
        let mut wishes: Vec<Size> = self.pod.baselines();
        let wish = &mut wishes[index].memory.limit;
        *wish = Some(limit + limit).min(most).max(*wish).max(Some(limit));
        let planned = self.planner().plan(&wishes).sizes[index].memory.limit;

        // A raise that is on its way has left the planner nothing to add, and is what a held
        // container is waiting for.
        let reach = planned.max(self.pod.footprint(index).memory.limit)?;
        (reach > limit || !self.pod.flight.is_idle()).then_some(reach)
    }
}

/// Whether the policy asks for a brake that the node's agent cannot set.
pub(super) fn is_missing(settings: &Settings, pod: &Pod, node: &Node) -> bool {
    !node.can_brake && pod.containers.iter().any(|container| settings.brakes(&container.facts.name))
}
