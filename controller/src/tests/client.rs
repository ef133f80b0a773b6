//! The agent's end of a stream, with each message in the test's hands.

use std::{net::SocketAddr, time::Duration};

use headroom_model::{
    Bytes, Limit, Limits, MemoryUsage, Millicores, NodeState, Phase, PodUid, Report, Summary, Usage,
};
use headroom_proto::{Addressee, FromAgent, FromController, Hello, Incoming, Session};
use headroom_testkit::{events, wait::soon};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{
    Status,
    transport::{Certificate, Channel, ClientTlsConfig},
};

pub(super) struct Server {
    pub(super) address: SocketAddr,
    pub(super) namespace: String,
    pub(super) bundle: String,
}

#[derive(Debug)]
pub(super) struct Client {
    outgoing: mpsc::UnboundedSender<FromAgent>,
    incoming: Incoming<FromController>,
}

impl Server {
    pub(super) async fn channel(&self) -> Result<Channel, tonic::transport::Error> {
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(&self.bundle))
            .domain_name(crate::names::feed_host(&self.namespace));
        let endpoint = Channel::from_shared(format!("https://{}", self.address)).unwrap();
        endpoint.tls_config(tls)?.connect().await
    }

    pub(super) async fn open(&self, token: &str, session: u64) -> Result<Client, Status> {
        self.open_to(Addressee::Leader, token, session).await
    }

    pub(super) async fn open_to(
        &self,
        addressee: Addressee,
        token: &str,
        session: u64,
    ) -> Result<Client, Status> {
        let channel = self.channel().await.map_err(|error| Status::from_error(error.into()))?;
        let (outgoing, queued) = mpsc::unbounded_channel();
        let hello = Hello { version: "test".into(), session: Session(session), lacks: Vec::new() };
        outgoing.send(FromAgent::Hello(hello)).unwrap();
        let queued = UnboundedReceiverStream::new(queued);
        let incoming = headroom_proto::open(channel, token, addressee, queued).await?;
        Ok(Client { outgoing, incoming })
    }
}

impl Client {
    pub(super) fn send(&self, message: FromAgent) {
        self.outgoing.send(message).unwrap();
    }

    pub(super) async fn next(&mut self) -> Result<FromController, Status> {
        Ok(soon(self.incoming.next()).await?.expect("the stream ended with no reason"))
    }

    /// The next message that answers one of the agent's.
    pub(super) async fn answer(&mut self) -> Result<FromController, Status> {
        loop {
            match self.next().await? {
                FromController::Directive(_) | FromController::Leading(_) => {}
                answer => return Ok(answer),
            }
        }
    }
}

/// The container `c1` has begun to be throttled at a limit of 200m.
pub(super) fn throttled(sequence: u64, pod: &PodUid) -> FromAgent {
    let limits = Limits { cpu: Some(Limit::At(Millicores(200))), memory: None };
    let state = events::container(pod, "c1".into(), limits, limits);
    FromAgent::Event { sequence, event: events::throttling(state, Phase::Began, 100, 60) }
}

/// A minute of the container `c1`.
pub(super) fn summary(pod: PodUid, memory: Option<MemoryUsage>) -> FromAgent {
    let usage = Usage { span: Duration::from_mins(1), cpu: None, memory };
    let summary = Summary { pod, container: "c1".into(), age: Duration::ZERO, usage };
    FromAgent::Report(Report::Summary(summary))
}

/// The node's whole state: the container `c1` runs unharmed at this CPU limit.
pub(super) fn calm(pod: &PodUid, cpu: Millicores) -> FromAgent {
    let limits = Limits { cpu: Some(Limit::At(cpu)), memory: Some(Limit::At(Bytes::mib(128))) };

    FromAgent::Report(Report::State(NodeState {
        pods: vec![(pod.clone(), limits)],
        containers: vec![events::container(pod, "c1".into(), limits, limits)],
        ..NodeState::default()
    }))
}
