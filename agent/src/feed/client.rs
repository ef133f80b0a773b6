//! Connects to the controller, and connects again whenever the stream is lost.

use std::{
    convert::Infallible,
    error::Error,
    fmt::Write,
    io,
    path::{Path, PathBuf},
    sync::mpsc::Sender,
    time::{Duration, Instant},
};

use headroom_proto::{FromAgent, FromController, Hello, Incoming};
use rustls::crypto::{
    CryptoProvider,
    ring::{self, kx_group},
};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_stream::StreamExt;
use tonic::{
    Code, Status,
    transport::{Certificate, ClientTlsConfig, Endpoint},
};
use tracing::Instrument;

use super::{ControllerAddress, Outbox};
use crate::Command;

/// Short, because packets to a leader that has died are dropped without an answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough for the controller to queue the reviews of a whole cluster's tokens.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(30);
const KEEPALIVE: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);
/// Each attempt with a bad token costs the API server a review.
const REFUSED_PAUSE: Duration = Duration::from_secs(5);
/// How long the brakes outlast a stream that ended only for a fresh token. A half-open connection
/// goes unnoticed for as long.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(10);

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
enum FeedError {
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

/// Keeps a stream to the controller open, with a tracing span for each attempt. Never returns.
pub async fn keep_connected(
    options: FeedOptions,
    hello: Hello,
    outbox: Outbox,
    sampler: Sender<Command>,
) {
    // tonic takes no provider but the process's, and one that is installed already may stay.
    crypto().install_default().ok();
    let mut pause = FIRST_PAUSE;
    let mut countdown = JoinSet::new();
    for attempt in 1_u64.. {
        let span = tracing::info_span!("feed_stream", session = %hello.session, attempt);
        let began = Instant::now();
        let stream = async {
            let connecting = timeout(ACCEPT_TIMEOUT, connect(&options, hello.clone(), &outbox));
            let incoming = connecting.await.map_err(|_| FeedError::Silent)??;
            tracing::info!(controller = %options.controller, "the feed is connected");
            countdown.shutdown().await;
            outbox.accepted();
            listen(incoming, &outbox, &sampler).await
        };
        let Err(error) = stream.instrument(span.clone()).await;
        let (status, cause) = (outbox.status(), error.to_string());
        let is_expired =
            matches!(&error, FeedError::Stream(end) if end.code() == Code::Unauthenticated);
        if status.connected && is_expired {
            tracing::info!(parent: &span, cause, "renewing the feed");
        } else if status.connected || status.last_error.as_ref() != Some(&cause) {
            tracing::warn!(parent: &span, controller = %options.controller, cause, "the feed is down; retrying");
        }
        outbox.detach(cause, Instant::now());
        if status.connected && is_expired {
            let sampler = sampler.clone();
            countdown.spawn(async move {
                sleep(RENEWAL_DEADLINE).await;
                sampler.send(Command::FeedLost).ok();
            });
        } else if status.connected {
            sampler.send(Command::FeedLost).ok();
        }
        pause = match error {
            _ if status.connected && began.elapsed() > LONGEST_PAUSE => FIRST_PAUSE,
            FeedError::Stream(status)
                if matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied) =>
            {
                (pause * 2).min(REFUSED_PAUSE)
            }
            _ => (pause * 2).min(LONGEST_PAUSE),
        };
        // Every node loses a leader at the same moment.
        sleep(pause.mul_f64(0.25 + 0.75 * fastrand::f64())).await;
    }
}

/// Prefers X25519. The default opens with P-384, which costs far more when a whole cluster connects.
#[expect(deprecated, reason = "tonic uses ring too; it lacks only post-quantum key exchange")]
fn crypto() -> CryptoProvider {
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    CryptoProvider { kx_groups, ..ring::default_provider() }
}

async fn connect(
    options: &FeedOptions,
    hello: Hello,
    outbox: &Outbox,
) -> Result<Incoming<FromController>, FeedError> {
    let ca = read(&options.ca_file, FeedError::Ca).await?;
    let token = read(&options.token_file, FeedError::Token).await?;
    let tls = ClientTlsConfig::new()
        .ca_certificate(Certificate::from_pem(ca))
        .domain_name(&options.server_name)
        .timeout(KEEPALIVE * 2);
    let endpoint = Endpoint::from(options.controller.0.clone())
        .tls_config(tls)?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE)
        .keep_alive_while_idle(true);
    let channel = endpoint.connect().await?;
    let outgoing = tokio_stream::once(FromAgent::Hello(hello)).chain(outbox.attach());
    Ok(headroom_proto::open(channel, token.trim(), outgoing).await?)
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

async fn listen(
    mut incoming: Incoming<FromController>,
    outbox: &Outbox,
    sampler: &Sender<Command>,
) -> Result<Infallible, FeedError> {
    loop {
        match incoming.next().await?.ok_or(FeedError::Closed)? {
            FromController::Ack(sequence) => outbox.acknowledge(sequence, Instant::now()),
            FromController::Directive(directive) => {
                // The sampler is gone only while the agent stops.
                sampler.send(Command::Direct(directive)).ok();
            }
            FromController::Refusal(refusal) => {
                outbox.refused();
                tracing::warn!(pod = %refusal.pod, reason = refusal.reason, "the controller refused a report");
            }
        }
    }
}
