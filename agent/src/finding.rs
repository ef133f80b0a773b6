//! The sampler's output, a [`Finding`], and the [`Sink`] that receives it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use headroom_model::{
    ContainerId, ContainerName, Enforced, Event, Evidence, Phase, PodDirective, PodUid, Report,
    Samples,
};

/// The cgroup that something is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    /// Its path below the root, with a leading slash.
    pub cgroup: Arc<str>,
    pub pod: Option<PodUid>,
    pub container: Option<ContainerId>,
    /// What the controller has said about the pod.
    pub directive: Option<Arc<PodDirective>>,
}

impl Subject {
    /// Whether the controller has named this pod's containers, and not this one.
    pub(crate) fn is_unnamed(&self) -> bool {
        self.directive.is_some() && self.container_name().is_none()
    }

    pub fn container_name(&self) -> Option<&ContainerName> {
        let mut containers = self.directive.as_ref()?.containers.iter();
        containers.find(|(id, _)| Some(id) == self.container.as_ref()).map(|(_, name)| name)
    }
}

/// The start or end of harm. An end repeats the evidence and limits of its start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub subject: Subject,
    pub phase: Phase,
    pub evidence: Evidence,
    pub limits: Enforced,
    pub at: Instant,
    /// The last minute before some starts.
    pub samples: Samples,
}

impl Finding {
    pub fn age(&self, now: Instant) -> Duration {
        now.duration_since(self.at)
    }

    /// `None` outside a pod.
    pub fn to_event(&self, now: Instant) -> Option<Event> {
        Some(Event {
            pod: self.subject.pod.clone()?,
            container: self.subject.container.clone(),
            phase: self.phase,
            evidence: self.evidence,
            limits: self.limits,
            age: self.age(now),
            samples: self.samples.clone(),
        })
    }
}

/// Takes the sampler's output, on the sampler's thread.
pub trait Sink {
    fn finding(&mut self, finding: Finding);

    /// Everything but events, and only about pods.
    fn report(&mut self, _report: Report) {}

    /// Each pod's count of OOM-killed processes, after any sweep that leaves no kill unreported.
    fn victims(&mut self, _pods: &[(PodUid, u64)]) {}

    fn swept(&mut self, _took: Duration, _containers: usize) {}

    /// Asked after each sweep. [`Report::State`] then takes its place in order with the rest.
    fn wants_state(&mut self) -> bool {
        false
    }

    /// Asked after each sweep, to end the sampler's loop.
    fn is_closed(&self) -> bool {
        false
    }
}

/// Discards everything.
impl Sink for () {
    fn finding(&mut self, _: Finding) {}
}
