//! What is known about the other end of one connection, and so how long it may stay.

use std::time::Duration;

use tokio::{sync::watch, time::timeout};

/// Enough for a handshake, the longest queue of token reviews, and a review.
const ANONYMOUS_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub(crate) struct Caller(watch::Sender<State>);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Anonymous,
    Known {
        requests: usize,
    },
    Closed,
}

/// Marks a request with a good credential. The connection is not idle while this lasts.
pub(crate) struct Authenticated(Caller);

impl Caller {
    pub(crate) fn authenticate(&self) -> Authenticated {
        self.0.send_modify(|state| match state {
            State::Anonymous => *state = State::Known { requests: 1 },
            State::Known { requests } => *requests += 1,
            State::Closed => {}
        });
        Authenticated(self.clone())
    }

    pub(super) fn close(&self) {
        self.0.send_replace(State::Closed);
    }

    /// Whether it is still connected, and has yet to show a credential.
    pub(super) fn is_anonymous(&self) -> bool {
        !self.0.is_closed() && *self.0.borrow() == State::Anonymous
    }

    /// Completes when the connection is to be closed. It counts as open until this is dropped.
    pub(super) fn timed_out(&self, idle: Duration) -> impl Future<Output = ()> + use<> {
        let mut state = self.0.subscribe();
        async move {
            loop {
                let patience = match *state.borrow_and_update() {
                    State::Anonymous => ANONYMOUS_TIMEOUT,
                    State::Known { requests: 0 } => idle,
                    State::Known { .. } => Duration::MAX,
                    State::Closed => return,
                };
                let Ok(Ok(())) = timeout(patience, state.changed()).await else { return };
            }
        }
    }
}

impl Drop for Authenticated {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| {
            if let State::Known { requests } = state {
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
    async fn a_caller_stays_while_it_has_an_authenticated_request_and_then_only_for_the_idle_time()
    {
        let caller = Caller::default();
        let mut timed_out = pin!(caller.timed_out(IDLE));
        let request = caller.authenticate();
        drop(caller.authenticate());
        timeout(IDLE * 1000, &mut timed_out).await.unwrap_err();
        drop(request);
        let since = Instant::now();
        timed_out.await;
        assert_eq!(since.elapsed(), IDLE);
    }
}
