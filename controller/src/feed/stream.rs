//! The task behind one agent's stream.
//!
//! It has at most one urgent message with the leader at a time, and waits its turn for the next.
//! So nodes are served in rotation, and a noisy one slows only itself.

use std::{collections::VecDeque, convert::Infallible, sync::Arc, time::Duration};

use headroom_model::{NodeName, Report};
use headroom_proto::{FromAgent, FromController, Incoming};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, timeout},
};
use tonic::Status;
use tracing::{info, warn};

use super::{
    agents::{Content, Delivery, Intake, Link, Outbox, StreamId},
    identity::Identity,
    not_leading,
    rate::{self, Rate},
};
use crate::telemetry::metrics::Metrics;

const HELLO_DEADLINE: Duration = Duration::from_secs(10);
const GOODBYE_DEADLINE: Duration = Duration::from_secs(5);
/// Room for a directive about every pod on the fullest node, several times over.
const OUTBOX_LENGTH: usize = 2048;
/// Summaries that wait here let the events behind them pass. Past this many, reading pauses.
const WAITING_SUMMARIES: usize = 1024;

struct Stream {
    id: StreamId,
    node: NodeName,
    incoming: Incoming<FromAgent>,
    outbox: Outbox,
    intake: Intake,
    rate: Rate,
    was_slowed: bool,
    metrics: Arc<Metrics>,
}

pub(super) fn spawn(
    identity: Identity,
    incoming: Incoming<FromAgent>,
    intake: Intake,
    metrics: Arc<Metrics>,
) -> mpsc::Receiver<Result<FromController, Status>> {
    let (outbox, outgoing) = mpsc::channel(OUTBOX_LENGTH);
    let stream = Stream {
        id: StreamId::next(),
        node: identity.node,
        incoming,
        outbox,
        intake,
        rate: Rate::new(Instant::now()),
        was_slowed: false,
        metrics,
    };
    tokio::spawn(stream.run(identity.valid_for));
    outgoing
}

impl Stream {
    async fn run(mut self, valid_for: Duration) {
        let (end, ended) = oneshot::channel();
        let outbox = self.outbox.clone();
        let status = tokio::select! {
            biased;
            Ok(status) = ended => status,
            () = sleep(valid_for) => Status::unauthenticated("the token's time is up; connect again with the current one"),
            () = outbox.closed() => Status::cancelled("the connection closed"),
            Err(status) = self.relay(end) => status,
        };
        info!(node = %self.node, reason = status.message(), "an agent's stream ended");
        // Both fail only when there is no one left to tell.
        let _ = self.deliver(Content::Closed).await;
        let _ = timeout(GOODBYE_DEADLINE, outbox.send(Err(status))).await;
    }

    async fn relay(&mut self, end: oneshot::Sender<Status>) -> Result<Infallible, Status> {
        let first = timeout(HELLO_DEADLINE, self.incoming.next()).await.unwrap_or(Ok(None))?;
        let Some(FromAgent::Hello(hello)) = first else {
            return Err(Status::invalid_argument("a stream must begin with Hello"));
        };
        self.deliver(Content::Opened(hello, Link::new(self.id, self.outbox.clone(), end))).await?;

        let usage = self.intake.usage.clone();
        let mut summaries = VecDeque::new();
        loop {
            tokio::select! {
                message = self.incoming.next(), if summaries.len() < WAITING_SUMMARIES => {
                    let message = message?.ok_or_else(|| Status::ok("the agent closed the stream"))?;
                    self.keep_pace(&message).await;
                    match message {
                        FromAgent::Report(summary @ Report::Summary(_)) => summaries.push_back(summary),
                        message => self.pass_on(message).await?,
                    }
                }
                Ok(room) = usage.reserve(), if !summaries.is_empty() => {
                    room.send((self.node.clone(), std::mem::take(&mut summaries)));
                }
                () = usage.closed() => return Err(not_leading()),
            }
        }
    }

    /// Ending the stream would only bring a replay. Unread, the agent drops what matters least.
    async fn keep_pace(&mut self, message: &FromAgent) {
        let Some(wait) = self.rate.charge(message, Instant::now()) else { return };
        self.metrics.feed_refusals.add("TooFast");
        if !std::mem::replace(&mut self.was_slowed, true) {
            warn!(
                node = %self.node,
                "this node sends over {} reports a second, and is read no faster; \
                 look for containers that are made or killed in a loop",
                rate::PER_SECOND
            );
        }
        sleep(wait).await;
    }

    async fn pass_on(&mut self, message: FromAgent) -> Result<(), Status> {
        let sequence = match message {
            FromAgent::Event { sequence, .. } | FromAgent::UnknownEvent { sequence } => {
                Some(sequence)
            }
            FromAgent::Hello(_) => {
                return Err(Status::invalid_argument("a stream has only one Hello"));
            }
            FromAgent::Report(_) | FromAgent::Dropped(_) | FromAgent::Victims(_) => None,
        };
        self.deliver(Content::Message(message)).await?;
        if let Some(sequence) = sequence {
            let sent = self.outbox.send(Ok(FromController::Ack(sequence))).await;
            sent.map_err(|_| Status::cancelled("the connection closed"))?;
        }
        Ok(())
    }

    /// Returns once the leader has acted on it.
    async fn deliver(&mut self, content: Content) -> Result<(), Status> {
        let (taken, receipt) = oneshot::channel();
        let delivery = Delivery { node: self.node.clone(), stream: self.id, content, taken };
        self.intake.urgent.send(delivery).await.map_err(|_| not_leading())?;
        receipt.await.map_err(|_| not_leading())
    }
}
