//! When one workload's source is read.

use std::{sync::Arc, time::Duration};

use headroom_api::{PrometheusSource, Source, SourceProblem};
use tokio::{
    sync::{mpsc, watch},
    time::sleep,
};

use super::{Access, Found, NoData, Reading, Subscription, prometheus, vpa};

const FIRST_IMPORT: Duration = Duration::from_hours(7 * 24);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_INTERVAL: Duration = Duration::from_mins(5);
const FIRST_RETRY: Duration = Duration::from_secs(15);
const LAST_RETRY: Duration = Duration::from_mins(30);

pub(super) struct Reader {
    pub(super) access: Arc<Access>,
    pub(super) subscription: Arc<Subscription>,
    pub(super) unwatched: watch::Receiver<bool>,
    pub(super) reporter: mpsc::Sender<Reading>,
}

impl Reader {
    pub(super) async fn run(self) {
        match &self.subscription.clone().source {
            Source::Agents => {}
            Source::Prometheus(source) => self.import(source).await,
            Source::Vpa { name } => loop {
                let outcome = self.in_turn(vpa::read(
                    &self.access.client,
                    &self.subscription,
                    name.as_deref(),
                ));
                self.report(outcome.await).await;
                sleep(self.interval()).await;
            },
            Source::Refused(refusal) => {
                self.report(Err(NoData(SourceProblem::NotAllowed, refusal.to_string()))).await;
            }
        }
    }

    /// Imports a week at first. After that it imports only what is new, and only while some pod has
    /// no agent.
    async fn import(mut self, source: &PrometheusSource) {
        let longest = self.subscription.history.window.min(FIRST_IMPORT);
        let (mut known_until, mut retry) = (None, FIRST_RETRY);
        loop {
            let now = self.access.clock.now();
            let span = known_until.map_or(longest, |until| now.since(until).min(longest));
            let import = prometheus::import(&self.access, &self.subscription, source, span, now);
            let outcome = self.in_turn(import).await;
            let succeeded = outcome.is_ok();
            self.report(outcome).await;
            if succeeded {
                (known_until, retry) = (Some(now), FIRST_RETRY);
                sleep(self.interval()).await;
                if self.unwatched.wait_for(|&unwatched| unwatched).await.is_err() {
                    return;
                }
            } else {
                sleep(retry).await;
                retry = (retry * 2).min(LAST_RETRY);
            }
        }
    }

    fn interval(&self) -> Duration {
        self.subscription.history.step.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
    }

    async fn in_turn<T>(&self, read: impl Future<Output = T>) -> T {
        let _turn = self.access.turns.acquire().await;
        read.await
    }

    async fn report(&self, outcome: Result<Found, NoData>) {
        let reading = Reading { subscription: self.subscription.clone(), outcome };
        // With no one listening, this task is about to be aborted.
        self.reporter.send(reading).await.ok();
    }
}
