//! The server that agents report to.
//!
//! Each stream has a task of its own (`stream`), which hands messages to the leader's (`agents`).

mod agents;
mod identity;
mod pace;
mod rate;
mod stream;
mod victims;

use std::{convert::Infallible, sync::Arc, time::Duration};

pub(crate) use agents::{Agents, Intake};
use futures::StreamExt;
use headroom_proto::{
    FILE_DESCRIPTOR_SET, Feed, FromAgent, FromController, Incoming, SERVICE_NAME,
};
pub(crate) use identity::Reviewer;
use tokio::sync::watch;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, transport::Server};
use tonic_health::{ServingStatus, server::HealthReporter};
use tracing::{error, warn};

use crate::{metrics::Metrics, tls::Connections};

/// With these, a connection whose other end has vanished is closed within 20 seconds.
const PING_EVERY: Duration = Duration::from_secs(10);
const PING_DEADLINE: Duration = Duration::from_secs(10);
/// An agent needs one; the others are for health checks and reflection.
const STREAMS_PER_CONNECTION: u32 = 4;
/// What one connection may have sent that has not been read yet.
const WINDOW_BYTES: u32 = 128 << 10;
const HEADER_BYTES: u32 = 16 << 10;

/// Admits agents, while this replica leads.
pub(crate) struct Door {
    pub(crate) reviewer: Reviewer,
    pub(crate) leading: watch::Receiver<Option<Intake>>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Feed for Door {
    type Outgoing = ReceiverStream<Result<FromController, Status>>;

    async fn accept(
        &self,
        token: String,
        incoming: Incoming<FromAgent>,
    ) -> Result<Self::Outgoing, Status> {
        let intake = self.leading.borrow().clone().ok_or_else(not_leading)?;
        let identity =
            self.reviewer.identify(&token, incoming.peer()).await.inspect_err(|refusal| {
                self.metrics.feed_refusals.add(refusal.reason());
                if !matches!(refusal, identity::Refusal::Busy) {
                    warn!(%refusal, "refused a stream");
                }
            })?;
        Ok(stream::spawn(identity, incoming, intake, self.metrics.clone()).into())
    }
}

fn not_leading() -> Status {
    Status::unavailable("this controller does not lead; connect through the feed's Service")
}

pub(crate) async fn serve(connections: Connections, door: Door) {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reporting = report_health(reporter, door.leading.clone());
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let server = Server::builder()
        .http2_keepalive_interval(Some(PING_EVERY))
        .http2_keepalive_timeout(Some(PING_DEADLINE))
        .http2_max_header_list_size(HEADER_BYTES)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .add_service(headroom_proto::server(door))
        .add_service(health)
        .add_optional_service(reflection().build_v1().ok())
        .add_optional_service(reflection().build_v1alpha().ok());
    let connections = connections.streams.map(Ok::<_, Infallible>);
    if let (Err(error), ()) = tokio::join!(server.serve_with_incoming(connections), reporting) {
        error!(%error, "the feed has stopped");
    }
}

/// The server as a whole is always serving, and the feed only on the leader.
async fn report_health(reporter: HealthReporter, mut leading: watch::Receiver<Option<Intake>>) {
    loop {
        let leads = leading.borrow_and_update().is_some();
        let status = if leads { ServingStatus::Serving } else { ServingStatus::NotServing };
        reporter.set_service_status(SERVICE_NAME, status).await;
        if leading.changed().await.is_err() {
            return;
        }
    }
}
