//! Holds what waits to be sent, in bounded queues that the sampler fills without ever waiting.
//!
//! [`Outbox`] locks the [`Queues`]. Each connection has a [`Link`] there, and reads [`Outgoing`].

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use headroom_model::{Event, Harm, PodUid, Report};
use headroom_proto::{Dropped, FromAgent};
use parking_lot::Mutex;
use serde::Serialize;
use tokio_stream::Stream;

const MAX_EVENTS: usize = 4096;
const MAX_UPDATES: usize = 4096;
/// Over twenty minutes of a node with 110 pods of three cgroups each.
const MAX_SUMMARIES: usize = 8192;
/// A leader acknowledges a kill before it has stored its answer, and may die in between.
const KILLS_KEPT_FOR: Duration = Duration::from_mins(2);
const MAX_KEPT_KILLS: usize = 256;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct FeedStatus {
    pub connected: bool,
    pub connections: u64,
    pub last_error: Option<String>,
    pub unacknowledged_events: usize,
    pub queued_reports: usize,
    pub dropped_events: u64,
    pub dropped_reports: u64,
    pub refusals: u64,
}

#[derive(Debug)]
struct Queued<T> {
    /// An event's own number. For a report, that of the last event before it.
    sequence: u64,
    at: Instant,
    item: T,
}

/// The state of one attempt to connect.
#[derive(Debug, Default)]
struct Link {
    id: u64,
    sent_up_to: u64,
    /// State, changes to it and heartbeats, which keep their order with events.
    updates: VecDeque<Queued<Report>>,
    /// Until the next state is queued, updates would add nothing to it.
    needs_state: bool,
    announced: Dropped,
    has_victims: bool,
    waker: Option<Waker>,
}

#[derive(Debug, Default)]
struct Queues {
    last_sequence: u64,
    last_link: u64,
    events: VecDeque<Queued<Event>>,
    /// Each with when it was acknowledged.
    kept_kills: VecDeque<(Instant, Queued<Event>)>,
    /// `None` while the counts are older than the latest kill.
    victims: Option<Vec<(PodUid, u64)>>,
    /// These wait for everything else. A container's departure stays behind its last summary.
    summaries: VecDeque<Queued<Report>>,
    link: Option<Link>,
    dropped: Dropped,
    status: FeedStatus,
}

#[derive(Clone, Debug, Default)]
pub struct Outbox(Arc<Mutex<Queues>>);

impl Outbox {
    pub fn push_event(&self, event: Event, now: Instant) {
        let mut queues = self.0.lock();
        if queues.events.len() >= MAX_EVENTS {
            // The next state makes up for a lost episode. Nothing makes up for a lost kill.
            let mut events = queues.events.iter();
            let oldest = events.position(|queued| queued.item.evidence.harm() != Harm::OomKill);
            queues.events.remove(oldest.unwrap_or(0));
            queues.dropped.events += 1;
            queues.ask_for_state();
        }
        queues.victims.take_if(|_| event.evidence.harm() == Harm::OomKill);
        queues.last_sequence += 1;
        let sequence = queues.last_sequence;
        queues.events.push_back(Queued { sequence, at: now, item: event });
        queues.wake();
    }

    pub fn push_report(&self, report: Report, now: Instant) {
        let mut queues = self.0.lock();
        let entry = Queued { sequence: queues.last_sequence, at: now, item: report };
        match entry.item {
            Report::Summary(_) | Report::ContainerGone { .. } => queues.push_summary(entry),
            _ => queues.push_update(entry),
        }
        queues.wake();
    }

    pub(crate) fn set_victims(&self, pods: &[(PodUid, u64)]) {
        let mut queues = self.0.lock();
        if queues.victims.as_deref() != Some(pods) {
            queues.victims = Some(pods.to_vec());
            queues.link.iter_mut().for_each(|link| link.has_victims = false);
            queues.wake();
        }
    }

    pub fn wants_state(&self) -> bool {
        self.0.lock().link.as_ref().is_some_and(|link| link.needs_state && link.updates.is_empty())
    }

    /// Starts the replay. The stream of any earlier attempt ends.
    pub(super) fn attach(&self) -> Outgoing {
        let mut queues = self.0.lock();
        queues.wake();
        queues.last_link += 1;
        let id = queues.last_link;
        queues.link = Some(Link { id, needs_state: true, ..Link::default() });
        Outgoing { outbox: self.clone(), id }
    }

    /// The controller has accepted the stream.
    pub(super) fn accepted(&self) {
        let mut queues = self.0.lock();
        queues.status.connected = true;
        queues.status.connections += 1;
        queues.wake();
    }

    /// Ends the attempt. Kills that were acknowledged only lately count as unacknowledged again.
    pub(super) fn detach(&self, error: String, now: Instant) {
        let mut queues = self.0.lock();
        while let Some((acknowledged, kill)) = queues.kept_kills.pop_back() {
            if now.duration_since(acknowledged) < KILLS_KEPT_FOR {
                queues.events.push_front(kill);
            }
        }
        queues.wake();
        queues.link = None;
        queues.status.connected = false;
        queues.status.last_error = Some(error);
    }

    pub(super) fn acknowledge(&self, sequence: u64, now: Instant) {
        let Queues { events, kept_kills, .. } = &mut *self.0.lock();
        let done = events.drain(..events.partition_point(|queued| queued.sequence <= sequence));
        let kills = done.filter(|queued| queued.item.evidence.harm() == Harm::OomKill);
        kept_kills.extend(kills.map(|kill| (now, kill)));
        kept_kills.drain(..kept_kills.len().saturating_sub(MAX_KEPT_KILLS));
    }

    pub(super) fn refused(&self) {
        self.0.lock().status.refusals += 1;
    }

    pub(crate) fn status(&self) -> FeedStatus {
        let queues = self.0.lock();
        let updates = queues.link.as_ref().map_or(0, |link| link.updates.len());
        FeedStatus {
            unacknowledged_events: queues.events.len(),
            queued_reports: queues.summaries.len() + updates,
            dropped_events: queues.dropped.events,
            dropped_reports: queues.dropped.reports,
            ..queues.status.clone()
        }
    }
}

impl Queues {
    fn wake(&mut self) {
        if let Some(waker) = self.link.as_mut().and_then(|link| link.waker.take()) {
            waker.wake();
        }
    }

    fn ask_for_state(&mut self) {
        if let Some(link) = &mut self.link {
            link.needs_state = true;
        }
    }

    fn push_summary(&mut self, queued: Queued<Report>) {
        if self.summaries.len() >= MAX_SUMMARIES {
            self.dropped.reports += 1;
            if let Some(Report::ContainerGone { .. }) =
                self.summaries.pop_front().map(|old| old.item)
            {
                self.ask_for_state();
            }
        }
        self.summaries.push_back(queued);
    }

    fn push_update(&mut self, queued: Queued<Report>) {
        let Some(link) = &mut self.link else { return };
        link.needs_state &= !matches!(queued.item, Report::State(_));
        if link.updates.len() >= MAX_UPDATES {
            self.dropped.reports += link.updates.len() as u64 + 1;
            link.updates.clear();
            link.needs_state = true;
        } else if !link.needs_state {
            link.updates.push_back(queued);
        }
    }

    fn next(&mut self, now: Instant) -> Option<FromAgent> {
        let link = self.link.as_mut()?;
        let unsent = self.events.partition_point(|queued| queued.sequence <= link.sent_up_to);
        let event = self.events.get(unsent);
        let is_first =
            |update: &mut Queued<_>| event.is_none_or(|event| update.sequence < event.sequence);
        if let Some(update) = link.updates.pop_front_if(is_first) {
            return Some(aged(update, now));
        }
        if let Some(Queued { sequence, at, item }) = event {
            link.sent_up_to = *sequence;
            let event = Event { age: item.age + now.duration_since(*at), ..item.clone() };
            return Some(FromAgent::Event { sequence: *sequence, event });
        }
        if link.needs_state {
            return None;
        }
        if link.announced != self.dropped {
            link.announced = self.dropped;
            return Some(FromAgent::Dropped(self.dropped));
        }
        if let Some(victims) = self.victims.as_ref().filter(|_| !link.has_victims) {
            link.has_victims = true;
            return Some(FromAgent::Victims(victims.clone()));
        }
        // Summaries are sent once, so they are not spent on a stream that may yet be refused.
        let summary = self.summaries.pop_front_if(|_| self.status.connected);
        summary.map(|summary| aged(summary, now))
    }
}

fn aged(Queued { at, mut item, .. }: Queued<Report>, now: Instant) -> FromAgent {
    let waited = now.duration_since(at);
    match &mut item {
        Report::Summary(summary) => summary.age += waited,
        Report::State(state) => state.episodes.iter_mut().for_each(|start| start.age += waited),
        _ => {}
    }
    FromAgent::Report(item)
}

/// One connection's messages. Each is chosen, and given its age, when the connection can take it.
#[derive(Debug)]
pub(super) struct Outgoing {
    outbox: Outbox,
    id: u64,
}

impl Stream for Outgoing {
    type Item = FromAgent;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<FromAgent>> {
        let mut queues = self.outbox.0.lock();
        let Some(link) = queues.link.as_mut().filter(|link| link.id == self.id) else {
            return Poll::Ready(None);
        };
        link.waker = Some(context.waker().clone());
        queues.next(Instant::now()).map_or(Poll::Pending, |message| Poll::Ready(Some(message)))
    }
}

#[cfg(test)]
mod tests;
