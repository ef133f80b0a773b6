//! Spaces out token reviews, so that neither a failover nor a flood of bad tokens swamps the API server.

use std::{
    net::IpAddr,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use foldhash::HashMap;
use tokio::{
    sync::{self, Semaphore},
    time::{Instant, sleep_until},
};

/// 400 reviews a second bring 5,000 agents back in 13 seconds.
const SPACING: Duration = Duration::from_micros(2500);
/// More than the port lets wait. One that was turned away here would repeat its handshake.
const PLACES: usize = 8000;
/// Addresses whose last token was refused share a queue of their own, and so delay no one else.
const SUSPECTS_SPACING: Duration = Duration::from_millis(50);
const SUSPECTS_PLACES: usize = 40;
const SUSPECTED_FOR: Duration = Duration::from_mins(1);
/// A busy runtime wakes a waiter late. This much of that is made up for.
const SLACK: Duration = Duration::from_millis(100);

type Peer = Option<IpAddr>;

#[derive(smart_default::SmartDefault)]
pub(super) struct ReviewLimiter {
    #[default(Queue::new(SPACING, PLACES))]
    usual: Queue,
    #[default(Queue::new(SUSPECTS_SPACING, SUSPECTS_PLACES))]
    slow: Queue,
    /// When each was last refused. Reviews are paced, so this is bounded too.
    suspects: Mutex<HashMap<Peer, Instant>>,
}

struct Queue {
    spacing: Duration,
    places: Semaphore,
    /// The lock is the queue: it is fair, and a waiter that gives up leaves no gap.
    next_turn: sync::Mutex<Instant>,
}

impl Queue {
    fn new(spacing: Duration, places: usize) -> Self {
        Self { spacing, places: Semaphore::new(places), next_turn: Instant::now().into() }
    }

    /// Waits for a turn. Returns false if the queue is full, or if the caller no longer `belongs`
    /// here.
    async fn queue(&self, belongs: impl Fn() -> bool) -> bool {
        let Some(_place) = self.places.try_acquire().ok().filter(|_| belongs()) else {
            return false;
        };
        let mut next_turn = self.next_turn.lock().await;
        if !belongs() {
            return false;
        }
        let turn = *next_turn + next_turn.elapsed().saturating_sub(SLACK);
        sleep_until(turn).await;
        *next_turn = turn + self.spacing;
        true
    }
}

impl ReviewLimiter {
    fn suspects(&self) -> MutexGuard<'_, HashMap<Peer, Instant>> {
        self.suspects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a turn, unless too many are waiting. Returns whether it got one.
    pub(super) async fn admits(&self, peer: Peer) -> bool {
        let is_trusted =
            || self.suspects().get(&peer).is_none_or(|refused| refused.elapsed() >= SUSPECTED_FOR);
        self.usual.queue(is_trusted).await || self.slow.queue(|| true).await
    }

    pub(super) fn suspect(&self, peer: Peer) {
        let mut suspects = self.suspects();
        if suspects.len() == suspects.capacity() {
            suspects.retain(|_, refused| refused.elapsed() < SUSPECTED_FOR);
        }
        suspects.insert(peer, Instant::now());
    }

    /// Trusts the address again, since a mesh or a NAT may put good agents behind it.
    pub(super) fn clear(&self, peer: Peer) {
        self.suspects().remove(&peer);
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const BAD: Peer = Some(IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1)));

    /// Those that the slack lets through both queues with no wait, after a quiet time.
    const BURST: usize = 41 + 3;

    /// How many of `count` at once are admitted, and in how many seconds.
    async fn rush(limiter: &ReviewLimiter, peer: Peer, count: usize) -> (usize, u64) {
        let began = Instant::now();
        let verdicts = join_all((0..count).map(|_| limiter.admits(peer))).await;
        (verdicts.into_iter().filter(|&admitted| admitted).count(), began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_whole_cluster_is_spaced_out_and_none_of_it_turned_away() {
        let limiter = ReviewLimiter::default();
        assert_eq!(rush(&limiter, None, 5000).await, (5000, 12));
        sleep(Duration::from_hours(1)).await;
        assert_eq!(rush(&limiter, None, 20_000).await, (PLACES + SUSPECTS_PLACES + BURST, 20));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_bad_tokens_delays_no_other_address() {
        let limiter = ReviewLimiter::default();
        let other = async {
            sleep(Duration::from_millis(20)).await;
            limiter.suspect(BAD);
            rush(&limiter, None, 1).await
        };
        let ((flood, _), other) = tokio::join!(rush(&limiter, BAD, 5000), other);
        // The others had their turns before the refusal.
        assert_eq!(flood, SUSPECTS_PLACES + 11);
        assert_eq!(other, (1, 0));
        sleep(SUSPECTED_FOR).await;
        assert_eq!(rush(&limiter, BAD, 5000).await.0, 5000);
    }
}
