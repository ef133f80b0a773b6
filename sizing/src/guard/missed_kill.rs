//! OOM kills that only the pod's status tells of, since no agent was watching.

use std::time::Duration;

use headroom_model::{Bytes, Enforced, Event, Evidence, Limit, Limits, OomScope, Phase, Timestamp};

use crate::{cluster::Scene, node::Dated, pod::SAME_KILL, recommend::Controlled};

/// The latest kill of a container, while only one of its two witnesses has told of it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Witness {
    Agent,
    /// With the limit that was last seen in force. The kill has been answered if that is gone.
    Status {
        seen: Timestamp,
        limit: Bytes,
    },
}

impl Witness {
    /// When the agent has had time to tell.
    pub(crate) fn deadline(self) -> Option<Timestamp> {
        match self {
            Self::Agent => None,
            Self::Status { seen, .. } => Some(seen + SAME_KILL),
        }
    }
}

impl Scene<'_> {
    /// For a pod that this leader takes up. Its kill may have been at a cut that has been reverted.
    pub(crate) fn doubt_earlier_kills(&mut self) {
        for container in &mut self.pod.containers {
            let memory = self.workload.settings.container(&container.facts.name).tuning.memory;
            container.witness.take_if(|_| memory.controlled == Controlled::RequestsAndLimits);
        }
    }

    /// An agent that watched throughout and said nothing has seen that the limit was not the cause.
    pub(crate) fn take_missed_kill(&mut self, index: usize) -> Option<Dated<Event>> {
        let (container, now) = (&mut self.pod.containers[index], self.now);
        let overdue = container.witness.take_if(|it| it.deadline().is_some_and(|at| at <= now));
        let Some(Witness::Status { seen, limit }) = overdue else { return None };
        if self.node.watched_since(now).is_some_and(|since| since + SAME_KILL <= seen) {
            return None;
        }
        let pod = self.pod.facts.id.uid.clone();
        let limits = Enforced {
            container: Limits { cpu: None, memory: Some(Limit::At(limit)) },
            pod: Limits::default(),
        };
        let report = Event {
            pod,
            container: container.facts.last_exit.as_ref().map(|exit| exit.id.clone()),
            phase: Phase::Began,
            evidence: Evidence::OomKill { scope: OomScope::Container, processes: 1 },
            limits,
            age: Duration::ZERO,
        };
        Some(Dated { arrived: seen, report })
    }
}
