//! What one replica has yet to be sent.

use std::{
    collections::{BTreeMap, VecDeque},
    task::Waker,
    time::{Duration, Instant},
};

use headroom_model::{Event, Evidence, Harm, PodUid, Report};
use headroom_proto::{Dropped, FromAgent};

pub(super) const MAX_EVENTS: usize = 4096;
pub(super) const MAX_UPDATES: usize = 4096;
/// Over twenty minutes of a node with 110 pods of three cgroups each.
pub(super) const MAX_SUMMARIES: usize = 8192;
/// A leader acknowledges a kill before it has stored its answer, and may die in between.
pub(super) const KILLS_KEPT_FOR: Duration = Duration::from_mins(2);
const MAX_KEPT_KILLS: usize = 256;

#[derive(Clone, Debug)]
struct Queued<T> {
    /// An event's own number. For a report, that of the last event before it.
    sequence: u64,
    at: Instant,
    item: T,
}

/// Tells one attempt to connect from every other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct LinkId(pub(super) u64);

/// The state of one attempt to connect.
#[derive(Debug, Default)]
struct Link {
    id: LinkId,
    is_accepted: bool,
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
pub(super) struct Queues {
    last_sequence: u64,
    events: VecDeque<Queued<Event>>,
    /// Each with when it was acknowledged.
    kept_kills: VecDeque<(Instant, Queued<Event>)>,
    /// Each kill is added here as the replica adds it, so that a storm does not resend the list.
    victims: Option<BTreeMap<PodUid, u64>>,
    /// These wait for everything else. A container's departure stays behind its last summary.
    summaries: VecDeque<Queued<Report>>,
    link: Option<Link>,
    pub(super) dropped: Dropped,
}

impl Queues {
    pub(super) fn push_event(&mut self, event: Event, now: Instant) {
        if self.events.len() >= MAX_EVENTS {
            // The next state makes up for a lost episode. Nothing makes up for a lost kill.
            let mut events = self.events.iter();
            let oldest = events.position(|queued| queued.item.evidence.harm() != Harm::OomKill);
            self.events.remove(oldest.unwrap_or(0));
            self.dropped.events += 1;
            self.ask_for_state();
            self.resend_victims();
        }
        if let (Some(victims), Evidence::OomKill { processes, .. }) =
            (&mut self.victims, event.evidence)
        {
            *victims.entry(event.pod.clone()).or_default() += u64::from(processes);
        }
        self.last_sequence += 1;
        self.events.push_back(Queued { sequence: self.last_sequence, at: now, item: event });
        self.wake();
    }

    pub(super) fn push_report(&mut self, report: Report, now: Instant) {
        let entry = Queued { sequence: self.last_sequence, at: now, item: report };
        match entry.item {
            Report::Summary(_) | Report::ContainerGone { .. } => self.push_summary(entry),
            // Another replica has asked for it.
            Report::State(_) if !self.wants_state() => return,
            _ => self.push_update(entry),
        }
        self.wake();
    }

    pub(super) fn set_victims(&mut self, pods: &[(PodUid, u64)]) {
        let is_known = self.victims.as_ref().is_some_and(|known| {
            known.len() == pods.len()
                && pods.iter().all(|(pod, count)| known.get(pod) == Some(count))
        });
        if !is_known {
            self.victims = Some(pods.iter().cloned().collect());
            self.resend_victims();
        }
    }

    fn resend_victims(&mut self) {
        self.link.iter_mut().for_each(|link| link.has_victims = false);
        self.wake();
    }

    pub(super) fn wants_state(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.needs_state && link.updates.is_empty())
    }

    /// Copies what a new leader would be sent.
    pub(super) fn backlog(&self, now: Instant) -> Self {
        let mut copy = Self {
            events: self.events.clone(),
            kept_kills: self.kept_kills.clone(),
            victims: self.victims.clone(),
            summaries: self.summaries.clone(),
            link: None,
            ..*self
        };
        copy.detach(now);
        copy
    }

    /// Starts the replay. The stream of any earlier attempt ends.
    pub(super) fn attach(&mut self, id: LinkId) {
        self.wake();
        self.link = Some(Link { id, needs_state: true, ..Link::default() });
    }

    pub(super) fn has_link(&self, id: LinkId) -> bool {
        self.link.as_ref().is_some_and(|link| link.id == id)
    }

    pub(super) fn accept(&mut self) {
        self.link.iter_mut().for_each(|link| link.is_accepted = true);
        self.wake();
    }

    pub(super) fn is_connected(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.is_accepted)
    }

    /// Ends the attempt. Kills that were acknowledged only lately count as unacknowledged again.
    pub(super) fn detach(&mut self, now: Instant) {
        while let Some((acknowledged, kill)) = self.kept_kills.pop_back() {
            if now.duration_since(acknowledged) < KILLS_KEPT_FOR {
                self.events.push_front(kill);
            }
        }
        self.wake();
        self.link = None;
    }

    pub(super) fn acknowledge(&mut self, sequence: u64, now: Instant) {
        let Self { events, kept_kills, .. } = self;
        let done = events.drain(..events.partition_point(|queued| queued.sequence <= sequence));
        let kills = done.filter(|queued| queued.item.evidence.harm() == Harm::OomKill);
        kept_kills.extend(kills.map(|kill| (now, kill)));
        kept_kills.drain(..kept_kills.len().saturating_sub(MAX_KEPT_KILLS));
    }

    pub(super) fn unacknowledged_events(&self) -> usize {
        self.events.len()
    }

    pub(super) fn queued_reports(&self) -> usize {
        self.summaries.len() + self.link.as_ref().map_or(0, |link| link.updates.len())
    }

    pub(super) fn wake_with(&mut self, waker: &Waker) {
        self.link.iter_mut().for_each(|link| link.waker = Some(waker.clone()));
    }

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

    pub(super) fn next(&mut self, now: Instant) -> Option<FromAgent> {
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
            return Some(FromAgent::Victims(victims.clone().into_iter().collect()));
        }
        // Summaries are sent once, so they are not spent on a stream that may yet be refused.
        let summary = self.summaries.pop_front_if(|_| link.is_accepted);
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
