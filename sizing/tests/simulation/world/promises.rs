//! The rules that must hold each second, whoever wrote what.

use std::time::Duration;

use headroom_model::{Amount, Bytes, Event, Harm, Limit, Resource, Timestamp};
use headroom_sizing::facts::{ContainerFacts, StoredRecord};

use super::{Owner, World};

/// The longest that the controller waits after a failed write.
const BACK_OFF: Duration = Duration::from_secs(65);
const REVERT_SECONDS: u32 = 2;

/// An event under this memory limit calls for a raise to `most` at the most.
#[derive(Clone, Copy)]
pub(super) struct AllowedRaise {
    pub(super) limit: Bytes,
    pub(super) most: Bytes,
    pub(super) at: Timestamp,
}

impl World {
    pub(super) fn check_promises(&mut self) {
        for index in 0..self.pods.len() {
            if !self.pods[index].deleted && self.pods[index].owner == Owner::Idle {
                self.check_way_back(index);
                let overdue = self.is_owed_a_revert(index);
                let pod = &mut self.pods[index];
                pod.revert_overdue = if overdue { pod.revert_overdue + 1 } else { 0 };
                assert!(
                    pod.revert_overdue <= REVERT_SECONDS,
                    "{} keeps a change that was reverted",
                    pod.facts.id.uid
                );
            }
        }
    }

    fn check_way_back(&self, index: usize) {
        let pod = &self.pods[index];
        for (container, run) in pod.containers() {
            let record = pod.facts.record.found().map(|record| record.containers[&container.name]);
            let original = record.map_or(container.spec, |record| record.original);
            assert_eq!(original, run.original, "{} has no undo record", pod.facts.id.uid);
        }
    }

    /// Whether a revert is overdue. Only a pending or failed resize or write may delay it.
    fn is_owed_a_revert(&self, index: usize) -> bool {
        let pod = &self.pods[index];
        let workload = &self.workloads[pod.workload];
        let StoredRecord::Found(record) = &pod.facts.record else { return false };
        record.change.is_some_and(|(change, _)| workload.stored.record.reverted == Some(change))
            && workload.settings.mode.changes_pods()
            && self.leaders_time().is_some()
            && !self.has_write_in_flight(index)
            && self.now.since(pod.write_failed) > BACK_OFF
            // Until it counts as silent, its kernel's word is awaited on the last resize.
            && !self.nodes[pod.node].mute
            && pod.facts.resize.is_none()
            // A revert that restarts a container waits its turn.
            && !pod.facts.containers.iter().any(ContainerFacts::may_restart)
            && pod.facts.containers.iter().all(|container| container.actual == Some(container.spec))
    }

    /// Notes the most that the manual lets this event ask for.
    pub(super) fn note_harm(&mut self, pod: usize, event: &Event) {
        let (harm, pod) = (event.evidence.harm(), &mut self.pods[pod]);
        for (container, run) in pod.facts.containers.iter().zip(&mut pod.runs) {
            let ids = [container.id.as_ref(), container.last_exit.as_ref().map(|exit| &exit.id)];
            let is_subject = event.container.as_ref().is_none_or(|id| ids.contains(&Some(id)));
            let limit = event.limits.container.memory.and_then(Limit::amount);
            let Some(limit) = limit.or(run.enforced.memory.limit) else { continue };
            let most = match harm {
                Harm::OomKill => limit.scale(1.5).max(limit + Bytes::mib(64)),
                _ => limit + limit,
            };
            let most = most.round_up_to(Bytes::LIMIT_STEP);
            let is_new =
                run.allowed_raises.iter().all(|known| (known.limit, known.most) != (limit, most));
            if is_subject && is_new && harm.resource() == Resource::Memory {
                run.allowed_raises.push(AllowedRaise { limit, most, at: self.now });
            }
        }
    }
}
