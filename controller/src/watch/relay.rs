//! Passes on one kind's changes, and lists it anew whenever its watch cannot be relied on.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, future::BoxFuture};
use headroom_api::native::ObjectKey;
use kube::{
    Resource,
    runtime::watcher::{Error, Event},
};
use tokio::{
    sync::{Semaphore, mpsc, watch},
    task::JoinSet,
    time::sleep,
};
use tracing::warn;

use super::{Message, census::Census, names::KnownNames};
use crate::{index::Change, telemetry::metrics::Metrics};

/// The API server gives up on a list after a minute. The client alone would wait for ever.
const PAGE_DEADLINE: Duration = Duration::from_secs(70);
const RESTART_AFTER: Duration = Duration::from_secs(1);

pub(super) type TakeCensus = Box<dyn Fn() -> BoxFuture<'static, Census> + Send + Sync>;

pub(super) struct Relay {
    pub(super) kind: String,
    pub(super) sender: mpsc::Sender<Message>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) round: watch::Receiver<u64>,
    /// Set for the kinds that a new leader must not be behind on.
    pub(super) take_census: Option<TakeCensus>,
    /// One is held while listing.
    pub(super) turns: Arc<Semaphore>,
}

impl Relay {
    pub(super) async fn run<K: Resource, S: Stream<Item = Result<Event<K>, Error>>>(
        mut self,
        watch: impl Fn() -> S,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change,
    ) {
        let (mut names, mut census) = (KnownNames::before_the_first_list(), JoinSet::new());
        loop {
            let mut turn = self.turns.clone().acquire_owned().await.ok();
            let mut events = pin!(watch());
            names.is_listing = true;
            loop {
                let event = tokio::select! {
                    Some(event) = events.next() => Some(event),
                    Ok(()) = self.round.changed(), if self.take_census.is_some() => {
                        names.begin_round(*self.round.borrow_and_update());
                        census = self.take_census.iter().map(|take| take()).collect();
                        None
                    }
                    Some(Ok(census)) = census.join_next() => {
                        names.compare_with(&census);
                        None
                    }
                    () = sleep(PAGE_DEADLINE), if names.is_listing => {
                        self.report_error("a list got no answer");
                        break;
                    }
                    else => return,
                };
                turn.take_if(|_| {
                    !matches!(event, None | Some(Ok(Event::Init | Event::InitApply(_))))
                });
                let changes = match event {
                    None => Vec::new(),
                    Some(Ok(event)) => names.apply(event, &reduce),
                    Some(Err(error)) => {
                        self.report_error(&error.to_string());
                        if cannot_resume(&error) {
                            sleep(RESTART_AFTER).await;
                            break;
                        }
                        continue;
                    }
                };
                let changes = changes.into_iter().map(Message::Change);
                for message in changes.chain(names.end_round().map(Message::Current)) {
                    if self.sender.send(message).await.is_err() {
                        return;
                    }
                }
            }
        }
    }

    fn report_error(&self, error: &str) {
        warn!(kind = self.kind, error, "cannot watch; if this lasts, check RBAC and the CRDs");
        self.metrics.watch_errors.add(self.kind.clone());
    }
}

/// Whether the watch needs a new list. The client makes one after a 410 within a watch, but would
/// retry for ever if the request itself gets a 410.
fn cannot_resume(error: &Error) -> bool {
    matches!(
        error,
        Error::WatchStartFailed(kube::Error::Api(status)) | Error::WatchFailed(kube::Error::Api(status))
            if status.code == 410
    )
}
