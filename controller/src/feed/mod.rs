//! The server that agents report to.
//!
//! Each stream has a task of its own (`stream`), which hands messages to the driver's (`agents`).

mod agents;
mod identity;
mod review_limiter;
mod server;
mod stream;
mod victims;

use std::sync::Arc;

pub(crate) use agents::{Agents, Intake, Received};
use futures::{StreamExt, stream::BoxStream};
use headroom_proto::{Addressee, Feed, FromAgent, FromController, Incoming};
pub(crate) use identity::Reviewer;
pub(crate) use server::serve;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tracing::warn;

use crate::telemetry::metrics::Metrics;

/// What this replica is to agents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It has yet to list the cluster.
    Starting,
    Standby,
    Leader,
}

impl Role {
    fn admits(self, addressee: Addressee) -> bool {
        self == Self::Leader || (self, addressee) == (Self::Standby, Addressee::Standby)
    }
}

/// Admits agents.
pub(crate) struct FeedService {
    pub(crate) reviewer: Reviewer,
    pub(crate) intake: Intake,
    pub(crate) metrics: Arc<Metrics>,
}

impl Feed for FeedService {
    type Outgoing = BoxStream<'static, Result<FromController, Status>>;

    async fn accept(
        &self,
        token: String,
        incoming: Incoming<FromAgent>,
    ) -> Result<Self::Outgoing, Status> {
        if !self.intake.role.borrow().admits(incoming.addressee()) {
            return Err(not_leading());
        }
        let identity =
            self.reviewer.identify(&token, incoming.peer()).await.inspect_err(|refusal| {
                self.metrics.feed_refusals.add(<&str>::from(refusal));
                if !matches!(refusal, identity::Refusal::Busy) {
                    warn!(%refusal, "refused a stream");
                }
            })?;
        let answers = stream::spawn(identity, incoming, self.intake.clone(), self.metrics.clone());
        Ok(ReceiverStream::new(answers).map(|answer| *answer).boxed())
    }
}

fn not_leading() -> Status {
    Status::unavailable("this controller does not lead; connect through the feed's Service")
}
