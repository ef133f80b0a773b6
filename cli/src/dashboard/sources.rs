//! Keeps the [`State`] up to date. What is costly is read only once a page wants it.

use std::{
    convert::Infallible,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use headroom_api::{SizingPolicy, WorkloadSizing};
use kube::{api::ListParams, runtime::watcher};
use tokio::{
    runtime::Handle,
    sync::{Mutex, Notify, SetOnce, watch},
    task::spawn_blocking,
    time::sleep,
};

use super::state::State;
use crate::{
    cluster::{Cluster, Key},
    problem::Problem,
    view::{
        Loaded,
        live::{AgentOptions, Detail, Session, Watched},
        nodes,
        overview::Digest,
        what_if::Subject,
    },
};

const PING_EVERY: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(3);
/// Counting nodes reads every pod of the cluster.
const NODES_EVERY: Duration = Duration::from_mins(2);
/// So that moving a slider costs the API server nothing.
const SUBJECT_KEPT_FOR: Duration = Duration::from_secs(20);

pub(super) struct Sources {
    pub(super) cluster: Cluster,
    pub(super) state: watch::Sender<State>,
    pub(super) nodes_wanted: Notify,
    pub(super) events_wanted: SetOnce<()>,
    agents: AgentOptions,
    subject: Mutex<Option<LastSubject>>,
}

type LastSubject = (Key, Instant, Arc<Loaded<Subject>>);

impl Sources {
    pub(super) fn new(cluster: Cluster, agents: AgentOptions) -> Self {
        let (state, nodes_wanted, events_wanted, subject) = Default::default();
        Self { cluster, state, nodes_wanted, events_wanted, agents, subject }
    }

    pub(super) async fn follow(&self) -> Infallible {
        // A watch on a connection that has silently died says nothing, so a ping starts all anew.
        let watches = async {
            loop {
                let problem = tokio::select! {
                    never = self.follow_workloads() => match never {},
                    never = self.follow_events() => match never {},
                    problem = self.until_unreachable() => problem,
                };
                self.state.send_modify(|state| state.disconnect(&problem));
            }
        };
        tokio::select! {
            never = watches => never,
            never = self.follow_nodes() => never,
        }
    }

    pub(super) async fn subject(&self, key: &Key) -> Arc<Loaded<Subject>> {
        let mut last = self.subject.lock().await;
        last.take_if(|(other, at, loaded)| {
            other != key || at.elapsed() > SUBJECT_KEPT_FOR || loaded.value.is_none()
        });
        if let Some((.., loaded)) = &*last {
            return Arc::clone(loaded);
        }
        let loaded =
            Loaded::read(&self.cluster, async |cluster| Subject::read(&cluster, key).await).await;
        Arc::clone(&last.insert((key.clone(), Instant::now(), loaded.into())).2)
    }

    async fn follow_workloads(&self) -> Infallible {
        let mut workloads = pin!(self.cluster.follow::<WorkloadSizing>(watcher::Config::default()));
        let mut policies = pin!(self.cluster.follow::<SizingPolicy>(watcher::Config::default()));
        loop {
            tokio::select! {
                Some(event) = workloads.next() => self.state.send_modify(|it| it.workloads.take(event, Digest::of)),
                Some(event) = policies.next() => self.state.send_modify(|it| it.policies.take(event, Some)),
            }
        }
    }

    async fn until_unreachable(&self) -> Problem {
        loop {
            sleep(PING_EVERY).await;
            let answer = self.cluster.request(self.cluster.client.apiserver_version()).await;
            if let Some(problem) = answer.err().filter(|problem| problem.is_unreachable) {
                return problem;
            }
        }
    }

    async fn follow_nodes(&self) -> Infallible {
        loop {
            self.nodes_wanted.notified().await;
            // Packing a large cluster takes seconds, in which pages must still be served.
            let cluster = self.cluster.clone();
            let read = async move {
                Loaded::read(&cluster, async |it| Ok(nodes::read(&it, None).await?)).await
            };
            let mut loaded =
                spawn_blocking(|| Handle::current().block_on(read)).await.unwrap_or_default();
            let may_pass = loaded.trouble.as_ref().is_some_and(|problem| !problem.is_forbidden());
            self.state.send_modify(|state| {
                let nodes = state.nodes.edit();
                loaded.value = loaded.value.take().or(nodes.value.take());
                *nodes = loaded;
            });
            sleep(if may_pass { RETRY_AFTER } else { NODES_EVERY }).await;
        }
    }

    async fn follow_events(&self) -> Infallible {
        self.events_wanted.wait().await;
        let mut session = loop {
            match Session::start(
                self.cluster.clone(),
                &self.agents,
                ListParams::default(),
                Detail::Events,
            )
            .await
            {
                Ok(session) => break session,
                Err(problem) => {
                    self.state.send_modify(|state| state.events.edit().trouble = Some(problem))
                }
            }
            sleep(RETRY_AFTER).await;
        };
        // An agent works each event's time out anew, so an earlier session's would show twice.
        self.state.send_modify(|state| *state.events.edit() = Loaded::default());
        loop {
            let event = session.advance().await;
            let (trouble, gaps) =
                (session.state.trouble().cloned(), session.state.gaps_in_agents());
            let is_listed = session.state.has_listed(Watched::Events);
            self.state.send_modify(|state| {
                if let Some(event) = event {
                    state.add_event(event);
                }
                let Loaded { value, trouble: known, warnings } = &*state.events;
                if (known, warnings) != (&trouble, &gaps) || is_listed && value.is_none() {
                    let events = state.events.edit();
                    events.value = events.value.take().or(is_listed.then(Default::default));
                    (events.trouble, events.warnings) = (trouble, gaps);
                }
            });
        }
    }
}
