//! The benchmarks of the agent alone, over plain [`folder`]s or the lab's real [`cgroup`]s.
//!
//! An [`Agent`] is the shipped program. It reports to a stand-in controller, which keeps [`Counts`].

mod cgroup;
pub(crate) mod churn;
mod folder;
pub(crate) mod footprint;
pub(crate) mod hold;
pub(crate) mod silence;
pub(crate) mod sweep;

use std::{collections::HashSet, future::ready, path::Path};

use headroom_model::{ContainerId, Directive, PodDirective, Report};
use headroom_proto::{FromAgent, FromController};
use headroom_testkit::{
    agent,
    cgroup::FakeRoot,
    controller::{FakeController, FeedStream, NAME, TOKEN},
    process::Process,
    proxy::TcpProxy,
    wait::eventually,
};
use tokio::sync::watch;

struct Agent {
    process: Process,
    /// Counts the feed's bytes, TLS and HTTP/2 included.
    proxy: TcpProxy,
    counts: watch::Receiver<Counts>,
    _credentials: FakeRoot,
}

/// What the agent has reported.
#[derive(Default)]
struct Counts {
    has_state: bool,
    summaries: usize,
    events: usize,
    recordings: usize,
    containers: HashSet<ContainerId>,
    departures: usize,
}

impl Agent {
    /// Starts it on these cgroups, and returns once it has sent the node's state.
    async fn start(cgroups: &Path, pods: Vec<PodDirective>) -> Self {
        let (mut controller, files) = (FakeController::start().await, FakeRoot::default());
        files.mount_credentials(&controller.ca, TOKEN);
        let port = controller.address.port();
        let proxy = TcpProxy::to(move || ready(Some(port))).await;
        let process = Process::spawn(&mut agent::run(cgroups, &files, proxy.address, NAME));
        let (stream, (counter, counts)) =
            (controller.accept().await, watch::channel(Counts::default()));
        stream.outgoing.send(Ok(FromController::Directive(Directive::Pods(pods)))).ok();
        tokio::spawn(count(stream, counter));
        eventually("its state", async || counts.borrow().has_state).await;
        Self { process, proxy, counts, _credentials: files }
    }
}

async fn count(mut stream: FeedStream, counts: watch::Sender<Counts>) {
    while let Ok(Some(message)) = stream.incoming.next().await {
        counts.send_modify(|counts| match message {
            FromAgent::Event { sequence, event } => {
                counts.events += 1;
                counts.recordings += usize::from(!event.samples.is_empty());
                stream.outgoing.send(Ok(FromController::Ack(sequence))).ok();
            }
            FromAgent::Report(Report::State(_)) => counts.has_state = true,
            FromAgent::Report(Report::Summary(_)) => counts.summaries += 1,
            FromAgent::Report(Report::Container(new)) => {
                _ = counts.containers.insert(new.container)
            }
            FromAgent::Report(Report::ContainerGone { .. }) => counts.departures += 1,
            _ => {}
        });
    }
}
