//! A sampler on a clock that the test moves.

use std::{path::Path, time::Instant};

use headroom_agent::{Access, BrakeWriter, Finding, Root, Sampler, Scope, Sink, TICK};
use headroom_model::{Harm, Phase, Report};

#[derive(Default)]
pub(crate) struct Record {
    findings: Vec<Finding>,
    pub reports: Vec<Report>,
}

impl Sink for Record {
    fn finding(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    fn report(&mut self, report: Report) {
        self.reports.push(report);
    }
}

pub(crate) struct Rig {
    pub sampler: Sampler<Record>,
    pub now: Instant,
}

impl Rig {
    pub(crate) fn start(root: &Path) -> Self {
        Self::scoped(root, Scope::Pods)
    }

    pub(crate) fn scoped(root: &Path, scope: Scope) -> Self {
        Self::with(root, scope, |_| None)
    }

    pub(crate) fn braking(root: &Path) -> Self {
        Self::with(root, Scope::Pods, |root| Some(BrakeWriter::new(root).unwrap()))
    }

    fn with(root: &Path, scope: Scope, brake_writer: fn(&Root) -> Option<BrakeWriter>) -> Self {
        let (root, now) = (Root::open(root).unwrap(), Instant::now());
        let access = Access { brake_writer: brake_writer(&root), processes: None };
        let sampler = Sampler::with_access(&root, scope, Record::default(), access, now);
        let mut rig = Self { sampler: sampler.unwrap(), now };
        assert_eq!(rig.wait(3), []);
        rig
    }

    /// Lets `ticks` tenths of a second pass, each after a call of `period`.
    pub(crate) fn during(&mut self, ticks: u64, mut period: impl FnMut(u64)) -> Vec<Finding> {
        for tick in 0..ticks {
            period(tick);
            self.now += TICK;
            self.sampler.step(self.now).unwrap();
        }
        std::mem::take(&mut self.sampler.sink.findings)
    }

    pub(crate) fn wait(&mut self, ticks: u64) -> Vec<Finding> {
        self.during(ticks, |_| {})
    }
}

pub(crate) fn kinds(findings: &[Finding]) -> Vec<(Harm, Phase)> {
    findings.iter().map(|finding| (finding.evidence.harm(), finding.phase)).collect()
}
