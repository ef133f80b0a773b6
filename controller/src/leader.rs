//! The one task that owns the engine, for one term.

use std::{pin::pin, sync::Arc, time::Duration};

use foldhash::HashMap;
use futures::FutureExt;
use headroom_api::{native::version, status::Right};
use headroom_proto::FromController;
use headroom_sizing::{
    engine::{Engine, Input},
    facts::WorkloadId,
    outcome::Effect,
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
    election::lease::Fence,
    feed::{Agents, Intake},
    index::{Change, Index, Update},
    sources::{self, News, Sources},
    telemetry::metrics::{Metrics, Share},
    watch::Watches,
    webhook::NewPods,
    write::{Edits, Events, PodWriter, Statuses, Writer, log},
};

/// Well inside the 30 seconds that the kubelet allows by default.
const HISTORY_DEADLINE: Duration = Duration::from_secs(15);
const HISTORY_POLL: Duration = Duration::from_millis(20);
/// Nobody guards meanwhile. A write that is cut short is worked out again by the next leader.
const LAST_WRITES_DEADLINE: Duration = Duration::from_millis(500);

/// Most changes cost far less than a report. Taken one for one, a list would crawl behind the feed.
const CHANGES_AT_ONCE: usize = 64;

/// What stays the same from term to term.
pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) options: Options,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) clock: Clock,
}

pub(crate) struct Leader<'a> {
    engine: Engine,
    index: &'a mut Index,
    /// What the engine has been told to manage.
    managed: HashMap<WorkloadId, Share>,
    agents: Agents,
    pods: PodWriter,
    edits: Edits,
    events: Events,
    statuses: Statuses,
    sources: Sources,
    metrics: &'a Metrics,
    clock: Clock,
}

impl<'a> Leader<'a> {
    pub(crate) fn take_over(
        context: &'a Context,
        index: &'a mut Index,
        fence: &Fence,
    ) -> (Self, Intake) {
        let Context { client, options, metrics, clock } = context;
        let writer =
            Writer { client: client.clone(), fence: fence.clone(), metrics: metrics.clone() };
        let (agents, intake) = Agents::new(metrics.clone());
        index.apply(Change::CatchingUp(true));
        let replay = index.replay();
        let mut leader = Self {
            engine: Engine::default(),
            index,
            managed: HashMap::default(),
            agents,
            pods: PodWriter::new(writer.clone(), &options.namespace),
            edits: Edits::new(writer.clone()),
            events: Events::start(writer.clone(), &options.pod_name),
            statuses: Statuses::new(writer, *clock),
            sources: Sources::new(client.clone(), *clock, options.prometheus_token_file.clone()),
            metrics,
            clock: *clock,
        };
        leader.follow(replay);
        (leader, intake)
    }

    /// Leads until `stop`, and then saves what it can.
    pub(crate) async fn run(
        mut self,
        watches: &mut Watches,
        new_pods: &mut NewPods,
        stop: impl Future<Output = ()>,
    ) {
        self.lead_until(watches, new_pods, stop).await;

        // Storing it after resigning would make two writers, and stopping first would leave a gap.
        info!("storing history, and guarding until that is done");
        self.step(Input::Shutdown);
        self.statuses.hurry();
        let deadline = Instant::now() + HISTORY_DEADLINE;
        while self.statuses.holds_history() && Instant::now() < deadline {
            self.lead_until(watches, new_pods, sleep(HISTORY_POLL)).await;
        }
        if timeout(LAST_WRITES_DEADLINE, self.finish_writes()).await.is_err() {
            warn!("not everything could be saved in time; the next leader has older history");
        }
    }

    async fn lead_until(
        &mut self,
        watches: &mut Watches,
        new_pods: &mut NewPods,
        end: impl Future<Output = ()>,
    ) {
        let mut end = pin!(end);
        loop {
            // Until then, a status could replace a newer one of the last leader's.
            let caught_up = !self.index.is_catching_up();
            // Branches are tried in random order, so none can starve another.
            tokio::select! {
                received = self.agents.next() => received.take(|input| self.step(input)),
                change = watches.next() => {
                    self.hear_watch(change, watches);
                    for _ in 1..CHANGES_AT_ONCE {
                        let Some(change) = watches.next().now_or_never() else { break };
                        self.hear_watch(change, watches);
                    }
                }
                Some(new_pod) = new_pods.recv() => {
                    new_pod.answer(self.index, |draft| self.engine.admit(draft, self.clock.now()));
                }
                Some(written) = self.pods.next() => self.step(written.into_input(self.index)),
                Some(news) = self.sources.next() => self.hear(news),
                update = self.statuses.advance(self.index), if caught_up => self.follow(update),
                Some(()) = self.edits.advance() => {}
                () = self.clock.sleep_until(self.engine.next_wake()) => self.step(Input::Wake),
                () = &mut end => return,
            }
            // The advertiser and the pulse share this task, and a backlog is always ready.
            yield_now().await;
        }
    }

    fn hear_watch(&mut self, change: Option<Change>, watches: &Watches) {
        match change {
            Some(change) => self.observe(change),
            None if watches.is_listed() => {
                info!("caught up with the cluster");
                self.observe(Change::CatchingUp(false));
            }
            None => {}
        }
    }

    async fn finish_writes(mut self) {
        self.pods.close();
        while let Some(written) = self.pods.next().await {
            self.step(written.into_input(self.index));
        }
        if !self.index.is_catching_up() {
            tokio::join!(self.statuses.flush(self.index), self.events.flush());
        }
    }

    fn observe(&mut self, change: Change) {
        if let Change::Sizing(_, Some(sizing)) = &change
            && self.index.is_catching_up()
            && let Some(id) = sizing.object.workload()
            && self
                .index
                .sizings
                .get(&id)
                .is_none_or(|known| version(&known.object) < version(&sizing.object))
        {
            self.step(Input::Inherited(id, Box::new(sizing.object.stored())));
            self.follow(sizing.object.requests(None).into_iter().map(Update::Input));
        }
        let updates = self.index.apply(change);
        self.follow(updates);
    }

    fn follow(&mut self, updates: impl IntoIterator<Item = Update>) {
        for update in updates {
            match update {
                Update::Input(input) => self.step(input),
                Update::Coverage(id) => self.reconsider(id),
                Update::PolicyStatus(key) => self.statuses.review_policy(key),
                Update::SizingStatus(id) => self.statuses.review_sizing(id),
            }
        }
    }

    /// Manages or releases a workload, as the index now says.
    fn reconsider(&mut self, id: WorkloadId) {
        if let Some(coverage) = self.index.coverage(&id) {
            let is_new = !self.managed.contains_key(&id);
            let sizing = is_new.then(|| self.statuses.latest(&id, self.index)).flatten();
            self.sources.follow(&id, coverage.resolved, &coverage.facts);
            let manage = Input::Manage {
                id: id.clone(),
                facts: self.sources.complete(&id, coverage.facts),
                settings: Arc::clone(&coverage.resolved.settings),
                stored: sizing.as_ref().map(|sizing| Box::new(sizing.stored())),
            };
            self.managed.entry(id.clone()).or_default();
            self.step(manage);
            for request in sizing.iter().flat_map(|sizing| sizing.requests(None)) {
                self.step(request);
            }
        } else if let Some(mut share) = self.managed.remove(&id) {
            self.metrics.totals.update(&mut share, None);
            self.sources.forget(&id);
            self.step(Input::Release(id.clone()));
        }
        self.metrics.workloads.set(self.managed.len().try_into().unwrap_or(i64::MAX));
        self.statuses.note_source(self.sources.state(&id), id);
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Read(update) => self.import(update),
            News::Guardrails((id, change, results)) => {
                self.step(Input::Guardrails(id, change, results))
            }
        }
    }

    fn import(&mut self, sources::Update { id, state, profiles, retargeted }: sources::Update) {
        for (slot, profile) in profiles {
            self.step(Input::Imported(id.clone(), slot, Box::new(profile)));
        }
        if retargeted {
            self.reconsider(id);
        } else {
            self.statuses.note_source(Some(state), id);
        }
    }

    fn step(&mut self, input: Input) {
        if let Input::NodeGone(node) = &input {
            self.agents.forget(node);
        }
        self.metrics.steps.add(match input {
            Input::Report(..) | Input::AgentConnected { .. } | Input::AgentDisconnected(_) => {
                "feed"
            }
            Input::Written(..) => "write",
            Input::Wake => "wake",
            _ => "cluster",
        });
        for effect in self.engine.step(input, self.clock.now()) {
            self.perform(effect);
        }
    }

    /// Queues an effect without waiting. Its result comes back as an input.
    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Write(write) => self.pods.start(*write),
            Effect::Evict(pod) if self.index.policies.withholds(Right::Eviction) => {
                self.pods.refuse_eviction(pod);
            }
            Effect::Evict(pod) => self.pods.evict(pod, self.index),
            Effect::Edit(id, edits) => self.edits.replace(id, edits, self.index),
            Effect::Notify(notice) => {
                self.metrics.count_notice(&notice);
                log(&notice);
                if !self.index.policies.suppresses(&notice.workload, notice.reason()) {
                    self.events.announce(&notice);
                }
            }
            Effect::Publish(status) => {
                if let Some(share) = self.managed.get_mut(&status.id) {
                    self.metrics.totals.update(share, Some(&status));
                }
                self.sources.observe(&status);
                self.statuses.publish(*status, self.index);
            }
            Effect::Direct(node, directive) => {
                self.agents.send(&node, FromController::Directive(directive));
            }
            Effect::Refuse(node, pod) => self.agents.refuse(&node, pod),
            Effect::Unplaced(node, pod) => {
                self.metrics.unplaced_oom_kills.inc();
                warn!(%node, pod_uid = %pod, "an OOM kill matches no container that Headroom sizes");
            }
        }
    }
}
