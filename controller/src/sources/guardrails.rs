//! Asks Prometheus what a policy's SLO guardrails say about the change on trial.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use headroom_api::{Guardrails, SourceProblem, spec::Guardrail};
use headroom_sizing::{
    facts::{GuardrailResult, WorkloadId},
    record::ChangeId,
};
use tokio::{sync::mpsc, task::JoinSet, time::sleep};
use tracing::warn;

use super::{
    Access, NoData,
    prometheus::{self, server::Server},
};

const INTERVAL: Duration = Duration::from_secs(5);

pub(crate) type Ruling = (WorkloadId, ChangeId, GuardrailResult);

pub(super) struct GuardrailPollers {
    access: Arc<Access>,
    cases: HashMap<WorkloadId, Case>,
    reporter: mpsc::Sender<Ruling>,
    rulings: mpsc::Receiver<Ruling>,
}

/// Either half can change during a trial. A judge runs while there are both.
#[derive(Default)]
struct Case {
    guardrails: Option<Guardrails>,
    trial: Option<ChangeId>,
    judge: JoinSet<()>,
}

impl GuardrailPollers {
    pub(super) fn new(access: Arc<Access>) -> Self {
        let (reporter, rulings) = mpsc::channel(super::QUERIES_AT_ONCE);
        Self { access, cases: HashMap::default(), reporter, rulings }
    }

    pub(super) fn set_guardrails(&mut self, id: &WorkloadId, guardrails: Option<&Guardrails>) {
        let case = self.cases.entry(id.clone()).or_default();
        if case.guardrails.as_ref() != guardrails {
            case.guardrails = guardrails.cloned();
            self.reopen(id);
        }
    }

    pub(super) fn set_trial(&mut self, id: &WorkloadId, trial: Option<ChangeId>) {
        if let Some(case) = self.cases.get_mut(id).filter(|case| case.trial != trial) {
            case.trial = trial;
            self.reopen(id);
        }
    }

    pub(super) fn forget(&mut self, id: &WorkloadId) {
        self.cases.remove(id);
    }

    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> Option<Ruling> {
        self.rulings.recv().await
    }

    fn reopen(&mut self, id: &WorkloadId) {
        let Some(case) = self.cases.get_mut(id) else { return };
        case.judge = JoinSet::new();
        if let Some((guardrails, change)) = case.guardrails.clone().zip(case.trial) {
            let judge =
                GuardrailPoller { access: self.access.clone(), id: id.clone(), change, guardrails };
            case.judge.spawn(judge.run(self.reporter.clone()));
        }
    }
}

struct GuardrailPoller {
    access: Arc<Access>,
    id: WorkloadId,
    change: ChangeId,
    guardrails: Guardrails,
}

impl GuardrailPoller {
    async fn run(self, reporter: mpsc::Sender<Ruling>) {
        let mut server = None;
        loop {
            if let Some(verdict) = self.verdict(&mut server).await {
                // With no one listening, this task is about to be aborted.
                reporter.send((self.id.clone(), self.change, verdict)).await.ok();
            }
            sleep(INTERVAL).await;
        }
    }

    /// A breach outweighs missing data. `None` while all is well, but some do not count yet.
    async fn verdict(&self, server: &mut Option<Server>) -> Option<GuardrailResult> {
        let age = self.access.clock.now().since(self.change.0);
        let checks = &self.guardrails.checks;
        let mut verdict =
            checks.iter().all(|it| it.window() <= age).then_some(GuardrailResult::Pass);
        for check in checks.iter().filter(|it| it.window() <= age) {
            match self.breach(check, server).await {
                Ok(None) => {}
                Ok(Some(value)) => {
                    let (guardrail, threshold) = (&check.name, check.threshold.0);
                    warn!(workload = %self.id, guardrail, value, threshold, "a guardrail is breached");
                    return Some(GuardrailResult::Breach);
                }
                Err(NoData(_, cause)) => {
                    verdict = Some(GuardrailResult::NoData(format!("{}: {cause}", check.name)));
                }
            }
        }
        verdict
    }

    /// The value that crosses the threshold, if one does.
    async fn breach(
        &self,
        check: &Guardrail,
        kept: &mut Option<Server>,
    ) -> Result<Option<f64>, NoData> {
        let _turn = self.access.guardrail_turns.acquire().await;
        // It is kept only while it answers, so that a new token or Service is picked up.
        let server = match kept.take() {
            Some(server) => server,
            None => {
                prometheus::connect(&self.access, &self.guardrails.prometheus, &self.id).await?
            }
        };
        let values = server.instant(&check.query.about(&self.id)).await?;
        *kept = Some(server);

        let breach = values.iter().copied().find(|&value| check.is_breached_by(value));
        if breach.is_none() && (values.is_empty() || values.iter().any(|value| value.is_nan())) {
            let message = "its query gave no series, or NaN; make it give a number at all times";
            return Err(NoData(SourceProblem::Empty, message.into()));
        }
        Ok(breach)
    }
}
