//! The episodes that are open for one cgroup.

use std::time::Instant;

use headroom_model::{Enforced, Evidence, Harm, Phase, Resource};

use super::Sweep;
use crate::{Finding, Subject, detect::Transition};

#[derive(Debug)]
pub(super) struct Episodes {
    pub subject: Subject,
    open: Vec<Finding>,
}

impl Episodes {
    pub(super) fn new(subject: Subject) -> Self {
        Self { subject, open: Vec::new() }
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
        let finding = Finding { subject, phase: Phase::Began, evidence, limits, at };
        if evidence.harm() != Harm::OomKill {
            self.open.push(finding.clone());
        }
        sweep.sink.finding(finding);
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
