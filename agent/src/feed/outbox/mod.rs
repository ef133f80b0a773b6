//! Holds what waits to be sent, in bounded queues that the sampler fills without ever waiting.
//!
//! [`Outbox`] has [`Queues`] for whichever replica leads, and more for each open stream to a standby.
//! Each connection reads its own through [`Outgoing`].

mod queues;

use std::{
    iter::once,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Instant,
};

use headroom_model::{Event, PodUid, Report};
use headroom_proto::{Addressee, FromAgent};
use parking_lot::Mutex;
use queues::{LinkId, Queues};
use serde::Serialize;
use tokio_stream::Stream;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct FeedStatus {
    pub connected: bool,
    /// The standbys that get all that the leader does.
    pub standbys: usize,
    pub connections: u64,
    pub last_error: Option<String>,
    pub unacknowledged_events: usize,
    pub queued_reports: usize,
    pub dropped_events: u64,
    pub dropped_reports: u64,
    pub refusals: u64,
}

#[derive(Debug, Default)]
struct Replicas {
    leader: Queues,
    standbys: Vec<Queues>,
    last_link: u64,
    status: FeedStatus,
}

impl Replicas {
    fn all(&mut self) -> impl Iterator<Item = &mut Queues> {
        once(&mut self.leader).chain(&mut self.standbys)
    }

    fn linked(&mut self, id: LinkId) -> Option<&mut Queues> {
        self.all().find(|queues| queues.has_link(id))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outbox(Arc<Mutex<Replicas>>);

impl Outbox {
    pub fn push_event(&self, event: Event, now: Instant) {
        self.push(event, |queues, event| queues.push_event(event, now));
    }

    pub fn push_report(&self, report: Report, now: Instant) {
        self.push(report, |queues, report| queues.push_report(report, now));
    }

    fn push<T: Clone>(&self, item: T, push: impl Fn(&mut Queues, T)) {
        let mut replicas = self.0.lock();
        replicas.standbys.iter_mut().for_each(|queues| push(queues, item.clone()));
        push(&mut replicas.leader, item);
    }

    pub(crate) fn set_victims(&self, pods: &[(PodUid, u64)]) {
        self.0.lock().all().for_each(|queues| queues.set_victims(pods));
    }

    pub fn wants_state(&self) -> bool {
        self.0.lock().all().any(|queues| queues.wants_state())
    }

    /// Begins an attempt to connect. A standby starts with all that a new leader would be sent.
    pub(super) fn attach(&self, addressee: Addressee, now: Instant) -> (Link, Outgoing) {
        let mut replicas = self.0.lock();
        replicas.last_link += 1;
        let id = LinkId(replicas.last_link);
        match addressee {
            Addressee::Leader => replicas.leader.attach(id),
            Addressee::Standby => {
                let backlog = replicas.leader.backlog(now);
                replicas.standbys.push_mut(backlog).attach(id);
            }
        }
        (Link { outbox: self.clone(), id }, Outgoing { outbox: self.clone(), id })
    }

    /// Ends the attempt to reach the leader.
    pub(super) fn detach(&self, error: String, now: Instant) {
        let mut replicas = self.0.lock();
        replicas.leader.detach(now);
        replicas.status.last_error = Some(error);
    }

    pub(super) fn refused(&self) {
        self.0.lock().status.refusals += 1;
    }

    pub(crate) fn status(&self) -> FeedStatus {
        let Replicas { leader, standbys, status, .. } = &*self.0.lock();
        FeedStatus {
            connected: leader.is_connected(),
            standbys: standbys.iter().filter(|queues| queues.is_connected()).count(),
            unacknowledged_events: leader.unacknowledged_events(),
            queued_reports: leader.queued_reports(),
            dropped_events: leader.dropped.events,
            dropped_reports: leader.dropped.reports,
            ..status.clone()
        }
    }
}

/// One attempt's hold on its queues. A standby's go with it.
#[derive(Debug)]
pub(super) struct Link {
    outbox: Outbox,
    id: LinkId,
}

impl Link {
    /// The controller has accepted the stream.
    pub(super) fn accept(&self) {
        self.outbox.0.lock().linked(self.id).map(Queues::accept);
    }

    /// Makes this the stream to the leader. If it was a standby's, it has had all that waited for
    /// a leader, and so that is dropped.
    pub(super) fn lead(&self, now: Instant) {
        let mut replicas = self.outbox.0.lock();
        if let Some(at) = replicas.standbys.iter().position(|queues| queues.has_link(self.id)) {
            replicas.leader.detach(now);
            replicas.leader = replicas.standbys.swap_remove(at);
        }
        replicas.status.connections += 1;
    }

    pub(super) fn acknowledge(&self, sequence: u64, now: Instant) {
        if let Some(queues) = self.outbox.0.lock().linked(self.id) {
            queues.acknowledge(sequence, now);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut replicas = self.outbox.0.lock();
        for mut queues in replicas.standbys.extract_if(.., |queues| queues.has_link(self.id)) {
            queues.detach(Instant::now());
        }
    }
}

/// One connection's messages. Each is chosen, and given its age, when the connection can take it.
#[derive(Debug)]
pub(super) struct Outgoing {
    outbox: Outbox,
    id: LinkId,
}

impl Stream for Outgoing {
    type Item = FromAgent;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<FromAgent>> {
        let mut replicas = self.outbox.0.lock();
        let Some(queues) = replicas.linked(self.id) else { return Poll::Ready(None) };
        queues.wake_with(context.waker());
        queues.next(Instant::now()).map_or(Poll::Pending, |message| Poll::Ready(Some(message)))
    }
}

#[cfg(test)]
mod tests;
