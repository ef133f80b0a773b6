//! The driver's side of the feed: which stream speaks for each node, and which events are new.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use foldhash::HashMap;
use headroom_model::{Event, NodeName, Phase, PodUid, Report};
use headroom_proto::{Addressee, Dropped, FromAgent, FromController, Hello, Refusal, Session};
use headroom_sizing::engine::Input;
use tokio::sync::{mpsc, oneshot, watch};
use tonic::Status;
use tracing::{field::display, info, warn};

use super::{Role, not_leading, victims::Victims};
use crate::telemetry::metrics::Metrics;

const URGENT_BACKLOG: usize = 256;
/// In batches, each from one node.
const USAGE_BACKLOG: usize = 64;

/// Its messages are boxed, since a channel always has room for dozens of them.
pub(super) type Outbox = mpsc::Sender<Answer>;
pub(super) type Answer = Box<Result<FromController, Status>>;
type Summaries = (NodeName, VecDeque<Report>);

/// The channels through which streams reach the driver.
#[derive(Clone)]
pub(crate) struct Intake {
    pub(super) urgent: mpsc::Sender<Delivery>,
    pub(super) usage: mpsc::Sender<Summaries>,
    pub(super) role: watch::Receiver<Role>,
}

#[cfg(test)]
impl Intake {
    pub(crate) fn waiting(&self) -> usize {
        URGENT_BACKLOG - self.urgent.capacity()
    }
}

/// Later streams have greater ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StreamId(u64);

impl StreamId {
    pub(super) fn next() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(COUNT.fetch_add(1, Ordering::Relaxed))
    }
}

pub(super) struct Delivery {
    pub(super) node: NodeName,
    pub(super) stream: StreamId,
    pub(super) content: Content,
    pub(super) taken: oneshot::Sender<()>,
}

pub(super) enum Content {
    Opened(Hello, Addressee, Link),
    Message(FromAgent),
    Closed,
}

/// The way back to a stream.
pub(super) struct Link {
    stream: StreamId,
    outbox: Outbox,
    end: Option<oneshot::Sender<Status>>,
    refused_before: bool,
}

impl Link {
    pub(super) const fn new(
        stream: StreamId,
        outbox: Outbox,
        end: oneshot::Sender<Status>,
    ) -> Self {
        Self { stream, outbox, end: Some(end), refused_before: false }
    }

    /// An agent that falls behind is cut off. On connecting again it is told everything afresh.
    fn send(&mut self, message: FromController) {
        if self.end.is_some() && self.outbox.try_send(Ok(message).into()).is_err() {
            self.end(Status::resource_exhausted("the agent reads too slowly; connect again"));
        }
    }

    fn end(&mut self, status: Status) {
        if let Some(end) = self.end.take() {
            // It fails only if the stream has ended by itself.
            let _ = end.send(status);
        }
    }
}

/// Inputs from one node, and the means to tell its stream that they were stepped through.
#[must_use]
pub(crate) struct Received {
    inputs: Vec<Input>,
    taken: Option<oneshot::Sender<()>>,
}

impl Received {
    /// Only after `step` has returned is an event acknowledged.
    pub(crate) fn take(self, step: impl FnMut(Input)) {
        self.inputs.into_iter().for_each(step);
        if let Some(taken) = self.taken {
            let _ = taken.send(());
        }
    }
}

/// How far an agent's process has got. It outlives the process's streams.
struct Progress {
    session: Session,
    sequence: u64,
    dropped: Dropped,
    victims: Victims,
}

pub(crate) struct Agents {
    urgent: mpsc::Receiver<Delivery>,
    usage: mpsc::Receiver<Summaries>,
    links: HashMap<NodeName, Link>,
    progress: HashMap<NodeName, Progress>,
    role: watch::Sender<Role>,
    /// The other replicas, which a leader names to every agent.
    standbys: Vec<SocketAddr>,
    metrics: Arc<Metrics>,
}

impl Agents {
    pub(crate) fn new(metrics: Arc<Metrics>) -> (Self, Intake) {
        let (urgent_sender, urgent) = mpsc::channel(URGENT_BACKLOG);
        let (usage_sender, usage) = mpsc::channel(USAGE_BACKLOG);
        let (role, shown) = watch::channel(Role::Starting);
        let agents = Self {
            role,
            standbys: Vec::new(),
            urgent,
            usage,
            links: HashMap::default(),
            progress: HashMap::default(),
            metrics,
        };
        (agents, Intake { urgent: urgent_sender, usage: usage_sender, role: shown })
    }

    fn leads(&self) -> bool {
        *self.role.borrow() == Role::Leader
    }

    /// Tells every agent that this replica leads, and which others are to hear it too.
    pub(crate) fn lead(&mut self, standbys: Vec<SocketAddr>) {
        self.role.send_replace(Role::Leader);
        self.standbys = standbys;
        for link in self.links.values_mut() {
            link.send(FromController::Leading(self.standbys.clone()));
        }
        self.count_links();
    }

    /// Ends every stream, so that each agent looks for the next leader.
    pub(crate) fn stand_by(&mut self) {
        self.role.send_replace(Role::Standby);
        self.links.values_mut().for_each(|link| link.end(not_leading()));
        self.count_links();
    }

    fn count_links(&self) {
        let count = self.links.len().try_into().unwrap_or(i64::MAX);
        let (leading, standing_by) = if self.leads() { (count, 0) } else { (0, count) };
        self.metrics.agents.set(leading);
        self.metrics.standby_agents.set(standing_by);
    }

    /// Summaries come only while nothing urgent waits. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Received {
        tokio::select! {
            biased;
            Some(Delivery { node, stream, content, taken }) = self.urgent.recv() => {
                self.receive(node, stream, content, taken)
            }
            Some((node, summaries)) = self.usage.recv() => {
                let Metrics { feed_summaries, standby_summaries, .. } = &*self.metrics;
                if self.leads() { feed_summaries } else { standby_summaries }.inc_by(summaries.len() as u64);
                let inputs = summaries.into_iter().map(|summary| Input::Report(node.clone(), summary));
                Received { inputs: inputs.collect(), taken: None }
            }
            else => std::future::pending().await,
        }
    }

    fn receive(
        &mut self,
        node: NodeName,
        stream: StreamId,
        content: Content,
        taken: oneshot::Sender<()>,
    ) -> Received {
        let current = self.links.get(&node).map(|link| link.stream);
        let input = match content {
            // The term may have ended while its token was reviewed.
            Content::Opened(_, addressee, mut link) if !self.role.borrow().admits(addressee) => {
                link.end(not_leading());
                None
            }
            Content::Opened(hello, _, link) if current < Some(stream) => {
                Some(self.open(node, &hello, link))
            }
            Content::Opened(.., mut link) => {
                link.end(replaced());
                None
            }
            // What a replaced stream says is not acknowledged, so the agent says it again.
            _ if current != Some(stream) => return Received { inputs: Vec::new(), taken: None },
            Content::Message(message) => {
                self.read(&node, message).map(|report| Input::Report(node, report))
            }
            Content::Closed => self.links.remove(&node).map(|_| Input::AgentDisconnected(node)),
        };
        self.count_links();
        Received { inputs: input.into_iter().collect(), taken: Some(taken) }
    }

    fn open(&mut self, node: NodeName, hello: &Hello, mut link: Link) -> Input {
        let Hello { version, session, lacks } = hello;
        info!(%node, version, %session, ?lacks, "an agent connected");
        if self.leads() {
            link.send(FromController::Leading(self.standbys.clone()));
        }
        if let Some(mut older) = self.links.insert(node.clone(), link) {
            older.end(replaced());
        }
        if self.progress.get(&node).is_none_or(|progress| progress.session != *session) {
            let mut victims =
                self.progress.remove(&node).map(|progress| progress.victims).unwrap_or_default();
            victims.note_gap();
            let fresh =
                Progress { session: *session, sequence: 0, dropped: Dropped::default(), victims };
            self.progress.insert(node.clone(), fresh);
        }
        Input::AgentConnected {
            node,
            has_psi: !lacks.contains(&headroom_proto::KernelFeature::Pressure),
        }
    }

    /// Only the leader counts and logs what agents say, so that a sum over replicas is right.
    fn read(&mut self, node: &NodeName, message: FromAgent) -> Option<Report> {
        let metrics = self.leads().then_some(&self.metrics);
        let progress = self.progress.get_mut(node)?;
        match message {
            FromAgent::Report(report) => return Some(report),
            FromAgent::Event { sequence, event } if sequence > progress.sequence => {
                progress.sequence = sequence;
                progress.victims.hear(&event);
                if let Some(metrics) = metrics {
                    metrics.feed_events.add(event.evidence.harm().name());
                    log(node, &event);
                }
                return Some(Report::Event(event));
            }
            FromAgent::Event { .. } => _ = metrics?.feed_duplicates.inc(),
            FromAgent::Dropped(total) => {
                let before = std::mem::replace(&mut progress.dropped, total);
                let dropped = &metrics?.feed_dropped;
                dropped.add_many("events", total.events.saturating_sub(before.events));
                dropped.add_many("reports", total.reports.saturating_sub(before.reports));
            }
            FromAgent::Victims(counts) => {
                for (pod, processes) in progress.victims.reconcile(counts) {
                    metrics?.missed_oom_kills.inc_by(processes);
                    warn!(%node, pod_uid = %pod, processes, "there were OOM kills that no agent reported");
                }
            }
            FromAgent::UnknownEvent { .. } | FromAgent::Hello(_) => {}
        }
        None
    }

    pub(crate) fn send(&mut self, node: &NodeName, message: FromController) {
        if let Some(link) = self.links.get_mut(node) {
            link.send(message);
        }
    }

    pub(crate) fn refuse(&mut self, node: &NodeName, pod: PodUid) {
        self.metrics.feed_refusals.add("ForeignPod");
        if let Some(link) = self.links.get_mut(node)
            && !std::mem::replace(&mut link.refused_before, true)
        {
            warn!(%node, %pod, "a node reported on a pod that runs elsewhere");
        }
        let reason = format!("the pod does not run on {node}");
        self.send(node, FromController::Refusal(Refusal { pod, reason }));
    }

    /// For a node that has left the cluster.
    pub(crate) fn forget(&mut self, node: &NodeName) {
        self.progress.remove(node);
        if let Some(link) = self.links.get_mut(node) {
            link.end(Status::aborted("the node was removed from the cluster"));
        }
    }
}

/// Whether or not a policy covers the pod, so the log also shows harm that nothing answers.
fn log(node: &NodeName, Event { pod, container, phase, evidence, .. }: &Event) {
    if *phase == Phase::Began {
        let (harm, container_id) = (evidence.harm().name(), container.as_ref().map(display));
        info!(%node, pod_uid = %pod, container_id, harm, "{evidence}");
    }
}

fn replaced() -> Status {
    Status::aborted("a newer stream from this node has replaced this one")
}
