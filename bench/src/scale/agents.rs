//! An agent for each node. The feed's client is the real one, with its TLS, queues, pings and
//! back-off. What it sends is made up, at the real agent's pace.

use std::{
    collections::HashMap,
    fs,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use anyhow::Result;
use headroom_agent::{FeedOptions, Outbox, keep_connected};
use headroom_model::{
    ContainerState, Limit, Limits, NodeState, Phase, PodUid, Report, Size, Summary,
};
use headroom_proto::{Hello, Session};
use headroom_testkit::events;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::{task::JoinSet, time::sleep};

use super::{
    NAMESPACE,
    population::{Container, Pod},
};

/// Each node has its own tick in each period, so that the load is even, as in a real cluster.
const TICK: Duration = Duration::from_millis(10);
const TICKS_PER_SWEEP: usize = 10;
const TICKS_PER_HEARTBEAT: usize = 500;
const TICKS_PER_SUMMARY: usize = 6000;
/// When a Service changes its target, each agent is somewhere in a pause of up to this long.
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);

pub(crate) struct Agents {
    nodes: Vec<Node>,
    /// Holds their credentials.
    folder: TempDir,
    /// The first container's size, where it is no longer its service's.
    resized: Mutex<HashMap<PodUid, Size>>,
    /// How many summaries there have been. No more come while this is locked.
    pub(crate) summaries: tokio::sync::Mutex<u64>,
}

#[derive(Default)]
struct Node {
    token: String,
    outbox: Outbox,
    pods: Mutex<Vec<Pod>>,
}

impl Agents {
    pub(crate) fn start(
        tokens: Vec<String>,
        pods: impl IntoIterator<Item = Pod>,
    ) -> Result<Arc<Self>> {
        let mut nodes: Vec<_> =
            tokens.into_iter().map(|token| Node { token, ..Node::default() }).collect();
        for pod in pods {
            nodes[pod.node].pods.get_mut().push(pod);
        }
        let (resized, summaries) = Default::default();
        let agents = Arc::new(Self { nodes, folder: TempDir::new()?, resized, summaries });
        tokio::spawn(Arc::clone(&agents).sample());
        Ok(agents)
    }

    pub(crate) fn count(&self) -> usize {
        self.nodes.len()
    }

    /// Stands in for the feed's Service. The streams last as long as what this returns.
    pub(crate) fn connect(&self, port: u16, bundle: &str) -> Result<JoinSet<()>> {
        let folder = self.folder.path();
        let ca_file = folder.join("ca.crt");
        fs::write(&ca_file, bundle)?;
        let mut streams = JoinSet::new();
        for (node, number) in self.nodes.iter().zip(1..) {
            let options = FeedOptions {
                controller: format!("127.0.0.1:{port}").parse()?,
                server_name: format!("headroom-feed.{NAMESPACE}.svc"),
                ca_file: ca_file.clone(),
                token_file: folder.join(format!("token-{number}")),
            };
            fs::write(&options.token_file, &node.token)?;
            let version = env!("CARGO_PKG_VERSION").into();
            let hello = Hello { version, session: Session(number), lacks: Vec::new() };
            let outbox = node.outbox.clone();
            streams.spawn(async move {
                sleep(LONGEST_PAUSE.mul_f64(fastrand::f64())).await;
                keep_connected(options, hello, outbox, mpsc::channel().0).await;
            });
        }
        Ok(streams)
    }

    /// Reports the pod's new limits.
    pub(crate) fn resize(&self, pod: &Pod, size: Size) {
        self.resized.lock().insert(pod.uid.clone(), size);
        let (outbox, container) = (&self.nodes[pod.node].outbox, self.container(pod, 0));
        let limits = container.limits.pod;
        outbox.push_report(Report::Pod { pod: pod.uid.clone(), limits }, Instant::now());
        outbox.push_report(Report::Container(container), Instant::now());
    }

    pub(crate) fn kill(&self, pod: &Pod, is_recorded: bool) {
        let mut event = events::kill(self.container(pod, 0));
        if !is_recorded {
            event.samples = <_>::default();
        }
        self.nodes[pod.node].outbox.push_event(event, Instant::now());
    }

    /// Reports that one pod has started on a node, and that another has left it.
    pub(crate) fn replace(&self, old: &Pod, new: Pod) {
        let (Node { outbox, pods, .. }, now) = (&self.nodes[old.node], Instant::now());
        let limits = self.container(&new, 0).limits.pod;
        outbox.push_report(Report::Pod { pod: new.uid.clone(), limits }, now);
        for index in 0..=new.service.containers.len() {
            outbox.push_report(Report::Container(self.container(&new, index)), now);
            let (pod, container) = (old.uid.clone(), old.container_id(index));
            outbox.push_report(Report::ContainerGone { pod, container }, now);
        }
        pods.lock().retain(|pod| pod.uid != old.uid);
        pods.lock().push(new);
    }

    /// Reports that the pod's first container is throttled for half of the time, or no longer is.
    pub(crate) fn throttling(&self, pod: &Pod, phase: Phase) {
        let mut event = events::throttling(self.container(pod, 0), phase, 90, 50);
        if phase == Phase::Began {
            let Size { cpu, memory } = pod.service.containers[0].size;
            event.samples =
                events::surge(cpu.limit.unwrap_or_default(), memory.request.unwrap_or_default());
        }
        self.nodes[pod.node].outbox.push_event(event, Instant::now());
    }

    async fn sample(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(TICK);
        for tick in 0.. {
            ticks.tick().await;
            let (mut count, now) = (self.summaries.lock().await, Instant::now());
            let due = |period| self.nodes.iter().skip(tick % period).step_by(period);
            for node in due(TICKS_PER_SWEEP).filter(|node| node.outbox.wants_state()) {
                node.outbox.push_report(Report::State(self.state(node)), now);
            }
            for node in due(TICKS_PER_HEARTBEAT) {
                node.outbox.push_report(Report::Heartbeat, now);
            }
            let turn = |tick| (tick % TICKS_PER_SUMMARY) * self.nodes.len() / TICKS_PER_SUMMARY;
            let end =
                if (tick + 1) % TICKS_PER_SUMMARY == 0 { self.nodes.len() } else { turn(tick + 1) };
            for node in &self.nodes[turn(tick)..end] {
                for summary in node.pods.lock().iter().flat_map(summaries) {
                    *count += 1;
                    node.outbox.push_report(Report::Summary(summary), now);
                }
            }
        }
    }

    fn state(&self, node: &Node) -> NodeState {
        let mut state = NodeState::default();
        for pod in &*node.pods.lock() {
            state.pods.push((pod.uid.clone(), self.container(pod, 0).limits.pod));
            let with_pause = 0..=pod.service.containers.len();
            state.containers.extend(with_pause.map(|index| self.container(pod, index)));
        }
        state
    }

    fn container(&self, pod: &Pod, index: usize) -> ContainerState {
        let mut sizes: Vec<_> =
            pod.service.containers.iter().map(|container| container.size).collect();
        sizes[0] = self.resized.lock().get(&pod.uid).copied().unwrap_or(sizes[0]);
        let unlimited = Limits { cpu: Some(Limit::Unlimited), memory: Some(Limit::Unlimited) };
        let container = sizes.get(index..=index).map_or(unlimited, total);
        events::container(&pod.uid, pod.container_id(index), container, total(&sizes))
    }
}

fn summaries(pod: &Pod) -> impl Iterator<Item = Summary> {
    let usages = pod.service.containers.iter().map(Container::minute_of_usage);
    usages.enumerate().map(|(index, usage)| Summary {
        pod: pod.uid.clone(),
        container: pod.container_id(index),
        age: Duration::ZERO,
        usage,
    })
}

fn total(sizes: &[Size]) -> Limits {
    Limits {
        cpu: sizes.iter().map(|size| size.cpu.limit).sum::<Option<_>>().map(Limit::At),
        memory: sizes.iter().map(|size| size.memory.limit).sum::<Option<_>>().map(Limit::At),
    }
}
