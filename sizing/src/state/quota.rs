//! How much of a namespace's quotas a pod may grow into.

use std::time::Duration;

use foldhash::HashMap;
use headroom_model::{Allotment, Amount, Namespace, PodUid, Size, Timestamp};

use crate::{
    facts::{PodRef, Quota},
    state::Pod,
};

/// How long a reservation lasts. A write that timed out, or that no quota covers, never shows.
const SHOWN_WITHIN: Duration = Duration::from_secs(10);

/// What a pod's quotas have left. They do not bound a value that is not set.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct QuotaRoom {
    pub(crate) left: Size,
    /// What is left after reserving room for one more pod, which a rollout needs.
    pub(crate) spare: Size,
}

/// The quotas of each namespace that has any, and the growth that they do not show yet.
#[derive(Debug, Default)]
pub(crate) struct QuotaReservations(HashMap<Namespace, Usage>);

#[derive(Debug, Default)]
struct Usage {
    /// Each quota, with the room reserved in it for one more of the largest pod that would fit.
    quotas: Vec<(Quota, Size)>,
    reservations: Vec<Reservation>,
}

/// Growth that has been sent, and that the quotas may not show yet. The answer to a resize can
/// overtake their update, and the same room must not be given out again.
#[derive(Debug)]
struct Reservation {
    pod: PodUid,
    growth: Size,
    /// When the reservation expires, or `None` until the write has been answered.
    shown_by: Option<Timestamp>,
}

impl Reservation {
    fn is_open(&self, now: Timestamp) -> bool {
        self.shown_by.is_none_or(|at| now < at)
    }
}

impl QuotaReservations {
    /// Replaces a namespace's quotas. Their status is taken to include every answered write.
    pub(crate) fn set(
        &mut self,
        namespace: &Namespace,
        quotas: &[Quota],
        pods: &[&Pod],
        now: Timestamp,
    ) {
        self.0.remove(namespace);
        if quotas.is_empty() {
            return;
        }
        let kept = |quota: &Quota| {
            let covered = pods.iter().filter(|pod| pod.is_covered_by(quota));
            covered.map(|pod| one_more(pod, quota)).fold(Size::default(), Size::union)
        };
        let quotas = quotas.iter().map(|quota| (quota.clone(), kept(quota))).collect();
        self.0.insert(namespace.clone(), Usage { quotas, reservations: Vec::new() });
        for pod in pods {
            if let Some(write) = &pod.resize.in_doubt {
                self.reserve(&pod.facts.id, [&write.from, &write.to], now);
                self.conclude(&pod.facts.id, true, write.sent);
            }
            if let Some(write) = &pod.resize.write {
                self.reserve(&pod.facts.id, [&write.from, &write.to], now);
            }
        }
    }

    pub(crate) fn room(&self, pod: &Pod, now: Timestamp) -> QuotaRoom {
        let Some(usage) = self.0.get(&pod.facts.id.namespace) else { return QuotaRoom::default() };
        let unshown = usage.reservations.iter().filter(|reservation| reservation.is_open(now));
        let least = |one: Size, other: Size| one.union(other).at_most(one).at_most(other);
        let covering = usage.quotas.iter().filter(|(quota, _)| pod.is_covered_by(quota));
        covering.fold(QuotaRoom::default(), |room, (quota, kept)| {
            let left =
                unshown.clone().fold(quota.room, |left, reservation| left.less(reservation.growth));
            let spare = left.less(kept.union(one_more(pod, quota)));
            QuotaRoom { left: least(room.left, left), spare: least(room.spare, spare) }
        })
    }

    pub(crate) fn reserve(&mut self, pod: &PodRef, [from, to]: [&[Size]; 2], now: Timestamp) {
        let Some(Usage { reservations, .. }) = self.0.get_mut(&pod.namespace) else { return };
        reservations.retain(|reservation| reservation.is_open(now));
        for growth in from.iter().zip(to).map(|(from, to)| to.less(*from)) {
            reservations.push(Reservation { pod: pod.uid.clone(), growth, shown_by: None });
        }
    }

    /// Sets the expiry of the pod's open reservations, which is now if its write did not happen.
    pub(crate) fn conclude(&mut self, pod: &PodRef, may_have_happened: bool, now: Timestamp) {
        let Some(usage) = self.0.get_mut(&pod.namespace) else { return };
        let expiry = if may_have_happened { now + SHOWN_WITHIN } else { now };
        for reservation in usage.reservations.iter_mut().filter(|held| held.pod == pod.uid) {
            reservation.shown_by.get_or_insert(expiry);
        }
    }
}

/// Returns what another pod like this one would take, without the values that would not fit anyway.
fn one_more(pod: &Pod, quota: &Quota) -> Size {
    fn fitting<A: Amount>(size: Allotment<A>, room: Allotment<A>) -> Allotment<A> {
        Allotment {
            request: size.request.filter(|_| size.request <= room.request),
            limit: size.limit.filter(|_| size.limit <= room.limit),
        }
    }
    let size = pod.original_charge();
    Size { cpu: fitting(size.cpu, quota.room.cpu), memory: fitting(size.memory, quota.room.memory) }
}
