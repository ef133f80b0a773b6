//! What is known about the other end of one connection, and so how long it may stay.

use std::time::Duration;

use tokio::{sync::watch, time::timeout};

/// Enough for a handshake, the longest queue of token reviews, and a review.
const STRANGERS_STAY: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub(crate) struct Caller(watch::Sender<Standing>);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Standing {
    #[default]
    Stranger,
    Known {
        requests: usize,
    },
    Dismissed,
}

/// A request with a good credential. The connection is not idle while this lasts.
pub(crate) struct Vouched(Caller);

impl Caller {
    pub(crate) fn vouch(&self) -> Vouched {
        self.0.send_modify(|standing| match standing {
            Standing::Stranger => *standing = Standing::Known { requests: 1 },
            Standing::Known { requests } => *requests += 1,
            Standing::Dismissed => {}
        });
        Vouched(self.clone())
    }

    pub(super) fn dismiss(&self) {
        self.0.send_replace(Standing::Dismissed);
    }

    /// Whether it is still connected, and has yet to show a credential.
    pub(super) fn is_stranger(&self) -> bool {
        !self.0.is_closed() && *self.0.borrow() == Standing::Stranger
    }

    /// Completes when the connection is to be closed. It counts as open until this is dropped.
    pub(super) fn overstayed(&self, idle: Duration) -> impl Future<Output = ()> + use<> {
        let mut standing = self.0.subscribe();
        async move {
            loop {
                let patience = match *standing.borrow_and_update() {
                    Standing::Stranger => STRANGERS_STAY,
                    Standing::Known { requests: 0 } => idle,
                    Standing::Known { .. } => Duration::MAX,
                    Standing::Dismissed => return,
                };
                let Ok(Ok(())) = timeout(patience, standing.changed()).await else { return };
            }
        }
    }
}

impl Drop for Vouched {
    fn drop(&mut self) {
        self.0.0.send_modify(|standing| {
            if let Standing::Known { requests } = standing {
                *requests -= 1;
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use tokio::time::Instant;

    use super::*;

    const IDLE: Duration = Duration::from_mins(2);

    #[tokio::test(start_paused = true)]
    async fn a_caller_stays_while_a_request_vouches_for_it_and_then_only_for_the_idle_time() {
        let caller = Caller::default();
        let mut overstayed = pin!(caller.overstayed(IDLE));
        let request = caller.vouch();
        drop(caller.vouch());
        timeout(IDLE * 1000, &mut overstayed).await.unwrap_err();
        drop(request);
        let since = Instant::now();
        overstayed.await;
        assert_eq!(since.elapsed(), IDLE);
    }
}
