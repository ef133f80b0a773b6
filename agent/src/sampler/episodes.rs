//! The episodes that are open for one cgroup.

use std::time::Instant;

use headroom_model::{Enforced, Evidence, Harm, Phase, Resource, Samples};

use super::{Sweep, recorder::Recorder};
use crate::{Finding, Subject, detect::Transition};

#[derive(Debug)]
pub(super) struct Episodes {
    pub subject: Subject,
    /// A pod has none of its own. It holds that of a container which a kill has just taken away.
    pub recorder: Option<Box<Recorder>>,
    open: Vec<Finding>,
}

impl Episodes {
    pub(super) fn new(subject: Subject) -> Self {
        Self { subject, recorder: None, open: Vec::new() }
    }

    pub(super) fn record(&mut self, add: impl FnOnce(&mut Recorder)) {
        self.recorder.as_deref_mut().map(add);
    }

    pub(super) fn open(&self) -> &[Finding] {
        &self.open
    }

    pub(super) fn apply(
        &mut self,
        transition: Option<Transition>,
        limits: Enforced,
        sweep: &mut Sweep,
    ) {
        match transition {
            Some(Transition::Began(evidence)) => self.begin(evidence, limits, sweep.now, sweep),
            Some(Transition::Ended(ended)) => self.end(|harm| harm == ended, sweep),
            None => {}
        }
    }

    pub(super) fn begin(
        &mut self,
        evidence: Evidence,
        limits: Enforced,
        at: Instant,
        sweep: &mut Sweep,
    ) {
        let subject = self.subject.clone();
        let is_wanted = subject.directive.as_ref().is_none_or(|pod| pod.is_covered);
        let recorder = self.recorder.as_mut().filter(|_| is_wanted);
        let samples = recorder.map(|it| it.take(evidence.harm(), sweep.recordings, sweep.now));
        let finding = Finding {
            subject,
            phase: Phase::Began,
            evidence,
            limits,
            at,
            samples: Samples::default(),
        };
        if evidence.harm() != Harm::OomKill {
            self.open.push(finding.clone());
        }
        sweep.sink.finding(Finding { samples: samples.unwrap_or_default(), ..finding });
    }

    pub(super) fn end_for(&mut self, resource: Resource, sweep: &mut Sweep) {
        self.end(|harm| harm.resource() == resource, sweep);
    }

    pub(super) fn end(&mut self, which: impl Fn(Harm) -> bool, sweep: &mut Sweep) {
        for start in self.open.extract_if(.., |start| which(start.evidence.harm())) {
            let subject = self.subject.clone();
            sweep.sink.finding(Finding { subject, phase: Phase::Ended, at: sweep.now, ..start });
        }
    }
}
