//! Runs the watches and the connections to agents, and brings what they say to the board.

use std::{collections::HashMap, fmt::Debug, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use headroom_api::names::CONTROLLER;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Resource,
    api::{ApiResource, GroupVersionKind, ListParams},
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};

use super::{
    Selection,
    board::{Board, Update, Watched},
    entry::Entry,
    node::Follower,
};
use crate::cluster::Cluster;

const BACKLOG: usize = 1024;
const RELIST_AFTER: Duration = Duration::from_secs(3);
/// As often as metrics-server has anything new.
const METRICS_EVERY: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Events,
    Numbers,
}

/// Dropping it closes every connection.
pub(super) struct Session {
    pub(super) cluster: Cluster,
    pub(super) board: Board,
    home: Cluster,
    detail: Detail,
    /// The selector for the metrics API, until that is first needed.
    metrics: Option<ListParams>,
    followers: HashMap<String, AbortHandle>,
    tasks: JoinSet<()>,
    sender: mpsc::Sender<Update>,
    updates: mpsc::Receiver<Update>,
}

impl Session {
    pub(super) async fn start(selection: &Selection, detail: Detail) -> Result<Self> {
        let cluster = selection.cluster.connect(&selection.namespaces.scope()).await?;
        let label_selector = selection.selector.clone();
        let field_selector = selection.node.as_ref().map(|node| format!("spec.nodeName={node}"));
        let by_label = ListParams { label_selector, ..ListParams::default() };
        let chosen = ListParams { field_selector, ..by_label.clone() };
        // A watch would try for ever. A missing right or a bad selector is said at once.
        cluster.ask(cluster.api::<Pod>().list_metadata(&chosen.clone().limit(1))).await?;

        let (sender, updates) = mpsc::channel(BACKLOG);
        let narrowed = selection.selector.is_some() || selection.node.is_some();
        let mut session = Self {
            home: selection.installation.home(&cluster).await,
            board: Board::new(selection.max_nodes, narrowed),
            metrics: (detail == Detail::Numbers).then_some(by_label),
            followers: HashMap::new(),
            tasks: JoinSet::new(),
            cluster,
            detail,
            sender,
            updates,
        };
        let ListParams { label_selector, field_selector, .. } = chosen;
        let pods = watcher::Config { label_selector, field_selector, ..<_>::default() };
        session.watch(session.cluster.api(), pods, Watched::Pods, |it| Update::Pod(Box::new(it)));
        Ok(session)
    }

    /// Takes in one update, and gives the event that it brought, if any. Safe to cancel.
    pub(super) async fn advance(&mut self) -> Option<Entry> {
        let update = self.updates.recv().await?;
        let had_pods = self.board.has_listed(Watched::Pods);
        let entry = self.board.take(update);
        // Events are matched with pods, so those come first.
        if !had_pods && self.board.has_listed(Watched::Pods) {
            let ours =
                watcher::Config::default().fields(&format!("reportingComponent={CONTROLLER}"));
            self.watch(self.cluster.api(), ours, Watched::Events, |it| {
                Update::Notice(Box::new(it))
            });
        }
        self.follow_nodes();
        if self.board.lacks_agents() {
            self.fall_back_on_metrics();
        }
        entry
    }

    fn watch<K>(
        &mut self,
        api: Api<K>,
        config: watcher::Config,
        watched: Watched,
        update: fn(watcher::Event<K>) -> Update,
    ) where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let (cluster, sender) = (self.cluster.clone(), self.sender.clone());
        let afresh = move || watcher(api.clone(), config.clone()).default_backoff().boxed();
        self.tasks.spawn(async move {
            let mut events = afresh();
            while let Some(event) = events.next().await {
                let error = match event {
                    Ok(event) => {
                        sender.send(update(event)).await.ok();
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
                if error.code != Some(403) {
                    tokio::time::sleep(RELIST_AFTER).await;
                    events = afresh();
                }
            }
        });
    }

    fn follow_nodes(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        for (_, task) in self.followers.extract_if(|node, _| !self.board.links.contains_key(node)) {
            task.abort();
        }
        for node in self.board.links.keys() {
            if !self.followers.contains_key(node) {
                let (home, updates) = (self.home.clone(), self.sender.clone());
                let follower = Follower { home, node: node.clone(), detail: self.detail, updates };
                self.followers.insert(node.clone(), self.tasks.spawn(follower.run()));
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
                // Many clusters have no such API, and the board says already what is missing.
                let usage = cluster.ask(api.list(&chosen)).await.map(|list| list.items);
                sender.send(Update::Metrics(usage.unwrap_or_default())).await.ok();
                tokio::time::sleep(METRICS_EVERY).await;
            }
        });
    }
}
