//! The one task that owns the engine, on every replica and across terms.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use foldhash::HashSet;
use futures::FutureExt;
use headroom_api::Source;
use headroom_sizing::{
    engine::{Engine, Input},
    facts::WorkloadId,
};
use kube::Client;
use tokio::{
    task::yield_now,
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use crate::{
    Options,
    client::clock::Clock,
    election::lease::Term,
    feed::{Agents, Received},
    index::{Change, Digest, Index, Sizing, Update},
    leader::{Leader, News},
    sources,
    telemetry::metrics::Metrics,
    watch::Watches,
    webhook::NewPods,
    write::Events,
};

/// From the signal. The kubelet allows 30 seconds by default, of which the chart's hook takes three.
const HISTORY_DEADLINE: Duration = Duration::from_secs(20);
/// Nobody guards meanwhile. A write that is cut short is worked out again by the next leader.
const LAST_WRITES_DEADLINE: Duration = Duration::from_millis(500);
const HISTORY_POLL: Duration = Duration::from_millis(10);
/// A stopping leader encodes only so many workloads' history ahead of its writes.
const ENCODED_AHEAD: usize = 64;
/// Most changes cost far less than a report. Taken one for one, a list would crawl behind the feed.
const CHANGES_AT_ONCE: usize = 64;
/// As long as one batch of reviews takes. With one message a turn, an event would wait behind every
/// node's heartbeat while a new leader goes through all workloads.
const FEED_TURN: Duration = Duration::from_millis(10);

/// What stays the same from term to term.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) options: Options,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) clock: Clock,
}

pub(crate) struct Driver {
    context: Context,
    engine: Engine,
    index: Index,
    /// What the engine has been told to manage.
    managed: HashSet<WorkloadId>,
    watches: Watches,
    agents: Agents,
    new_pods: NewPods,
    events: Events,
    leader: Option<Leader>,
}

impl Driver {
    pub(crate) fn new(context: Context, index: Index, agents: Agents, new_pods: NewPods) -> Self {
        let Context { client, options, metrics, .. } = &context;
        let watches = Watches::start(client, &options.namespace, metrics);
        let events = Events::start(client.clone(), metrics.clone(), &options.pod_name);
        let (engine, managed) = Default::default();
        Self { context, engine, index, managed, watches, agents, new_pods, events, leader: None }
    }

    /// Takes in the first list of every kind, and then stands by.
    pub(crate) async fn list(&mut self) {
        self.step(Input::StandBy);
        self.step(self.index.cluster());
        // Coverage waits, since a policy without its defaults would look as if it were edited.
        while !self.watches.is_current() {
            let updates = self.next_updates().await;
            self.follow(updates.into_iter().filter(|update| matches!(update, Update::Input(_))));
        }
        self.watches.list_sizings();
        while !self.watches.is_current() {
            for update in self.next_updates().await {
                match update {
                    Update::Stored(id, _) if !self.managed.contains(&id) => self.reconsider(id),
                    Update::Coverage(id) if !self.managed.contains(&id) => {}
                    update => self.follow([update]),
                }
            }
        }
        let rest = self.index.policies.covered().filter(|id| !self.managed.contains(id));
        self.follow(rest.cloned().map(Update::Coverage).collect::<Vec<_>>());
        self.step(Input::Synced);
        self.agents.stand_by();
    }

    async fn next_updates(&mut self) -> Vec<Update> {
        self.watches.next().await.map(|change| self.index.apply(change)).unwrap_or_default()
    }

    pub(crate) fn take_over(&mut self, term: &Term) {
        let mut leader = Leader::new(&self.context, &term.fence);
        self.index.policies.keys().for_each(|key| leader.statuses.review_policy(key.clone()));
        let left = self.index.sizings.workloads().filter(|(id, _)| !self.managed.contains(id));
        left.for_each(|(id, _)| leader.statuses.review_sizing(id.clone()));
        self.leader = Some(leader);
        self.context.metrics.leader.set(1);
        self.count_workloads();
        self.follow([Update::Replicas]);

        self.watches.catch_up();
        self.observe(Change::CatchingUp(true));
        let has_a_source = |id: &&WorkloadId| {
            let resolved = self.index.policies.in_force(id).map(|(_, resolved)| resolved);
            resolved.is_some_and(|it| it.source != Source::Agents || it.guardrails.is_some())
        };
        let sourced: Vec<_> = self.managed.iter().filter(has_a_source).cloned().collect();
        self.follow(sourced.into_iter().map(Update::Coverage));
        self.step(Input::TakeOver { vacant_for: term.vacant_for });
    }

    pub(crate) fn step_down(&mut self) {
        self.leader = None;
        self.agents.stand_by();
        self.context.metrics.clear_leadership();
        self.step(Input::StandBy);
    }

    /// Stores what it can of the history, from the stalest, and guards pods meanwhile.
    pub(crate) async fn save(&mut self) {
        let deadline = Instant::now() + HISTORY_DEADLINE;
        // Storing it after resigning would make two writers, and stopping first would leave a gap.
        info!("storing history, and guarding until that is done");
        self.leader.iter_mut().for_each(|leader| leader.statuses.hurry());
        let mut left = self.engine.unsaved().into_iter();
        while let Some(leader) = &self.leader {
            let (waiting, hopeful) = leader.statuses.unsaved();
            let workloads = left.len() + waiting;
            if workloads == 0 {
                break;
            } else if Instant::now() >= deadline {
                warn!(workloads, "their latest history is not stored, so only a standby has it");
                break;
            }
            for id in left.by_ref().take(ENCODED_AHEAD.saturating_sub(hopeful)) {
                self.step(Input::Checkpoint(id));
            }
            self.run_until(sleep(HISTORY_POLL)).await;
        }
        if timeout(LAST_WRITES_DEADLINE, self.finish_writes()).await.is_err() {
            warn!("not everything could be stored in time");
        }
    }

    /// Lets the pod writes that have begun end, and sends the statuses and Events that wait.
    async fn finish_writes(&mut self) -> Option<()> {
        self.leader.as_mut()?.pods.close();
        while let Some(written) = self.leader.as_mut()?.pods.next().await {
            self.step(written.into_input(&self.index));
        }
        let statuses = self.leader.take()?.statuses;
        tokio::join!(statuses.flush(&mut self.index, &self.engine), self.events.flush());
        Some(())
    }

    pub(crate) async fn run_until<T>(&mut self, end: impl Future<Output = T>) -> T {
        let (mut end, clock) = (pin!(end), self.context.clock);
        loop {
            let Self { leader, index, engine, .. } = self;
            let wake = clock.sleep_until(engine.next_wake());
            let news = async {
                match leader {
                    Some(leader) => leader.next(index, engine).await,
                    None => pending().await,
                }
            };
            // Branches are tried in random order, so none can starve another.
            tokio::select! {
                received = self.agents.next() => self.hear_agents(received),
                change = self.watches.next() => {
                    self.hear_watch(change);
                    for _ in 1..CHANGES_AT_ONCE {
                        let Some(change) = self.watches.next().now_or_never() else { break };
                        self.hear_watch(change);
                    }
                }
                Some(new_pod) = self.new_pods.recv() => {
                    new_pod.answer(&self.index, |draft| self.engine.admit(draft, clock.now()));
                }
                news = news => self.hear(news),
                () = wake => self.step(Input::Wake),
                outcome = &mut end => return outcome,
            }
            // The advertiser and the pulse share this task, and a backlog is always ready.
            yield_now().await;
        }
    }

    fn hear_agents(&mut self, first: Received) {
        let until = Instant::now() + FEED_TURN;
        first.take(|input| self.step(input));
        while Instant::now() < until
            && let Some(received) = self.agents.next().now_or_never()
        {
            received.take(|input| self.step(input));
        }
    }

    fn hear_watch(&mut self, change: Option<Change>) {
        match change {
            Some(change) => self.observe(change),
            None if self.watches.is_current() && self.index.is_catching_up() => {
                info!("caught up with the cluster");
                self.observe(Change::CatchingUp(false));
            }
            None => {}
        }
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Updates(updates) => self.follow(updates),
            News::Source(sources::News::Read(update)) => self.import(update),
            News::Source(sources::News::Guardrails((id, change, results))) => {
                self.step(Input::Guardrails(id, change, results));
            }
        }
    }

    fn observe(&mut self, change: Change) {
        let updates = self.index.apply(change);
        self.follow(updates);
    }

    fn follow(&mut self, updates: impl IntoIterator<Item = Update>) {
        for update in updates {
            match (update, &mut self.leader) {
                (Update::Input(input), _) => self.step(input),
                (Update::Coverage(id), _) => self.reconsider(id),
                (Update::Stored(id, state), _) => self.inherit(&id, state),
                (Update::PolicyStatus(key), Some(leader)) => leader.statuses.review_policy(key),
                (Update::SizingStatus(id), Some(leader)) => leader.statuses.review_sizing(id),
                (Update::Replicas, Some(_)) => {
                    self.agents.lead(self.index.replicas_but(&self.context.options.pod_name));
                }
                (Update::PolicyStatus(_) | Update::SizingStatus(_) | Update::Replicas, None) => {}
            }
        }
    }

    /// Merges a workload's new stored state into the engine's, unless this replica wrote it.
    fn inherit(&mut self, id: &WorkloadId, state: Option<Digest>) {
        if !self.managed.contains(id) {
            return;
        }
        let is_own = |&state: &Digest| self.leader.iter().any(|it| it.statuses.has_sent(id, state));
        let foreign = state.filter(|state| !is_own(state)).and(self.index.sizings.get(id));
        if let Some(sizing) = foreign.and_then(Sizing::object) {
            self.step(Input::Inherited(id.clone(), Box::new(sizing.stored())));
            self.follow(sizing.requests().inputs(id).map(Update::Input));
        }
        self.index.sizings.keep_checkpoints(id, <_>::default());
    }

    /// Manages or releases a workload, as the index now says.
    fn reconsider(&mut self, id: WorkloadId) {
        if let Some(coverage) = self.index.coverage(&id) {
            let sizing = self.managed.insert(id.clone()).then(|| match &self.leader {
                Some(leader) => leader.statuses.latest(&id, &self.index, &self.engine),
                None => self.index.sizings.get(&id)?.object(),
            });
            let (sizing, mut facts) = (sizing.flatten(), coverage.facts);
            if let Some(Leader { sources, .. }) = &mut self.leader {
                sources.follow(&id, coverage.resolved, &facts);
                facts = sources.complete(&id, facts);
            }
            let settings = Arc::clone(&coverage.resolved.settings);
            let stored = sizing.as_ref().map(|sizing| Box::new(sizing.stored()));
            self.step(Input::Manage { id: id.clone(), facts, settings, stored });
            if let Some(sizing) = sizing {
                self.index.sizings.keep_checkpoints(&id, <_>::default());
                self.follow(sizing.requests().inputs(&id).map(Update::Input));
            }
        } else if self.managed.remove(&id) {
            if let Some(leader) = &mut self.leader {
                self.context.metrics.totals.update(&mut leader.shares, &id, None);
                leader.sources.forget(&id);
            }
            let history = self.engine.checkpoints(&id).unwrap_or_default();
            self.index.sizings.keep_checkpoints(&id, history);
            self.step(Input::Release(id.clone()));
        }
        if let Some(leader) = &mut self.leader {
            leader.statuses.note_source(leader.sources.state(&id), id);
            self.count_workloads();
        }
    }

    fn count_workloads(&self) {
        self.context.metrics.workloads.set(self.managed.len().try_into().unwrap_or(i64::MAX));
    }

    fn import(&mut self, sources::Update { id, state, profiles, retargeted }: sources::Update) {
        for (slot, profile) in profiles {
            self.step(Input::Imported(id.clone(), slot, Box::new(profile)));
        }
        match &mut self.leader {
            Some(leader) if !retargeted => leader.statuses.note_source(Some(state), id),
            _ => self.reconsider(id),
        }
    }

    fn step(&mut self, input: Input) {
        if let Input::NodeGone(node) = &input {
            self.agents.forget(node);
        }
        let Context { metrics, clock, .. } = &self.context;
        metrics.steps.add(match input {
            Input::Report(..) | Input::AgentConnected { .. } | Input::AgentDisconnected(_) => {
                "feed"
            }
            Input::Written(..) => "write",
            Input::Wake => "wake",
            _ => "cluster",
        });
        let effects = self.engine.step(input, clock.now());
        if let Some(leader) = &mut self.leader {
            for effect in effects {
                leader.perform(effect, &self.index, &mut self.agents, &self.events, metrics);
            }
        }
    }
}
