//! Passes on one kind's changes, and lists it anew whenever its watch cannot be relied on.

use std::{pin::pin, sync::Arc, time::Duration};

use foldhash::HashSet;
use futures::{Stream, StreamExt};
use headroom_api::native::ObjectKey;
use kube::{
    Resource,
    runtime::watcher::{Error, Event},
};
use tokio::{
    sync::{Semaphore, mpsc, watch},
    time::sleep,
};
use tracing::warn;

use super::Message;
use crate::{index::Change, telemetry::metrics::Metrics};

/// The API server gives up on a list after a minute. The client alone would wait for ever.
const PAGE_DEADLINE: Duration = Duration::from_secs(70);
const RESTART_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Relay {
    pub(super) kind: String,
    pub(super) sender: mpsc::Sender<Message>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) round: watch::Receiver<u64>,
    /// One is held while listing.
    pub(super) turns: Arc<Semaphore>,
}

impl Relay {
    pub(super) async fn run<K: Resource, S: Stream<Item = Result<Event<K>, Error>>>(
        mut self,
        watch: impl Fn() -> S,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change,
    ) {
        let mut names = KnownNames { owed: Some(0), ..KnownNames::default() };
        loop {
            let mut turn = self.turns.clone().acquire_owned().await.ok();
            let (mut events, mut listing) = (pin!(watch()), true);
            loop {
                let event = tokio::select! {
                    Some(event) = events.next() => event,
                    Ok(()) = self.round.changed() => {
                        names.owed = Some(*self.round.borrow_and_update());
                        break;
                    }
                    () = sleep(PAGE_DEADLINE), if listing => {
                        self.report_error("a list got no answer");
                        break;
                    }
                    else => return,
                };
                turn.take_if(|_| !matches!(event, Ok(Event::Init | Event::InitApply(_))));
                match event {
                    Ok(event) => {
                        listing = matches!(event, Event::Init | Event::InitApply(_));
                        for message in names.apply(event, &reduce) {
                            if self.sender.send(message).await.is_err() {
                                return;
                            }
                        }
                    }
                    Err(error) => {
                        self.report_error(&error.to_string());
                        if cannot_resume(&error) {
                            sleep(RESTART_AFTER).await;
                            break;
                        }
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

/// The names of one kind's objects, so that a new list shows what was deleted meanwhile.
#[derive(Default)]
struct KnownNames {
    known: HashSet<ObjectKey>,
    /// Known, and not yet seen in the list that is being read.
    missing: HashSet<ObjectKey>,
    /// The round that the next complete list is to be announced for.
    owed: Option<u64>,
}

impl KnownNames {
    fn apply<K: Resource>(
        &mut self,
        event: Event<K>,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change,
    ) -> Vec<Message> {
        let change = |key, object| Message::Change(reduce(key, object));
        match event {
            Event::Init => {
                self.missing.extend(self.known.drain());
                Vec::new()
            }
            Event::Apply(object) | Event::InitApply(object) => {
                let key = ObjectKey::of(&object);
                self.missing.remove(&key);
                self.known.insert(key.clone());
                vec![change(key, Some(object))]
            }
            Event::Delete(object) => {
                let key = ObjectKey::of(&object);
                self.known.remove(&key);
                vec![change(key, None)]
            }
            Event::InitDone => {
                let gone = std::mem::take(&mut self.missing).into_iter();
                gone.map(|key| change(key, None))
                    .chain(self.owed.take().map(Message::Listed))
                    .collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use headroom_api::native;
    use k8s_openapi::api::core::v1::Node;
    use kube::api::ObjectMeta;

    use super::*;

    fn listed(name: &str) -> Event<Node> {
        let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        Event::InitApply(Node { metadata, ..Node::default() })
    }

    fn story(names: &mut KnownNames, events: impl IntoIterator<Item = Event<Node>>) -> Vec<String> {
        let reduce = |key: ObjectKey, node: Option<Node>| {
            Change::Node(key.name.as_ref().into(), node.as_ref().map(native::node))
        };
        let told = |message| match message {
            Message::Change(Change::Node(name, Some(_))) => format!("+{name}"),
            Message::Change(Change::Node(name, None)) => format!("-{name}"),
            Message::Change(_) => panic!("only nodes are watched"),
            Message::Listed(_) => "listed".to_owned(),
        };
        events.into_iter().flat_map(|event| names.apply(event, reduce)).map(told).collect()
    }

    #[test]
    fn a_new_list_shows_deletions_but_only_once_it_is_complete() {
        let mut names = KnownNames { owed: Some(0), ..KnownNames::default() };
        let first = [Event::Init, listed("a"), listed("b"), listed("c"), Event::InitDone];
        assert_eq!(story(&mut names, first), ["+a", "+b", "+c", "listed"]);
        let broken_off = [Event::Init, listed("a"), Event::Init];
        assert_eq!(story(&mut names, broken_off), ["+a"]);
        let whole = [listed("b"), listed("c"), Event::InitDone];
        assert_eq!(story(&mut names, whole), ["+b", "+c", "-a"]);
    }
}
