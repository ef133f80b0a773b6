//! What is known of the chosen pods. It does no I/O.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use itertools::Itertools;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Event;
use kube::{
    Resource, ResourceExt,
    api::DynamicObject,
    runtime::{
        reflector::{self, ObjectRef},
        watcher,
    },
};

use super::{
    EventRow, PodSummary,
    pod::{Metrics, usage},
};
use crate::{cluster::agent::pages, problem::Problem};

/// An agent works an event's time out anew whenever it is asked, so a repeat differs a little.
const SAME_EVENT: SignedDuration = SignedDuration::from_millis(15);

pub(crate) enum Update {
    Pod(Box<watcher::Event<PodSummary>>),
    /// One of the controller's Events.
    Event(Box<watcher::Event<Event>>),
    Trouble(Watched, Problem),
    Connection(String, Result<(), Problem>),
    Numbers(String, Vec<pages::Container>),
    Harm(pages::Event),
    Metrics(Vec<DynamicObject>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Watched {
    Pods,
    Events,
}

#[derive(Default)]
pub(crate) struct Agent {
    /// `None` until the first attempt has ended.
    pub(crate) state: Option<Result<(), Problem>>,
    /// By container ID.
    pub(crate) numbers: HashMap<String, pages::Container>,
}

#[derive(Default)]
pub(crate) struct LiveState {
    pods: reflector::store::Writer<PodSummary>,
    /// The nodes to follow.
    pub(crate) agents: BTreeMap<String, Agent>,
    pub(crate) metrics: Metrics,
    max_nodes: usize,
    nodes_left_out: usize,
    /// Whether only some of a namespace's pods are chosen.
    narrowed: bool,
    /// When an agent's event last came, by pod UID, kind and container ID.
    last_seen: HashMap<(String, String, Option<String>), jiff::Timestamp>,
    listed: BTreeSet<Watched>,
    troubles: BTreeMap<Watched, Problem>,
    /// The UIDs of the controller's Events that have been returned.
    returned: HashSet<String>,
}

impl LiveState {
    pub(crate) fn new(max_nodes: usize, narrowed: bool) -> Self {
        Self { max_nodes, narrowed, ..Self::default() }
    }

    /// Applies an update, and returns the event that it brought, unless that has come before.
    pub(crate) fn take(&mut self, update: Update) -> Option<EventRow> {
        match update {
            Update::Pod(event) => self.take_pod(&event),
            Update::Event(event) => return self.take_event(*event),
            Update::Harm(event) => return self.take_harm(event),
            Update::Trouble(watched, cause) => drop(self.troubles.insert(watched, cause)),
            Update::Connection(node, state) => {
                *self.agents.get_mut(&node)? = Agent { state: Some(state), ..Agent::default() };
            }
            Update::Numbers(node, all) => {
                let by_id =
                    all.into_iter().filter_map(|numbers| Some((numbers.id.clone()?, numbers)));
                self.agents.get_mut(&node)?.numbers = by_id.collect();
            }
            Update::Metrics(pods) => self.metrics = pods.iter().flat_map(usage).collect(),
        }
        None
    }

    pub(super) fn pods(&self) -> Vec<Arc<PodSummary>> {
        self.pods.as_reader().state()
    }

    fn pod(&self, uid: &str) -> Option<Arc<PodSummary>> {
        self.pods.as_reader().find(|pod| pod.meta().uid.as_deref() == Some(uid))
    }

    fn take_pod(&mut self, event: &watcher::Event<PodSummary>) {
        let moved = match event {
            watcher::Event::Init => return self.pods.apply_watcher_event(event),
            watcher::Event::InitApply(_) => false,
            watcher::Event::InitDone => {
                self.listed.insert(Watched::Pods);
                true
            }
            watcher::Event::Apply(pod) => {
                let old = self.pods.as_reader().get(&ObjectRef::from_obj(pod));
                old.is_none_or(|old| old.node != pod.node)
            }
            watcher::Event::Delete(_) => true,
        };
        self.pods.apply_watcher_event(event);
        self.troubles.remove(&Watched::Pods);
        if moved {
            let uids: HashSet<_> = self.pods().iter().filter_map(|pod| pod.uid()).collect();
            self.last_seen.retain(|(uid, ..), _| uids.contains(uid));
            self.choose_nodes();
        }
    }

    fn take_harm(&mut self, event: pages::Event) -> Option<EventRow> {
        let pod = self.pod(event.pod_uid.as_ref()?)?;
        let key = (pod.uid()?, event.kind.clone(), event.container_id.clone());
        let last = self.last_seen.get(&key);
        if last.is_some_and(|&last| event.time.duration_since(last) < SAME_EVENT) {
            return None;
        }
        self.last_seen.insert(key, event.time);
        Some(pod.event_row(event))
    }

    /// Chooses the nodes to follow. One that is followed stays so, and those with most pods come next.
    fn choose_nodes(&mut self) {
        let mut counts = self.pods().iter().filter_map(|pod| pod.node.clone()).counts();
        self.agents.retain(|node, _| counts.remove(node).is_some());
        let free = self.max_nodes.saturating_sub(self.agents.len());
        self.nodes_left_out = counts.len().saturating_sub(free);
        let waiting = counts.into_iter().map(|(node, pods)| (Reverse(pods), node)).sorted();
        self.agents.extend(waiting.take(free).map(|(_, node)| (node, Agent::default())));
    }

    fn take_event(&mut self, event: watcher::Event<Event>) -> Option<EventRow> {
        if !matches!(event, watcher::Event::Init) {
            self.troubles.remove(&Watched::Events);
        }
        match event {
            watcher::Event::Init => {}
            watcher::Event::InitDone => drop(self.listed.insert(Watched::Events)),
            watcher::Event::Delete(event) => drop(self.returned.remove(&event.uid()?)),
            watcher::Event::InitApply(event) | watcher::Event::Apply(event) => {
                let chosen =
                    !self.narrowed || self.pod(event.involved_object.uid.as_ref()?).is_some();
                return (chosen && self.returned.insert(event.uid()?)).then(|| event.into());
            }
        }
        None
    }

    pub(crate) fn has_listed(&self, watched: Watched) -> bool {
        self.listed.contains(&watched)
    }

    /// Whether every source has told its past, or why it cannot.
    pub(crate) fn has_caught_up(&self) -> bool {
        let events = self.has_listed(Watched::Events) || !self.troubles.is_empty();
        events && self.agents.values().all(|agent| agent.state.is_some())
    }

    fn failures(&self) -> impl Iterator<Item = (&String, &Problem)> {
        let agents = self.agents.iter();
        agents.filter_map(|(node, agent)| Some((node, agent.state.as_ref()?.as_ref().err()?)))
    }

    pub(crate) fn lacks_agents(&self) -> bool {
        self.nodes_left_out > 0 || self.failures().next().is_some()
    }

    /// Whether something is missing for another reason than the user's rights or flags.
    pub(crate) fn has_failed(&self) -> bool {
        !self.troubles.is_empty() || self.failures().any(|(_, error)| !error.is_forbidden())
    }

    /// What keeps a watch from going on.
    pub(crate) fn trouble(&self) -> Option<&Problem> {
        self.troubles.values().next()
    }

    /// What cannot be shown, and why.
    pub(crate) fn gaps(&self) -> Vec<String> {
        let watches =
            self.troubles.iter().map(|(kind, cause)| format!("cannot watch {kind:?}: {cause}"));
        watches.chain(self.gaps_in_agents()).collect()
    }

    pub(crate) fn gaps_in_agents(&self) -> Vec<String> {
        let mut nodes = BTreeMap::<&Problem, Vec<&str>>::new();
        for (node, error) in self.failures() {
            nodes.entry(error).or_default().push(node);
        }
        let agents = nodes.into_iter().map(|(error, nodes)| match error.code {
            Some(403) => format!("no live data: {error}"),
            _ => format!("no live data from {}: {error}", nodes.join(", ")),
        });
        let left_out = (self.nodes_left_out > 0).then(|| {
            let (all, most) = (self.nodes_left_out + self.agents.len(), self.max_nodes);
            format!("following {most} of {all} nodes; choose fewer pods, or raise --max-nodes")
        });
        agents.chain(left_out).collect()
    }
}
