//! Opens one stream to one replica of the controller.

use std::{
    error::Error,
    fmt::Write,
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use headroom_proto::{Addressee, FromAgent, FromController, Hello, Incoming};
use rustls::crypto::{
    CryptoProvider,
    ring::{self, kx_group},
};
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tonic::{
    Status,
    transport::{Certificate, ClientTlsConfig, Endpoint},
};

use super::{ControllerAddress, Outbox, outbox::Link};

/// Short, because packets to a leader that has died are dropped without an answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough for the controller to queue the reviews of a whole cluster's tokens.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(30);
const KEEPALIVE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, clap::Args)]
pub struct FeedOptions {
    /// The controller's feed
    #[arg(long, value_name = "HOST:PORT")]
    pub controller: ControllerAddress,
    /// The name that the controller's certificate must have
    #[arg(long, value_name = "NAME", default_value = "headroom-feed.headroom-system.svc")]
    pub server_name: String,
    /// The certificates to trust, in PEM; read again on each connection
    #[arg(long, value_name = "FILE")]
    pub ca_file: PathBuf,
    /// The service account token; read again on each connection
    #[arg(long, value_name = "FILE")]
    pub token_file: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum FeedError {
    #[error("cannot read the CA file {0}: {1}. Mount the ConfigMap headroom-ca there")]
    Ca(PathBuf, io::Error),
    #[error("cannot read the token file {0}: {1}. Mount a projected service account token there")]
    Token(PathBuf, io::Error),
    #[error("cannot connect: {}", causes(.0))]
    Connect(#[from] tonic::transport::Error),
    #[error("the stream failed ({:?}): {}", .0.code(), .0.message())]
    Stream(#[from] Status),
    #[error("the controller did not answer within {ACCEPT_TIMEOUT:?}")]
    Silent,
    #[error("the controller closed the stream")]
    Closed,
}

/// Joins an error's causes, since tonic's own message is only "transport error".
fn causes(error: &tonic::transport::Error) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        if !text.contains(&cause.to_string()) {
            write!(text, "{}{cause}", if text.is_empty() { "" } else { ": " }).ok();
        }
    }
    text
}

/// What every stream of this agent is opened with.
pub(super) struct Dialer {
    pub(super) options: FeedOptions,
    pub(super) hello: Hello,
    pub(super) outbox: Outbox,
}

/// A stream that a replica has accepted.
pub(super) struct Connection {
    incoming: Incoming<FromController>,
    pub(super) link: Link,
}

impl Dialer {
    pub(super) fn new(options: FeedOptions, hello: Hello, outbox: Outbox) -> Self {
        // tonic takes no provider but the process's, and one that is installed already may stay.
        crypto().install_default().ok();
        Self { options, hello, outbox }
    }

    pub(super) async fn connect(
        &self,
        address: &ControllerAddress,
        addressee: Addressee,
    ) -> Result<Connection, FeedError> {
        let connecting = timeout(ACCEPT_TIMEOUT, Box::pin(self.open(address, addressee)));
        connecting.await.map_err(|_| FeedError::Silent)?
    }

    async fn open(
        &self,
        address: &ControllerAddress,
        addressee: Addressee,
    ) -> Result<Connection, FeedError> {
        let ca = read(&self.options.ca_file, FeedError::Ca).await?;
        let token = read(&self.options.token_file, FeedError::Token).await?;
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(ca))
            .domain_name(&self.options.server_name)
            .timeout(KEEPALIVE * 2);
        let endpoint = Endpoint::from(address.0.clone())
            .tls_config(tls)?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEPALIVE)
            .keep_alive_timeout(KEEPALIVE)
            .keep_alive_while_idle(true);
        let channel = endpoint.connect().await?;
        let (link, queued) = self.outbox.attach(addressee, Instant::now());
        let outgoing = tokio_stream::once(FromAgent::Hello(self.hello.clone())).chain(queued);
        let incoming = headroom_proto::open(channel, token.trim(), addressee, outgoing).await?;
        link.accept();
        Ok(Connection { incoming, link })
    }
}

impl Connection {
    /// Takes in acknowledgements, and returns the next message of any other kind. Safe to cancel.
    pub(super) async fn next(&mut self) -> Result<FromController, FeedError> {
        loop {
            match self.incoming.next().await?.ok_or(FeedError::Closed)? {
                FromController::Ack(sequence) => self.link.acknowledge(sequence, Instant::now()),
                message => return Ok(message),
            }
        }
    }
}

/// Prefers X25519. The default opens with P-384, which costs far more when a whole cluster connects.
#[expect(deprecated, reason = "tonic uses ring too; it lacks only post-quantum key exchange")]
fn crypto() -> CryptoProvider {
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    CryptoProvider { kx_groups, ..ring::default_provider() }
}

async fn read(
    path: &Path,
    error: fn(PathBuf, io::Error) -> FeedError,
) -> Result<String, FeedError> {
    match tokio::fs::read_to_string(path).await {
        Ok(text) if text.trim().is_empty() => {
            Err(error(path.into(), io::Error::other("it is empty")))
        }
        other => other.map_err(|cause| error(path.into(), cause)),
    }
}
