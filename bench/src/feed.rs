//! The controller's end of the feed, on loopback, with the bytes on the wire counted.

use std::{
    collections::HashSet,
    io::{Read, Write},
    net::{self, Ipv4Addr, SocketAddr},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use anyhow::Result;
use headroom_model::{ContainerId, Report};
use headroom_proto::{Feed, FromAgent, FromController, Incoming};
use tokio::{net::TcpListener, runtime::Runtime, sync::mpsc};
use tokio_stream::wrappers::{TcpListenerStream, UnboundedReceiverStream};
use tonic::{
    Status,
    transport::{Identity, Server, ServerTlsConfig},
};

pub(crate) const NAME: &str = "feed.test";
const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

#[derive(Default)]
pub(crate) struct Counts {
    /// In both directions, TLS and HTTP/2 included.
    pub bytes: AtomicU64,
    pub summaries: AtomicU64,
    pub events: AtomicU64,
    pub states: AtomicU64,
    pub containers: Mutex<HashSet<ContainerId>>,
    pub departures: AtomicU64,
}

pub(crate) struct Receiver {
    pub address: SocketAddr,
    pub certificate: String,
    pub counts: Arc<Counts>,
    _runtime: Runtime,
}

impl Receiver {
    pub(crate) fn start() -> Result<Self> {
        let (runtime, counts) = (Runtime::new()?, Arc::<Counts>::default());
        let certified = rcgen::generate_simple_self_signed([NAME.into()])?;
        let certificate = certified.cert.pem();
        let identity = Identity::from_pem(&certificate, certified.signing_key.serialize_pem());
        let listener = runtime.block_on(TcpListener::bind(ANY_PORT))?;
        let address = meter(listener.local_addr()?, Arc::clone(&counts))?;
        let server = Server::builder().tls_config(ServerTlsConfig::new().identity(identity))?;
        let service = headroom_proto::server(Counter(Arc::clone(&counts)));
        runtime.spawn(server.serve_with_incoming(service, TcpListenerStream::new(listener)));
        Ok(Self { address, certificate, counts, _runtime: runtime })
    }
}

/// Passes one connection on to `server`, and returns where it listens for it.
fn meter(server: SocketAddr, counts: Arc<Counts>) -> Result<SocketAddr> {
    let listener = net::TcpListener::bind(ANY_PORT)?;
    let address = listener.local_addr()?;
    let relay = move |mut from: &net::TcpStream, mut to: &net::TcpStream| {
        let mut buffer = [0; 8192];
        while let length @ 1.. = from.read(&mut buffer)? {
            counts.bytes.fetch_add(length as u64, Relaxed);
            to.write_all(&buffer[..length])?;
        }
        anyhow::Ok(())
    };
    thread::spawn(move || {
        let (agent, server) = (listener.accept()?.0, net::TcpStream::connect(server)?);
        thread::scope(|scope| {
            scope.spawn(|| relay(&server, &agent));
            relay(&agent, &server)
        })
    });
    Ok(address)
}

struct Counter(Arc<Counts>);

impl Feed for Counter {
    type Outgoing = UnboundedReceiverStream<Result<FromController, Status>>;

    async fn accept(
        &self,
        _token: String,
        mut incoming: Incoming<FromAgent>,
    ) -> Result<Self::Outgoing, Status> {
        let (counts, (outgoing, stream)) = (Arc::clone(&self.0), mpsc::unbounded_channel());
        tokio::spawn(async move {
            while let Ok(Some(message)) = incoming.next().await {
                match message {
                    FromAgent::Report(Report::Summary(_)) => {
                        _ = counts.summaries.fetch_add(1, Relaxed)
                    }
                    FromAgent::Event { sequence, .. } => {
                        counts.events.fetch_add(1, Relaxed);
                        outgoing.send(Ok(FromController::Ack(sequence))).ok();
                    }
                    FromAgent::Report(Report::State(_)) => _ = counts.states.fetch_add(1, Relaxed),
                    FromAgent::Report(Report::Container(state)) => {
                        counts.containers.lock().map(|mut all| all.insert(state.container)).ok();
                    }
                    FromAgent::Report(Report::ContainerGone { .. }) => {
                        _ = counts.departures.fetch_add(1, Relaxed)
                    }
                    _ => {}
                }
            }
        });
        Ok(stream.into())
    }
}
