//! A sampler on a clock that the test moves.

use std::time::Instant;

use headroom_agent::{
    Access, BrakeWriter, ContainerSnapshot, Finding, Reclaimer, Root, Sampler, Scope, Sink, TICK,
};
use headroom_model::{Harm, Phase, Report};
use headroom_testkit::cgroup::{FakeCgroup, FakeRoot};

#[derive(Default)]
pub(crate) struct RecordingSink {
    findings: Vec<Finding>,
    pub reports: Vec<Report>,
}

impl Sink for RecordingSink {
    fn finding(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    fn report(&mut self, report: Report) {
        self.reports.push(report);
    }
}

pub(crate) struct TestEnv {
    pub sampler: Sampler<RecordingSink>,
    pub now: Instant,
}

impl TestEnv {
    pub(crate) fn start(root: &FakeRoot) -> Self {
        Self::scoped(root, Scope::Pods)
    }

    /// Creates one container, lets `prepare` write its files, and starts a sampler on it.
    pub(crate) fn with_app(prepare: impl FnOnce(&mut FakeCgroup)) -> (FakeCgroup, Self) {
        let mut app = FakeCgroup::app();
        prepare(&mut app);
        let env = Self::start(&app.root);
        (app, env)
    }

    pub(crate) fn scoped(root: &FakeRoot, scope: Scope) -> Self {
        Self::with(root, scope, |_| None)
    }

    pub(crate) fn braking(root: &FakeRoot) -> Self {
        Self::with(root, Scope::Pods, |root| Some(BrakeWriter::new(root).unwrap()))
    }

    fn with(root: &FakeRoot, scope: Scope, brake_writer: fn(&Root) -> Option<BrakeWriter>) -> Self {
        let (root, now) = (Root::open(root.path()).unwrap(), Instant::now());
        let (brake_writer, reclaimer) = (brake_writer(&root), Reclaimer::start(&root).unwrap());
        let access = Access { brake_writer, reclaimer, processes: None };
        let sampler = Sampler::new(&root, scope, RecordingSink::default(), access, now);
        let mut env = Self { sampler: sampler.unwrap(), now };
        assert_eq!(env.wait(3), []);
        env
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

    pub(crate) fn first_container(&self) -> ContainerSnapshot {
        self.sampler.containers(self.now).remove(0)
    }

    pub(crate) fn wait(&mut self, ticks: u64) -> Vec<Finding> {
        self.during(ticks, |_| {})
    }
}

pub(crate) fn kinds(findings: &[Finding]) -> Vec<(Harm, Phase)> {
    findings.iter().map(|finding| (finding.evidence.harm(), finding.phase)).collect()
}
