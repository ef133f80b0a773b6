//! Keeps a stream to the leader: through the feed's Service, or the one to a standby that took over.

use std::{
    convert::Infallible,
    sync::{Arc, mpsc::Sender},
    time::{Duration, Instant},
};

use headroom_proto::{Addressee, FromController, Hello};
use tokio::{task::JoinSet, time::sleep};
use tonic::Code;
use tracing::Instrument;

use super::{
    FeedOptions, Outbox,
    connection::{Connection, Dialer, FeedError},
    standbys::{Standbys, Takeover},
};
use crate::Command;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);
/// Each attempt with a bad token costs the API server a review.
const REFUSED_PAUSE: Duration = Duration::from_secs(5);
/// How long the brakes outlast a stream that ended only for a fresh token. A half-open connection
/// goes unnoticed for as long.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(10);

struct Client {
    dialer: Arc<Dialer>,
    standbys: Standbys,
    sampler: Sender<Command>,
    /// Releases the brakes, unless a renewed stream opens first.
    countdown: JoinSet<()>,
}

/// Keeps streams to the controller open, with a tracing span for each attempt. Never returns.
pub async fn keep_connected(
    options: FeedOptions,
    hello: Hello,
    outbox: Outbox,
    sampler: Sender<Command>,
) {
    let (session, dialer) = (hello.session, Arc::new(Dialer::new(options, hello, outbox)));
    let standbys = Standbys::new(dialer.clone());
    let mut client = Client { dialer, standbys, sampler, countdown: JoinSet::new() };
    let (mut pause, mut wait) = (FIRST_PAUSE, Duration::ZERO);
    for attempt in 1_u64.. {
        let span = tracing::info_span!("feed_stream", %session, attempt);
        let began = Instant::now() + wait;
        let Err(error) = client.follow_a_leader(wait).instrument(span.clone()).await;
        let was_connected = span.in_scope(|| client.note_loss(&error));
        pause = match error {
            _ if was_connected && began.elapsed() > LONGEST_PAUSE => FIRST_PAUSE,
            FeedError::Stream(status)
                if matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied) =>
            {
                (pause * 2).min(REFUSED_PAUSE)
            }
            _ => (pause * 2).min(LONGEST_PAUSE),
        };
        // Every node loses a leader at the same moment.
        wait = pause.mul_f64(0.25 + 0.75 * fastrand::f64());
    }
}

impl Client {
    /// Calls the Service after this `wait`, unless a standby takes over first. Ends with the stream.
    async fn follow_a_leader(&mut self, wait: Duration) -> Result<Infallible, FeedError> {
        let (dialer, service) = (self.dialer.clone(), self.dialer.options.controller.clone());
        let calling = async {
            sleep(wait).await;
            dialer.connect(&service, Addressee::Leader).await
        };
        let mut leader = tokio::select! {
            biased;
            takeover = self.standbys.takeover() => self.adopt(takeover),
            connection = calling => {
                let connection = connection?;
                tracing::info!(controller = %service, "the feed is connected");
                connection.link.lead(Instant::now());
                connection
            }
        };
        self.countdown.shutdown().await;
        loop {
            tokio::select! {
                biased;
                // A leader that has frozen leaves its stream open.
                takeover = self.standbys.takeover() => leader = self.adopt(takeover),
                message = leader.next() => self.obey(message?),
            }
        }
    }

    fn adopt(&mut self, (connection, first): Takeover) -> Connection {
        tracing::info!("a standby has taken over the feed");
        connection.link.lead(Instant::now());
        // The new leader knows nothing of the last one's permits.
        self.sampler.send(Command::FeedLost).ok();
        self.obey(first);
        connection
    }

    fn obey(&mut self, message: FromController) {
        match message {
            FromController::Leading(standbys) => self.standbys.set(&standbys),
            // The sampler is gone only while the agent stops.
            FromController::Directive(directive) => {
                self.sampler.send(Command::Direct(directive)).ok();
            }
            FromController::Refusal(refusal) => {
                self.dialer.outbox.refused();
                tracing::warn!(pod = %refusal.pod, reason = refusal.reason, "the controller refused a report");
            }
            FromController::Ack(_) => {}
        }
    }

    /// Returns whether the attempt that ended had reached a leader.
    fn note_loss(&mut self, error: &FeedError) -> bool {
        let Dialer { options, outbox, .. } = &*self.dialer;
        let (status, cause) = (outbox.status(), error.to_string());
        let is_expired =
            matches!(error, FeedError::Stream(end) if end.code() == Code::Unauthenticated);
        if status.connected && is_expired {
            tracing::info!(cause, "renewing the feed");
            let sampler = self.sampler.clone();
            self.countdown.spawn(async move {
                sleep(RENEWAL_DEADLINE).await;
                sampler.send(Command::FeedLost).ok();
            });
        } else if status.connected || status.last_error.as_ref() != Some(&cause) {
            tracing::warn!(controller = %options.controller, cause, "the feed is down; retrying");
        }
        outbox.detach(cause, Instant::now());
        if status.connected && !is_expired {
            self.sampler.send(Command::FeedLost).ok();
        }
        status.connected
    }
}
