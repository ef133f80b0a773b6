//! Asks Prometheus what a policy's SLO guardrails say about the change on trial.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use headroom_api::{Guardrails, SourceProblem, spec::Guardrail};
use headroom_prometheus::Server;
use headroom_sizing::{
    facts::{GuardrailResult, WorkloadId},
    record::ChangeId,
};
use tokio::{sync::mpsc, task::JoinSet, time::sleep};
use tracing::warn;

use super::{Access, NoData, prometheus};

const INTERVAL: Duration = Duration::from_secs(5);

pub(crate) type GuardrailResults = (WorkloadId, ChangeId, Vec<GuardrailResult>);

pub(super) struct GuardrailPollers {
    access: Arc<Access>,
    watched: HashMap<WorkloadId, Watched>,
    reporter: mpsc::Sender<GuardrailResults>,
    results: mpsc::Receiver<GuardrailResults>,
}

/// A workload's guardrails and its change on trial. A poller runs while there are both.
#[derive(Default)]
struct Watched {
    guardrails: Option<Guardrails>,
    trial: Option<ChangeId>,
    poller: JoinSet<()>,
}

impl GuardrailPollers {
    pub(super) fn new(access: Arc<Access>) -> Self {
        let (reporter, results) = mpsc::channel(super::QUERIES_AT_ONCE);
        Self { access, watched: HashMap::default(), reporter, results }
    }

    pub(super) fn set_guardrails(&mut self, id: &WorkloadId, guardrails: Option<&Guardrails>) {
        let watched = self.watched.entry(id.clone()).or_default();
        if watched.guardrails.as_ref() != guardrails {
            watched.guardrails = guardrails.cloned();
            self.restart_poller(id);
        }
    }

    pub(super) fn set_trial(&mut self, id: &WorkloadId, trial: Option<ChangeId>) {
        if let Some(watched) = self.watched.get_mut(id).filter(|watched| watched.trial != trial) {
            watched.trial = trial;
            self.restart_poller(id);
        }
    }

    pub(super) fn forget(&mut self, id: &WorkloadId) {
        self.watched.remove(id);
    }

    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> Option<GuardrailResults> {
        self.results.recv().await
    }

    fn restart_poller(&mut self, id: &WorkloadId) {
        let Some(watched) = self.watched.get_mut(id) else { return };
        watched.poller = JoinSet::new();
        if let Some((guardrails, change)) = watched.guardrails.clone().zip(watched.trial) {
            let poller =
                GuardrailPoller { access: self.access.clone(), id: id.clone(), change, guardrails };
            watched.poller.spawn(poller.run(self.reporter.clone()));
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
    async fn run(self, reporter: mpsc::Sender<GuardrailResults>) {
        let mut server = None;
        loop {
            let mut results = Vec::new();
            for check in &self.guardrails.checks {
                results.push(self.result(check, &mut server).await);
            }
            // With no one listening, this task is about to be aborted.
            reporter.send((self.id.clone(), self.change, results)).await.ok();
            sleep(INTERVAL).await;
        }
    }

    async fn result(&self, check: &Guardrail, server: &mut Option<Server>) -> GuardrailResult {
        if self.access.clock.now().since(self.change.0) < check.window() {
            return GuardrailResult::NotDue;
        }
        match self.breach(check, server).await {
            Ok(None) => GuardrailResult::Pass,
            Ok(Some(value)) => {
                let (guardrail, threshold) = (&check.name, check.threshold.0);
                warn!(workload = %self.id, guardrail, value, threshold, "a guardrail is breached");
                GuardrailResult::Breach
            }
            Err(NoData(_, cause)) => GuardrailResult::NoData(format!("{}: {cause}", check.name)),
        }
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
        let query = self.guardrails.prometheus.matchers.narrow(&check.query.render(&self.id));
        let values = server.instant(&query).await?;
        *kept = Some(server);

        let breach = values.iter().copied().find(|&value| check.is_breached_by(value));
        if breach.is_none() && (values.is_empty() || values.iter().any(|value| value.is_nan())) {
            let message = "its query gave no series, or NaN; make it give a number at all times";
            return Err(NoData(SourceProblem::Empty, message.into()));
        }
        Ok(breach)
    }
}
