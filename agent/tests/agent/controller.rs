//! A TLS server on loopback, for a test to play the controller.

use std::{net::SocketAddr, time::Duration};

use headroom_model::Event;
use headroom_proto::{Feed, FromAgent, FromController, Incoming};
use tokio::{
    net::TcpListener,
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::timeout,
};
use tokio_stream::wrappers::{TcpListenerStream, UnboundedReceiverStream};
use tonic::{
    Status,
    transport::{Identity, Server, ServerTlsConfig},
};

pub(crate) const NAME: &str = "feed.test";

pub(crate) async fn soon<T>(outcome: impl Future<Output = T>) -> T {
    timeout(Duration::from_mins(1), outcome).await.unwrap()
}

pub(crate) struct Call {
    incoming: Incoming<FromAgent>,
    pub(crate) outgoing: UnboundedSender<Result<FromController, Status>>,
}

impl Call {
    pub(crate) async fn next(&mut self) -> FromAgent {
        soon(self.incoming.next()).await.unwrap().unwrap()
    }

    pub(crate) async fn until<T>(&mut self, pick: impl Fn(FromAgent) -> Option<T>) -> T {
        soon(async {
            loop {
                if let Some(picked) = pick(self.next().await) {
                    return picked;
                }
            }
        })
        .await
    }

    pub(crate) async fn event(&mut self) -> (u64, Event) {
        self.until(|message| match message {
            FromAgent::Event { sequence, event } => Some((sequence, event)),
            _ => None,
        })
        .await
    }
}

struct Switchboard(UnboundedSender<Call>);

impl Feed for Switchboard {
    type Outgoing = UnboundedReceiverStream<Result<FromController, Status>>;

    async fn accept(
        &self,
        token: String,
        incoming: Incoming<FromAgent>,
    ) -> Result<Self::Outgoing, Status> {
        if token != "right" {
            return Err(Status::unauthenticated("wrong token"));
        }
        let (outgoing, stream) = unbounded_channel();
        self.0.send(Call { incoming, outgoing }).ok();
        Ok(stream.into())
    }
}

pub(crate) struct Controller {
    pub address: SocketAddr,
    pub ca: String,
    calls: UnboundedReceiver<Call>,
}

impl Controller {
    pub(crate) async fn start() -> Self {
        let certified = rcgen::generate_simple_self_signed([NAME.into()]).unwrap();
        let identity =
            Identity::from_pem(certified.cert.pem(), certified.signing_key.serialize_pem());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, calls) = unbounded_channel();
        let server =
            Server::builder().tls_config(ServerTlsConfig::new().identity(identity)).unwrap();
        let service = headroom_proto::server(Switchboard(sender));
        tokio::spawn(server.serve_with_incoming(service, TcpListenerStream::new(listener)));

        Self { address, ca: certified.cert.pem(), calls }
    }

    pub(crate) async fn call(&mut self) -> Call {
        soon(self.calls.recv()).await.unwrap()
    }
}
