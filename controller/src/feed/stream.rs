//! The task behind one agent's stream.
//!
//! It has at most one urgent message with the driver at a time, and waits its turn for the next.
//! So nodes are served in rotation, and a noisy one slows only itself.

use std::{collections::VecDeque, convert::Infallible, num::NonZero, sync::Arc, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use headroom_model::{NodeName, Report};
use headroom_proto::{FromAgent, FromController, Incoming};
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use tonic::Status;
use tracing::{Instrument, info, info_span, warn};

use super::{
    agents::{Answer, Content, Delivery, Intake, Link, Outbox, StreamId},
    identity::Identity,
    not_leading,
};
use crate::telemetry::metrics::Metrics;

const HELLO_DEADLINE: Duration = Duration::from_secs(10);
const GOODBYE_DEADLINE: Duration = Duration::from_secs(5);
/// Room for a directive about every pod on the fullest node, several times over.
const OUTBOX_LENGTH: usize = 2048;
/// Summaries that wait here let the events behind them pass. Past this many, reading pauses.
const WAITING_SUMMARIES: usize = 1024;
/// Four times what a node sends if it has 500 containers that are each summarised every second.
const REPORTS_PER_SECOND: NonZero<u32> = NonZero::new(2_000).unwrap();
/// Enough for an agent's full buffers and a large state.
const REPORTS_AT_ONCE: NonZero<u32> = NonZero::new(20_000).unwrap();

struct Stream {
    id: StreamId,
    node: NodeName,
    incoming: Incoming<FromAgent>,
    outbox: Outbox,
    intake: Intake,
    rate: DefaultDirectRateLimiter,
    was_slowed: bool,
    metrics: Arc<Metrics>,
}

pub(super) fn spawn(
    identity: Identity,
    incoming: Incoming<FromAgent>,
    intake: Intake,
    metrics: Arc<Metrics>,
) -> mpsc::Receiver<Answer> {
    let (outbox, outgoing) = mpsc::channel(OUTBOX_LENGTH);
    let stream = Stream {
        id: StreamId::next(),
        node: identity.node,
        incoming,
        outbox,
        intake,
        rate: RateLimiter::direct(
            Quota::per_second(REPORTS_PER_SECOND).allow_burst(REPORTS_AT_ONCE),
        ),
        was_slowed: false,
        metrics,
    };
    let span = info_span!("stream", node = %stream.node);
    tokio::spawn(stream.run(identity.valid_for).instrument(span));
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
        let _ = timeout(GOODBYE_DEADLINE, outbox.send(Err(status).into())).await;
    }

    async fn relay(&mut self, end: oneshot::Sender<Status>) -> Result<Infallible, Status> {
        let first = timeout(HELLO_DEADLINE, self.incoming.next()).await.unwrap_or(Ok(None))?;
        let Some(FromAgent::Hello(hello)) = first else {
            return Err(Status::invalid_argument("a stream must begin with Hello"));
        };
        let link = Link::new(self.id, self.outbox.clone(), end);
        self.deliver(Content::Opened(hello, self.incoming.addressee(), link)).await?;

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

    /// Waits while the node is over its rate. Ending the stream would only bring a replay, whereas
    /// an agent that is not read drops what matters least.
    async fn keep_pace(&mut self, message: &FromAgent) {
        let mut reports = 1 + match message {
            FromAgent::Report(Report::State(state)) => {
                state.pods.len() + state.containers.len() + state.episodes.len()
            }
            FromAgent::Victims(pods) => pods.len(),
            _ => 0,
        };
        while reports > 0 && self.rate.check().is_ok() {
            reports -= 1;
        }
        if reports == 0 {
            return;
        }
        self.metrics.feed_refusals.add("TooFast");
        if !std::mem::replace(&mut self.was_slowed, true) {
            warn!(
                node = %self.node,
                "this node sends over {REPORTS_PER_SECOND} reports a second, and is read no faster; \
                 look for containers that are made or killed in a loop"
            );
        }
        for _ in 0..reports {
            self.rate.until_ready().await;
        }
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
            let sent = self.outbox.send(Ok(FromController::Ack(sequence)).into()).await;
            sent.map_err(|_| Status::cancelled("the connection closed"))?;
        }
        Ok(())
    }

    /// Returns once the engine has acted on it.
    async fn deliver(&mut self, content: Content) -> Result<(), Status> {
        let (taken, receipt) = oneshot::channel();
        let delivery = Delivery { node: self.node.clone(), stream: self.id, content, taken };
        self.intake.urgent.send(delivery).await.map_err(|_| not_leading())?;
        receipt.await.map_err(|_| not_leading())
    }
}
