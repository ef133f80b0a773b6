//! Runs the watches and the connections to agents, and brings what they say to the [`LiveState`].

use std::{collections::HashMap, pin::pin, time::Duration};

use futures::StreamExt;
use headroom_api::names::CONTROLLER;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    api::{ApiResource, GroupVersionKind, ListParams},
    runtime::watcher,
};
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};

use super::{EventRow, LiveState, Update, Watched, node::AgentWatcher};
use crate::{
    cluster::{Cluster, Object},
    problem::Problem,
};

const BACKLOG: usize = 1024;
/// As often as metrics-server has anything new.
const METRICS_EVERY: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Events,
    Numbers,
}

pub(crate) struct AgentOptions {
    /// Where they run, if the user has said.
    pub(crate) namespace: Option<String>,
    /// The most to follow.
    pub(crate) max_nodes: usize,
}

/// Dropping it closes every connection.
pub(crate) struct Session {
    pub(crate) cluster: Cluster,
    pub(crate) state: LiveState,
    home: Cluster,
    detail: Detail,
    /// The selector for the metrics API, until that is first needed.
    metrics: Option<ListParams>,
    watchers: HashMap<String, AbortHandle>,
    tasks: JoinSet<()>,
    sender: mpsc::Sender<Update>,
    updates: mpsc::Receiver<Update>,
}

impl Session {
    /// Starts to follow the `chosen` pods, and the agents of their nodes.
    pub(crate) async fn start(
        cluster: Cluster,
        agents: &AgentOptions,
        chosen: ListParams,
        detail: Detail,
    ) -> Result<Self, Problem> {
        // A watch would try for ever. A missing right or a bad selector is said at once.
        cluster.request(cluster.api::<Pod>().list_metadata(&chosen.clone().limit(1))).await?;

        let (sender, updates) = mpsc::channel(BACKLOG);
        let narrowed = chosen.label_selector.is_some() || chosen.field_selector.is_some();
        let by_label = ListParams { field_selector: None, ..chosen.clone() };
        let mut session = Self {
            home: cluster.home(agents.namespace.as_deref()).await,
            state: LiveState::new(agents.max_nodes, narrowed),
            metrics: (detail == Detail::Numbers).then_some(by_label),
            watchers: HashMap::new(),
            tasks: JoinSet::new(),
            cluster,
            detail,
            sender,
            updates,
        };
        let ListParams { label_selector, field_selector, .. } = chosen;
        let pods = watcher::Config { label_selector, field_selector, ..<_>::default() };
        session.watch(pods, Watched::Pods, Update::Pod);
        Ok(session)
    }

    /// Applies one update, and returns the event that it brought, if any. Safe to cancel.
    pub(crate) async fn advance(&mut self) -> Option<EventRow> {
        let update = self.updates.recv().await?;
        let had_pods = self.state.has_listed(Watched::Pods);
        let entry = self.state.take(update);
        // Events are matched with pods, so those come first.
        if !had_pods && self.state.has_listed(Watched::Pods) {
            let ours =
                watcher::Config::default().fields(&format!("reportingComponent={CONTROLLER}"));
            self.watch(ours, Watched::Events, Update::Event);
        }
        self.follow_nodes();
        if self.state.lacks_agents() {
            self.fall_back_on_metrics();
        }
        entry
    }

    fn watch<K: Object>(
        &mut self,
        config: watcher::Config,
        watched: Watched,
        update: fn(Box<watcher::Event<K>>) -> Update,
    ) {
        let (events, sender) = (self.cluster.follow(config), self.sender.clone());
        self.tasks.spawn(async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                let trouble = |problem| Update::Trouble(watched, problem);
                sender.send(event.map(Box::new).map_or_else(trouble, update)).await.ok();
            }
        });
    }

    fn follow_nodes(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        for (_, task) in self.watchers.extract_if(|node, _| !self.state.agents.contains_key(node)) {
            task.abort();
        }
        for node in self.state.agents.keys() {
            if !self.watchers.contains_key(node) {
                let (home, updates) = (self.home.clone(), self.sender.clone());
                let agent = AgentWatcher { home, node: node.clone(), detail: self.detail, updates };
                self.watchers.insert(node.clone(), self.tasks.spawn(agent.run()));
            }
        }
    }

    fn fall_back_on_metrics(&mut self) {
        let Some(chosen) = self.metrics.take() else { return };
        let (cluster, sender) = (self.cluster.clone(), self.sender.clone());
        let kind = GroupVersionKind::gvk("metrics.k8s.io", "v1beta1", "PodMetrics");
        let api = cluster.dynamic(&ApiResource::from_gvk_with_plural(&kind, "pods"));
        self.tasks.spawn(async move {
            loop {
                // Many clusters have no such API, and the gaps say already what is missing.
                let usage = cluster.request(api.list(&chosen)).await.map(|list| list.items);
                sender.send(Update::Metrics(usage.unwrap_or_default())).await.ok();
                tokio::time::sleep(METRICS_EVERY).await;
            }
        });
    }
}
