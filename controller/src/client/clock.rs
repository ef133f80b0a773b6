//! Time that can be stored, and that never jumps.

use std::time::{Duration, SystemTime};

use headroom_model::Timestamp;
use http::header::DATE;
use jiff::fmt::rfc2822::DateTimeParser;
use kube::{Client, client::Body};
use tokio::time::Instant;

use crate::client::call::{self, CallError};

/// A `Date` header has whole seconds, and takes a while to arrive.
const TOLERANCE: Duration = Duration::from_secs(10);

/// Takes the time once and counts on from there, so that setting the system's clock cannot
/// end an observation period or a cooldown.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    started: Instant,
    wall: Timestamp,
}

impl Clock {
    pub(crate) fn start(wall: Timestamp) -> Self {
        Self { started: Instant::now(), wall }
    }

    pub(crate) fn now(self) -> Timestamp {
        self.wall + self.started.elapsed()
    }

    /// Sleeps until `time`, or for ever if there is none.
    pub(crate) async fn sleep_until(self, time: Option<Timestamp>) {
        match time {
            Some(time) if time <= self.now() => {}
            Some(time) => tokio::time::sleep(time.since(self.now())).await,
            None => std::future::pending().await,
        }
    }
}

/// The time that all replicas can agree on: this machine's, unless the API server's is far from it.
pub(crate) async fn cluster_time(client: &Client) -> Result<Timestamp, CallError> {
    let mut request = http::Request::new(Body::empty());
    *request.uri_mut() = http::Uri::from_static("/version");
    let response = call::with_deadline(client.send(request)).await?;
    let date = response.headers().get(DATE);
    let theirs = date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
    let own = wall_time();
    let is_far = |theirs: &Timestamp| own.since(*theirs).max(theirs.since(own)) > TOLERANCE;
    Ok(theirs.map(Timestamp::from).filter(is_far).unwrap_or(own))
}

pub(crate) fn wall_time() -> Timestamp {
    Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO)
}
