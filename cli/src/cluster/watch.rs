//! Watches one kind's objects, and reports when the watch breaks.

use std::time::Duration;

use futures::{
    FutureExt, Stream, StreamExt,
    stream::{self, LocalBoxStream},
};
use itertools::Itertools;
use kube::{
    Resource, ResourceExt,
    core::DeserializeGuard,
    runtime::{
        WatchStreamExt,
        reflector::{self, Store},
        watcher::{self, Event},
    },
};

use super::{Cluster, Object, error::not_served, full_name};
use crate::problem::Problem;

const RELIST_AFTER: Duration = Duration::from_secs(3);

/// What an event changed in the store.
pub(crate) enum Changed {
    Nothing,
    Namespace(String),
    Everything,
}

impl Cluster {
    /// Returns a watch that never ends. After a problem, the next event shows that it has passed.
    pub(crate) fn follow<K: Object>(
        &self,
        config: watcher::Config,
    ) -> impl Stream<Item = Result<Event<K>, Problem>> + use<K> {
        use watcher::Error::{InitialListFailed, WatchStartFailed};

        let next = |(cluster, config, events, mut is_listing): (
            Self,
            watcher::Config,
            Option<_>,
            bool,
        )| async move {
            let afresh =
                || watcher::watcher(cluster.api(), config.clone()).default_backoff().boxed();
            let mut events = events.unwrap_or_else(afresh);
            let problem = loop {
                // A watch may be quiet for long, but a list that is quiet is on a dead connection.
                let next = events.next();
                let event =
                    if is_listing { cluster.request(next.map(Ok)).await } else { Ok(next.await) };
                match event.transpose()? {
                    Ok(Ok(event)) => {
                        let is_listing = matches!(event, Event::Init | Event::InitApply(_));
                        return Some((Ok(event), (cluster, config, Some(events), is_listing)));
                    }
                    Ok(Err(InitialListFailed(cause) | WatchStartFailed(cause))) => {
                        break cluster.explain(&cause);
                    }
                    // The watcher picks up where it was, or else fails as above.
                    Ok(Err(_)) => is_listing = false,
                    Err(silence) => break silence,
                }
            };
            // A watch that resumes says nothing, so only a new list shows that all is well.
            if !problem.is_forbidden() {
                let later = afresh();
                events = tokio::time::sleep(RELIST_AFTER).map(|()| later).flatten_stream().boxed();
            }
            let absent = not_served(&K::plural(&()), &K::group(&()));
            let problem = if problem.is_not_found() { absent } else { problem };
            Some((Err(problem), (cluster, config, Some(events), false)))
        };
        stream::unfold((self.clone(), config, None, false), next)
    }

    /// Returns a store, and the stream that fills it while it is polled. An error in the stream is
    /// one that trying again will not cure.
    pub(crate) fn watch<K: Object>(
        &self,
    ) -> (Store<DeserializeGuard<K>>, LocalBoxStream<'_, Result<Changed, Problem>>) {
        let (store, writer) = reflector::store();
        let events = watcher::watcher(self.api(), watcher::Config::default()).default_backoff();
        let mut last_warning = None;
        let changes = events.reflect(writer).map(move |event| match event {
            // It comes before each attempt at a list, and is no word from the server.
            Ok(Event::Init) => Ok(Changed::Nothing),
            Ok(event) => {
                last_warning = None;
                Ok(self.changed_by(event))
            }
            Err(error) => self.interrupted(error, &mut last_warning).map(|()| Changed::Nothing),
        });
        (store, changes.boxed_local())
    }

    fn changed_by<K: Object>(&self, event: Event<DeserializeGuard<K>>) -> Changed {
        if let Event::Apply(object @ DeserializeGuard(Err(cause))) = &event {
            self.fail(format!("cannot read {}: {cause}", full_name(object)));
        }
        match event {
            Event::Init | Event::InitApply(_) => Changed::Nothing,
            Event::InitDone => Changed::Everything,
            Event::Apply(object) | Event::Delete(object) => {
                Changed::Namespace(object.namespace().unwrap_or_default())
            }
        }
    }

    /// Warns of a break once, until the server is heard from again.
    fn interrupted(
        &self,
        error: watcher::Error,
        last_warning: &mut Option<String>,
    ) -> Result<(), Problem> {
        let error = self.explain(&match error {
            watcher::Error::InitialListFailed(cause)
            | watcher::Error::WatchStartFailed(cause)
            | watcher::Error::WatchFailed(cause) => cause,
            watcher::Error::WatchError(status) => kube::Error::Api(status),
            watcher::Error::NoResourceVersion => return Ok(()),
        });
        let text = format!("warning: context {}: trying again: {error}", self.context);
        match error.code {
            // A server that is starting again refuses for a moment, until it has read its roles.
            Some(401 | 403 | 404) if last_warning.is_none() => return Err(error),
            // The watch is too old to go on with, and a new list follows.
            Some(410) => {}
            _ if last_warning.as_ref() == Some(&text) => {}
            _ => self.reporter.note(last_warning.insert(text)),
        }
        Ok(())
    }
}

/// Copies the readable objects of one namespace or of all, by namespace and name. It is `None` until
/// the first list has come.
pub(crate) fn objects_in<K: Object>(
    store: &Store<DeserializeGuard<K>>,
    namespace: Option<&str>,
) -> Option<Vec<K>> {
    store.wait_until_ready().now_or_never()?.ok()?;
    let found = store.state_filter(|object| {
        namespace.is_none() || object.meta().namespace.as_deref() == namespace
    });
    let readable = found.iter().filter_map(|object| object.0.clone().ok());
    Some(readable.sorted_by_cached_key(|object| (object.namespace(), object.name_any())).collect())
}
