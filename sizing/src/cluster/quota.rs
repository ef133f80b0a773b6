//! Growth that has been sent, and that its namespace's quota does not show yet.
//!
//! The answer to a resize can overtake the quota's own update. The same room would then be given
//! out again, and the API server would refuse that.

use std::time::Duration;

use foldhash::HashMap;
use headroom_model::{Namespace, Size, Timestamp};

use crate::{facts::PodRef, pod::Write};

/// For a write that timed out, and so may never show.
const SHOWN_WITHIN: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Draws(HashMap<Namespace, Vec<Draw>>);

#[derive(Debug)]
struct Draw {
    pod: PodRef,
    sent: Timestamp,
    growth: Size,
}

impl Draws {
    /// What is really left of the `room` that the namespace's quotas show.
    pub(super) fn left(&self, namespace: &Namespace, room: Size, now: Timestamp) -> Size {
        let draws = self.0.get(namespace).into_iter().flatten();
        let unshown = draws.filter(|draw| now.since(draw.sent) < SHOWN_WITHIN);
        unshown.fold(room, |room, draw| room.less(draw.growth))
    }

    pub(super) fn add(&mut self, pod: &PodRef, Write { from, to, sent, .. }: &Write) {
        let draws = self.0.entry(pod.namespace.clone()).or_default();
        draws.retain(|draw| sent.since(draw.sent) < SHOWN_WITHIN);
        for (from, to) in from.iter().zip(to) {
            draws.push(Draw { pod: pod.clone(), sent: *sent, growth: to.less(*from) });
        }
    }

    /// For a write that did not happen.
    pub(super) fn refund(&mut self, pod: &PodRef, sent: Timestamp) {
        if let Some(draws) = self.0.get_mut(&pod.namespace) {
            draws.retain(|draw| (&draw.pod, draw.sent) != (pod, sent));
        }
    }

    /// For a namespace whose quotas have been heard from anew.
    pub(super) fn settle(&mut self, namespace: &Namespace) {
        self.0.remove(namespace);
    }
}
