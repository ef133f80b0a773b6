//! What the dashboard knows of the cluster. It does no I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use headroom_api::SizingPolicy;
use kube::runtime::watcher::Event;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{Key, Object},
    problem::Problem,
    view::{Loaded, live::EventRow, nodes::Nodes, overview::Digest},
};

const EVENTS_KEPT: usize = 2000;

#[derive(Default)]
pub(super) struct State {
    pub(super) workloads: Watched<Digest>,
    pub(super) policies: Watched<SizingPolicy>,
    pub(super) nodes: Versioned<Nodes>,
    pub(super) events: Versioned<BTreeSet<EventRow>>,
}

/// It counts its edits, so that a page can tell when it is out of date.
#[derive(derive_more::Deref)]
pub(super) struct Versioned<T> {
    #[deref]
    loaded: Loaded<T>,
    version: u64,
}

/// What is kept of each object of a kind.
#[derive(derive_more::Deref)]
pub(super) struct Watched<T> {
    #[deref]
    all: Versioned<BTreeMap<Key, T>>,
    /// The list that is being read, which replaces the old one only when it is whole.
    listing: BTreeMap<Key, T>,
}

/// What a page is made from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "topic", rename_all = "lowercase")]
pub(super) enum Topic {
    Overview,
    Workload(Key),
    Nodes,
    Events,
}

impl State {
    /// A text that changes whenever a page about the topic may have.
    pub(super) fn stamp(&self, topic: &Topic) -> String {
        let Self { workloads, policies, nodes, events } = self;
        let of_topic = match topic {
            Topic::Overview => (workloads.version + policies.version + nodes.version).to_string(),
            Topic::Workload(key) => {
                let digest = workloads.value.as_ref().and_then(|all| all.get(key));
                digest.and_then(Digest::version).unwrap_or_default().into()
            }
            Topic::Nodes => nodes.version.to_string(),
            Topic::Events => events.version.to_string(),
        };
        format!("{of_topic}-{:?}", self.is_connected())
    }

    pub(super) fn is_connected(&self) -> Option<bool> {
        let Loaded { value, trouble, .. } = &**self.workloads;
        trouble.as_ref().map(|problem| !problem.is_unreachable).or(value.as_ref().map(|_| true))
    }

    pub(super) fn disconnect(&mut self, problem: &Problem) {
        self.workloads.all.fail(problem);
        if self.events.value.is_some() {
            self.events.fail(problem);
        }
    }

    pub(super) fn add_event(&mut self, event: EventRow) {
        let all = self.events.edit().value.get_or_insert_default();
        all.insert(event);
        if all.len() > EVENTS_KEPT {
            all.pop_first();
        }
    }
}

impl<T> Versioned<T> {
    pub(super) fn edit(&mut self) -> &mut Loaded<T> {
        self.version += 1;
        &mut self.loaded
    }

    fn fail(&mut self, problem: &Problem) {
        if self.trouble.as_ref() != Some(problem) {
            self.edit().trouble = Some(problem.clone());
        }
    }
}

impl<T> Watched<T> {
    pub(super) fn take<K: Object>(
        &mut self,
        event: Result<Event<K>, Problem>,
        keep: fn(K) -> Option<T>,
    ) {
        let entry = |object: K| Some((Key::of(&object), keep(object)?));
        match event {
            Ok(Event::Init) => self.listing.clear(),
            Ok(Event::InitApply(object)) => self.listing.extend(entry(object)),
            Ok(Event::InitDone) => {
                *self.all.edit() =
                    Loaded { value: Some(mem::take(&mut self.listing)), ..<_>::default() };
            }
            Ok(Event::Apply(object)) => self.heard().extend(entry(object)),
            Ok(Event::Delete(object)) => drop(self.heard().remove(&Key::of(&object))),
            Err(problem) => self.all.fail(&problem),
        }
    }

    fn heard(&mut self) -> &mut BTreeMap<Key, T> {
        let all = self.all.edit();
        all.trouble = None;
        all.value.get_or_insert_default()
    }
}

impl<T> Default for Versioned<T> {
    fn default() -> Self {
        Self { loaded: Loaded::default(), version: 0 }
    }
}

impl<T> Default for Watched<T> {
    fn default() -> Self {
        Self { all: Versioned::default(), listing: BTreeMap::new() }
    }
}
