//! Spaces out token reviews, so that neither a failover nor a flood of bad tokens swamps the API server.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

/// 200 reviews a second bring 5,000 agents back within half a minute.
const SPACING: Duration = Duration::from_millis(5);
/// Addresses whose last token was refused share a lane of their own, and so delay no one else.
const SUSPECTS_SPACING: Duration = Duration::from_millis(50);
const SUSPECTED_FOR: Duration = Duration::from_mins(1);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

type Peer = Option<IpAddr>;

#[derive(Default)]
pub(super) struct Pace(Mutex<Lanes>);

#[derive(Default)]
struct Lanes {
    /// The earliest time for the next review in each.
    usual: Option<Instant>,
    slow: Option<Instant>,
    /// When each was last refused. Reviews are paced, so this is bounded too.
    suspects: HashMap<Peer, Instant>,
}

impl Pace {
    fn lock(&self) -> MutexGuard<'_, Lanes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if the wait would be too long.
    pub(super) fn next_turn(&self, peer: Peer) -> Option<Instant> {
        let (mut lanes, now) = (self.lock(), Instant::now());
        let (next, spacing) = match lanes.suspects.get(&peer) {
            Some(&refused) if now - refused < SUSPECTED_FOR => (&mut lanes.slow, SUSPECTS_SPACING),
            _ => (&mut lanes.usual, SPACING),
        };
        let turn = Some(now).max(*next).filter(|&turn| turn - now < LONGEST_WAIT)?;
        *next = Some(turn + spacing);
        Some(turn)
    }

    pub(super) fn suspect(&self, peer: Peer) {
        let suspects = &mut self.lock().suspects;
        if suspects.len() == suspects.capacity() {
            suspects.retain(|_, refused| refused.elapsed() < SUSPECTED_FOR);
        }
        suspects.insert(peer, Instant::now());
    }

    /// A mesh or a NAT may put good agents behind the same address.
    pub(super) fn clear(&self, peer: Peer) {
        self.lock().suspects.remove(&peer);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn rush(pace: &Pace, peer: Peer) -> Vec<Instant> {
        (0..5000).filter_map(|_| pace.next_turn(peer)).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_rush_of_connections_is_spaced_out_and_the_excess_turned_away() {
        let pace = Pace::default();
        let turns = rush(&pace, None);
        assert_eq!(turns.len(), 400);
        assert!(turns.windows(2).all(|pair| pair[1] - pair[0] == SPACING));
        sleep(LONGEST_WAIT).await;
        assert_eq!(pace.next_turn(None), Some(Instant::now()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_bad_tokens_delays_no_other_address() {
        let [bad, good] = [1, 2].map(|host| Some(IpAddr::from([192, 0, 2, host])));
        let pace = Pace::default();
        pace.suspect(bad);
        assert_eq!(rush(&pace, bad).len(), 40);
        assert_eq!(pace.next_turn(good), Some(Instant::now()));
        sleep(SUSPECTED_FOR).await;
        assert_eq!(rush(&pace, bad).len(), 400);
    }
}
