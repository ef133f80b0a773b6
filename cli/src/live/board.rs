//! What is known of the chosen pods. It does no I/O.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{ResourceExt, api::DynamicObject, runtime::watcher};

use super::{
    entry::Entry,
    pod::{KnownPod, Metrics, usage},
};
use crate::agent::{LinkError, pages};

pub(super) enum Update {
    Pod(Box<watcher::Event<Pod>>),
    /// One of the controller's Events.
    Notice(Box<watcher::Event<Event>>),
    Trouble(Watched, String),
    Link(String, Result<(), LinkError>),
    Numbers(String, Vec<pages::Container>),
    Harm(pages::Event),
    Metrics(Vec<DynamicObject>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Watched {
    Pods,
    Events,
}

#[derive(Default)]
pub(super) struct Agent {
    /// `None` until the first attempt has ended.
    pub(super) state: Option<Result<(), LinkError>>,
    /// By container ID.
    pub(super) numbers: HashMap<String, pages::Container>,
}

#[derive(Default)]
pub(super) struct Board {
    /// By UID.
    pub(super) pods: HashMap<String, KnownPod>,
    /// The nodes to follow.
    pub(super) links: BTreeMap<String, Agent>,
    pub(super) metrics: Metrics,
    max_nodes: usize,
    nodes_left_out: usize,
    /// Whether only some of a namespace's pods are chosen.
    narrowed: bool,
    /// The pods that a list under way has brought so far.
    relisted: HashSet<String>,
    listed: BTreeSet<Watched>,
    troubles: BTreeMap<Watched, String>,
    notices: HashSet<String>,
}

impl Board {
    pub(super) fn new(max_nodes: usize, narrowed: bool) -> Self {
        Self { max_nodes, narrowed, ..Self::default() }
    }

    /// Gives the event that the update brought, unless it has been given before.
    pub(super) fn take(&mut self, update: Update) -> Option<Entry> {
        match update {
            Update::Pod(event) => self.take_pod(*event),
            Update::Notice(event) => return self.take_notice(*event),
            Update::Harm(event) => return self.pods.get_mut(event.pod_uid.as_ref()?)?.hear(event),
            Update::Trouble(watched, cause) => drop(self.troubles.insert(watched, cause)),
            Update::Link(node, state) => {
                *self.links.get_mut(&node)? = Agent { state: Some(state), ..Agent::default() };
            }
            Update::Numbers(node, all) => {
                let by_id = all.into_iter().filter_map(|it| Some((it.id.clone()?, it)));
                self.links.get_mut(&node)?.numbers = by_id.collect();
            }
            Update::Metrics(pods) => self.metrics = pods.iter().flat_map(usage).collect(),
        }
        None
    }

    fn take_pod(&mut self, event: watcher::Event<Pod>) {
        let moved = match event {
            watcher::Event::Init => return self.relisted.clear(),
            watcher::Event::InitApply(pod) => {
                self.relisted.extend(pod.uid());
                self.set_pod(&pod);
                false
            }
            watcher::Event::InitDone => {
                self.pods.retain(|uid, _| self.relisted.contains(uid));
                self.listed.insert(Watched::Pods);
                true
            }
            watcher::Event::Apply(pod) => self.set_pod(&pod),
            watcher::Event::Delete(pod) => {
                self.pods.remove(&pod.uid().unwrap_or_default()).is_some()
            }
        };
        self.troubles.remove(&Watched::Pods);
        if moved {
            self.choose_nodes();
        }
    }

    /// Says whether it came to a node or left one.
    fn set_pod(&mut self, pod: &Pod) -> bool {
        let (uid, mut new) = (pod.uid().unwrap_or_default(), KnownPod::from(pod));
        let (node, heard) =
            self.pods.remove(&uid).map(|old| (old.node, old.heard)).unwrap_or_default();
        let moved = node != new.node;
        new.heard = heard;
        self.pods.insert(uid, new);
        moved
    }

    /// A node that is followed stays so. Free places go to those with the most pods.
    fn choose_nodes(&mut self) {
        let mut counts = BTreeMap::<&String, usize>::new();
        for node in self.pods.values().filter_map(|pod| pod.node.as_ref()) {
            *counts.entry(node).or_default() += 1;
        }
        self.links.retain(|node, _| counts.contains_key(node));
        let mut waiting: Vec<_> =
            counts.into_iter().filter(|it| !self.links.contains_key(it.0)).collect();
        waiting.sort_by_key(|&(_, pods)| Reverse(pods));
        let free = self.max_nodes.saturating_sub(self.links.len());
        self.nodes_left_out = waiting.len().saturating_sub(free);
        self.links
            .extend(waiting.into_iter().take(free).map(|it| (it.0.clone(), Agent::default())));
    }

    fn take_notice(&mut self, event: watcher::Event<Event>) -> Option<Entry> {
        if !matches!(event, watcher::Event::Init) {
            self.troubles.remove(&Watched::Events);
        }
        match event {
            watcher::Event::Init => {}
            watcher::Event::InitDone => drop(self.listed.insert(Watched::Events)),
            watcher::Event::Delete(event) => drop(self.notices.remove(&event.uid()?)),
            watcher::Event::InitApply(event) | watcher::Event::Apply(event) => {
                let chosen =
                    !self.narrowed || self.pods.contains_key(event.involved_object.uid.as_ref()?);
                return (chosen && self.notices.insert(event.uid()?)).then(|| event.into());
            }
        }
        None
    }

    pub(super) fn has_listed(&self, watched: Watched) -> bool {
        self.listed.contains(&watched)
    }

    /// Whether every source has told its past, or why it cannot.
    pub(super) fn has_caught_up(&self) -> bool {
        let events = self.has_listed(Watched::Events) || !self.troubles.is_empty();
        events && self.links.values().all(|link| link.state.is_some())
    }

    fn failures(&self) -> impl Iterator<Item = (&String, &LinkError)> {
        self.links
            .iter()
            .filter_map(|(node, link)| Some((node, link.state.as_ref()?.as_ref().err()?)))
    }

    pub(super) fn lacks_agents(&self) -> bool {
        self.nodes_left_out > 0 || self.failures().next().is_some()
    }

    /// Whether something is missing for another reason than the user's rights or flags.
    pub(super) fn has_failed(&self) -> bool {
        !self.troubles.is_empty() || self.failures().any(|it| matches!(it.1, LinkError::Failed(_)))
    }

    /// What cannot be shown, and why.
    pub(super) fn gaps(&self) -> Vec<String> {
        let mut nodes = BTreeMap::<&LinkError, Vec<&str>>::new();
        for (node, error) in self.failures() {
            nodes.entry(error).or_default().push(node);
        }
        let links = nodes.into_iter().map(|(error, nodes)| match error {
            LinkError::Forbidden(_) => format!("no live data: {error}"),
            LinkError::Failed(_) => format!("no live data from {}: {error}", nodes.join(", ")),
        });
        let left_out = (self.nodes_left_out > 0).then(|| {
            let (all, most) = (self.nodes_left_out + self.links.len(), self.max_nodes);
            format!(
                "following {most} of {all} nodes; narrow with -l or --node, or raise --max-nodes"
            )
        });
        let watches =
            self.troubles.iter().map(|(it, cause)| format!("cannot watch {it:?}: {cause}"));
        watches.chain(links).chain(left_out).collect()
    }
}
