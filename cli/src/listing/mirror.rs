//! A copy of one kind's objects in one cluster, kept by a watch.

use std::{collections::BTreeMap, mem};

use kube::{
    Resource, ResourceExt,
    core::DeserializeGuard,
    runtime::watcher::{self, Event},
};

use crate::{
    cluster::{Cluster, RequestError},
    exit,
};

pub(super) type Seen<K> = watcher::Result<Event<DeserializeGuard<K>>>;
type ByNamespace<K> = BTreeMap<String, BTreeMap<String, K>>;

pub(super) struct Mirror<K> {
    objects: ByNamespace<K>,
    /// A new list, which takes the place of `objects` once it is whole.
    arriving: ByNamespace<K>,
    /// The first list has not come yet.
    pub(super) awaited: bool,
    /// The error that was last reported, until the server is heard from again.
    cut_off: Option<String>,
}

impl<K: Resource> Mirror<K> {
    pub(super) const fn new(awaited: bool) -> Self {
        Self { objects: BTreeMap::new(), arriving: BTreeMap::new(), awaited, cut_off: None }
    }

    /// An error is one that trying again will not cure.
    pub(super) fn follow(
        &mut self,
        cluster: &Cluster,
        seen: Seen<K>,
    ) -> Result<Touched, RequestError> {
        let event = match seen {
            Ok(event) => event,
            Err(error) => return self.interrupted(cluster, error).map(|()| Touched::Nothing),
        };
        // `Init` comes before each attempt at a list, and is no word from the server.
        self.cut_off.take_if(|_| !matches!(event, Event::Init));
        Ok(match event {
            Event::Init => {
                self.arriving.clear();
                Touched::Nothing
            }
            Event::InitApply(object) => {
                let (namespace, name) = key(&object);
                let arriving = self.arriving.entry(namespace).or_default();
                arriving.extend(object.0.ok().map(|it| (name, it)));
                Touched::Nothing
            }
            Event::InitDone => {
                (self.objects, self.awaited) = (mem::take(&mut self.arriving), false);
                Touched::Everything
            }
            Event::Apply(object) => {
                let (namespace, name) = key(&object);
                let objects = self.objects.entry(namespace.clone()).or_default();
                objects.remove(&name);
                match object.0 {
                    Ok(object) => drop(objects.insert(name, object)),
                    Err(cause) => cluster.fail(format!("cannot read {namespace}/{name}: {cause}")),
                }
                Touched::Namespace(namespace)
            }
            Event::Delete(object) => {
                let (namespace, name) = key(&object);
                self.objects.entry(namespace.clone()).or_default().remove(&name);
                Touched::Namespace(namespace)
            }
        })
    }

    fn interrupted(
        &mut self,
        cluster: &Cluster,
        error: watcher::Error,
    ) -> Result<(), RequestError> {
        let error = cluster.explain(&match error {
            watcher::Error::InitialListFailed(cause)
            | watcher::Error::WatchStartFailed(cause)
            | watcher::Error::WatchFailed(cause) => cause,
            watcher::Error::WatchError(status) => kube::Error::Api(status),
            watcher::Error::NoResourceVersion => return Ok(()),
        });
        let text = format!("warning: context {}: trying again: {error}", cluster.context);
        match error.code {
            // A server that is starting again refuses for a moment, until it has read its roles.
            Some(401 | 403 | 404) if self.cut_off.is_none() => return Err(error),
            // The watch is too old to go on with, and a new list follows.
            Some(410) => {}
            _ if self.cut_off.as_ref() == Some(&text) => {}
            _ => exit::note(self.cut_off.insert(text)),
        }
        Ok(())
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = String> {
        self.objects.keys().cloned()
    }

    pub(super) fn within(&self, namespace: &str) -> impl Iterator<Item = &K> {
        self.objects.get(namespace).into_iter().flat_map(BTreeMap::values)
    }
}

pub(super) enum Touched {
    Nothing,
    Namespace(String),
    Everything,
}

fn key(object: &impl Resource) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}
