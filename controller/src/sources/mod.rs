//! History from elsewhere than the agents: Prometheus, or a VerticalPodAutoscaler. Also the
//! verdicts of SLO guardrails, which come from the same Prometheus.
//!
//! Each workload that has a source gets a task, a `Reader`, whose results come back as updates.

mod guardrails;
mod prometheus;
mod reader;
#[cfg(test)]
pub(crate) mod tests;
mod token;
mod vpa;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use foldhash::HashMap;
use headroom_api::{Resolved, Source, SourceProblem, SourceRefusal, SourceState};
use headroom_model::{ContainerName, Size};
use headroom_prometheus::{AwsIdentity, NoData};
use headroom_sizing::{
    facts::{WorkloadFacts, WorkloadId},
    outcome::WorkloadStatus,
    profile::Profile,
    recommend::History,
    record::Slot,
};
use kube::Client;
use tokio::{
    sync::{Semaphore, mpsc, watch},
    task::JoinHandle,
};

use crate::client::clock::Clock;
use guardrails::{GuardrailPollers, GuardrailResults};
use reader::Reader;

/// A new leader asks for every workload's week at once, and Prometheus has other work.
const QUERIES_AT_ONCE: usize = 4;

type Targets = BTreeMap<ContainerName, Size>;

#[derive(Debug)]
pub(crate) enum News {
    Read(Update),
    Guardrails(GuardrailResults),
}

/// What a read brought.
#[derive(Debug)]
pub(crate) struct Update {
    pub(crate) id: WorkloadId,
    pub(crate) state: SourceState,
    pub(crate) profiles: Vec<(Slot, Profile)>,
    /// Whether [`Sources::complete`] now gives other facts.
    pub(crate) retargeted: bool,
}

pub(crate) struct Sources {
    access: Arc<Access>,
    followed: HashMap<WorkloadId, Followed>,
    reporter: mpsc::Sender<Reading>,
    readings: mpsc::Receiver<Reading>,
    pollers: GuardrailPollers,
}

/// What all readers share.
struct Access {
    client: Client,
    clock: Clock,
    token_file: Option<PathBuf>,
    aws: Arc<AwsIdentity>,
    turns: Semaphore,
    /// Their own, so that no revert waits behind imports.
    guardrail_turns: Semaphore,
}

/// What to read. A change starts a new reader.
#[derive(Debug, PartialEq, Eq)]
struct Subscription {
    id: WorkloadId,
    source: Source,
    history: History,
    containers: Vec<ContainerName>,
}

struct Followed {
    subscription: Arc<Subscription>,
    /// Whether some pod has no agent.
    unwatched: watch::Sender<bool>,
    /// `None` until the first read ends.
    state: Option<SourceState>,
    targets: Targets,
    reader: JoinHandle<()>,
}

impl Drop for Followed {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

struct Reading {
    subscription: Arc<Subscription>,
    outcome: Result<Found, NoData>,
}

#[derive(Debug, Default)]
struct Found {
    message: String,
    profiles: Vec<(Slot, Profile)>,
    targets: Targets,
}

impl Sources {
    pub(crate) fn new(client: Client, clock: Clock, token_file: Option<PathBuf>) -> Self {
        let [turns, guardrail_turns] = [QUERIES_AT_ONCE; 2].map(Semaphore::new);
        let aws = Arc::new(AwsIdentity::new(move || clock.now()));
        let access = Arc::new(Access { client, clock, token_file, aws, turns, guardrail_turns });
        let (reporter, readings) = mpsc::channel(QUERIES_AT_ONCE);
        let pollers = GuardrailPollers::new(access.clone());
        Self { access, followed: HashMap::default(), reporter, readings, pollers }
    }

    /// Does nothing if the workload is already followed in this way.
    pub(crate) fn follow(&mut self, id: &WorkloadId, resolved: &Resolved, facts: &WorkloadFacts) {
        self.pollers.set_guardrails(id, resolved.guardrails.as_ref());
        if resolved.source == Source::Agents {
            self.followed.remove(id);
            return;
        }
        let subscription = Arc::new(Subscription {
            id: id.clone(),
            source: resolved.source.clone(),
            history: resolved.settings.containers.tuning.history,
            containers: facts.template.keys().cloned().collect(),
        });
        let old = self.followed.get(id);
        if old.is_some_and(|old| old.subscription == subscription) {
            return;
        }
        let unwatched = watch::Sender::new(old.is_some_and(|old| *old.unwatched.borrow()));
        let same_source = old.filter(|old| old.subscription.source == subscription.source);
        let targets = same_source.map(|old| old.targets.clone()).unwrap_or_default();
        let reader = Reader {
            access: self.access.clone(),
            subscription: subscription.clone(),
            unwatched: unwatched.subscribe(),
            reporter: self.reporter.clone(),
        };
        let reader = tokio::spawn(reader.run());
        let followed = Followed { subscription, unwatched, state: None, targets, reader };
        self.followed.insert(id.clone(), followed);
    }

    pub(crate) fn forget(&mut self, id: &WorkloadId) {
        self.followed.remove(id);
        self.pollers.forget(id);
    }

    pub(crate) fn observe(&mut self, status: &WorkloadStatus) {
        self.pollers
            .set_trial(&status.id, status.record.trial.as_ref().map(|trial| trial.change.id));
        self.set_unwatched(&status.id, status.pods.unguarded > 0);
    }

    fn set_unwatched(&self, id: &WorkloadId, unwatched: bool) {
        if let Some(followed) = self.followed.get(id) {
            followed.unwatched.send_replace(unwatched);
        }
    }

    /// Adds a VerticalPodAutoscaler's targets, or that they are awaited.
    pub(crate) fn complete(&self, id: &WorkloadId, facts: WorkloadFacts) -> WorkloadFacts {
        let Some(Followed { subscription, targets, .. }) = self.followed.get(id) else {
            return facts;
        };
        let from_vpa = matches!(
            subscription.source,
            Source::Vpa { .. } | Source::Refused(SourceRefusal::ForeignVpa(_))
        );
        WorkloadFacts {
            external: targets.clone(),
            awaiting_external: from_vpa && targets.is_empty(),
            ..facts
        }
    }

    pub(crate) fn state(&self, id: &WorkloadId) -> Option<SourceState> {
        self.followed.get(id)?.state.clone()
    }

    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<News> {
        loop {
            let reading = tokio::select! {
                reading = self.readings.recv() => reading?,
                results = self.pollers.next() => return results.map(News::Guardrails),
            };
            if let Some(update) = self.take(reading) {
                return Some(News::Read(update));
            }
        }
    }

    /// `None` if the reader has been replaced since.
    fn take(&mut self, Reading { subscription, outcome }: Reading) -> Option<Update> {
        let followed = self.followed.get_mut(&subscription.id)?;
        if followed.subscription != subscription {
            return None;
        }
        let (state, profiles, targets) = match outcome {
            Ok(found) => (SourceState::Available(found.message), found.profiles, found.targets),
            Err(NoData(problem, message)) => {
                // An outage says nothing about the targets, so the last ones stand.
                let outage = problem == SourceProblem::Unreachable;
                let targets = if outage { followed.targets.clone() } else { Targets::new() };
                (SourceState::NoData(problem, message), Vec::new(), targets)
            }
        };
        let retargeted = targets != followed.targets;
        (followed.state, followed.targets) = (Some(state.clone()), targets);
        Some(Update { id: subscription.id.clone(), state, profiles, retargeted })
    }
}
