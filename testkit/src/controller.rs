//! A stand-in for the controller's end of the feed: a TLS server on loopback that a test drives.

use std::net::SocketAddr;

use headroom_model::{Event, NodeState, Report};
use headroom_proto::{Feed, FromAgent, FromController, Incoming};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::{TcpListenerStream, UnboundedReceiverStream};
use tonic::{
    Status,
    transport::{Identity, Server, ServerTlsConfig},
};

use crate::{
    http,
    wait::{Outcome, soon},
};

pub const NAME: &str = "feed.test";

/// The only token that is accepted.
pub const TOKEN: &str = "right";

/// One stream from an agent.
pub struct FeedStream {
    pub incoming: Incoming<FromAgent>,
    pub outgoing: UnboundedSender<Result<FromController, Status>>,
}

impl FeedStream {
    pub async fn receive(&mut self) -> FromAgent {
        soon(self.incoming.next()).await.unwrap().unwrap()
    }

    /// Skips messages until one passes `pick`.
    pub async fn until<O: Outcome>(&mut self, pick: impl Fn(FromAgent) -> O) -> O::Found {
        soon(async {
            loop {
                if let Some(picked) = pick(self.receive().await).found() {
                    return picked;
                }
            }
        })
        .await
    }

    pub async fn state(&mut self) -> NodeState {
        self.until(|message| match message {
            FromAgent::Report(Report::State(state)) => Some(state),
            _ => None,
        })
        .await
    }

    pub async fn event(&mut self) -> (u64, Event) {
        self.until(|message| match message {
            FromAgent::Event { sequence, event } => Some((sequence, event)),
            _ => None,
        })
        .await
    }
}

struct FeedService(UnboundedSender<FeedStream>);

impl Feed for FeedService {
    type Outgoing = UnboundedReceiverStream<Result<FromController, Status>>;

    async fn accept(
        &self,
        token: String,
        incoming: Incoming<FromAgent>,
    ) -> Result<Self::Outgoing, Status> {
        if token != TOKEN {
            return Err(Status::unauthenticated("wrong token"));
        }
        let (outgoing, stream) = unbounded_channel();
        self.0.send(FeedStream { incoming, outgoing }).ok();
        Ok(stream.into())
    }
}

pub struct FakeController {
    pub address: SocketAddr,
    pub ca: String,
    streams: UnboundedReceiver<FeedStream>,
}

impl FakeController {
    pub async fn start() -> Self {
        let certified = rcgen::generate_simple_self_signed([NAME.into()]).unwrap();
        let identity =
            Identity::from_pem(certified.cert.pem(), certified.signing_key.serialize_pem());
        let (listener, address) = http::listen().await;
        let (sender, streams) = unbounded_channel();
        let server =
            Server::builder().tls_config(ServerTlsConfig::new().identity(identity)).unwrap();
        let service = headroom_proto::server(FeedService(sender));
        tokio::spawn(server.serve_with_incoming(service, TcpListenerStream::new(listener)));

        Self { address, ca: certified.cert.pem(), streams }
    }

    pub async fn accept(&mut self) -> FeedStream {
        soon(self.streams.recv()).await.unwrap()
    }
}
