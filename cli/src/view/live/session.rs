//! Runs the watches and the connections to agents, and brings what they say to the [`LiveState`].

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use headroom_api::names::CONTROLLER;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    api::{ApiResource, GroupVersionKind, ListParams},
    runtime::{WatchStreamExt, watcher},
};
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};

use super::{EventRow, LiveState, Update, Watched, node::AgentWatcher};
use crate::cluster::{Cluster, Object};

const BACKLOG: usize = 1024;
const RELIST_AFTER: Duration = Duration::from_secs(3);
/// As often as metrics-server has anything new.
const METRICS_EVERY: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Events,
    Numbers,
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
    /// Starts to follow the `chosen` pods, and the agents of at most `max_nodes` of their nodes.
    pub(crate) async fn start(
        cluster: Cluster,
        headroom_namespace: Option<&str>,
        chosen: ListParams,
        max_nodes: usize,
        detail: Detail,
    ) -> Result<Self> {
        // A watch would try for ever. A missing right or a bad selector is said at once.
        cluster.request(cluster.api::<Pod>().list_metadata(&chosen.clone().limit(1))).await?;

        let (sender, updates) = mpsc::channel(BACKLOG);
        let narrowed = chosen.label_selector.is_some() || chosen.field_selector.is_some();
        let by_label = ListParams { field_selector: None, ..chosen.clone() };
        let mut session = Self {
            home: cluster.home(headroom_namespace).await,
            state: LiveState::new(max_nodes, narrowed),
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
        let (api, cluster, sender) =
            (self.cluster.api(), self.cluster.clone(), self.sender.clone());
        let afresh = move || watcher(api.clone(), config.clone()).default_backoff().boxed();
        self.tasks.spawn(async move {
            let mut events = afresh();
            while let Some(event) = events.next().await {
                let error = match event {
                    Ok(event) => {
                        sender.send(update(Box::new(event))).await.ok();
                        continue;
                    }
                    Err(
                        watcher::Error::InitialListFailed(cause)
                        | watcher::Error::WatchStartFailed(cause),
                    ) => cluster.explain(&cause),
                    // The watcher picks up where it was, or else fails as above.
                    Err(_) => continue,
                };
                sender.send(Update::Trouble(watched, error.to_string())).await.ok();
                // A watch that resumes says nothing, so only a new list shows that all is well.
                if !error.is_forbidden() {
                    tokio::time::sleep(RELIST_AFTER).await;
                    events = afresh();
                }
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
