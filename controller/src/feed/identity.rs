//! Finds out which node a token speaks for.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use headroom_model::{NodeName, Timestamp};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus};
use kube::{Api, Client, api::PostParams};
use serde::Deserialize;
use tokio::time::Instant;
use tonic::{Code, Status};

use crate::{
    call::{self, CallError},
    clock::wall_time,
    names,
};

const NODE_NAME: &str = "authentication.kubernetes.io/node-name";
/// A review happens only on connecting, so this is how long a revoked token can go on being used.
const LONGEST_STREAM: Duration = Duration::from_hours(1);
/// 200 reviews a second bring 5,000 agents back within half a minute.
const REVIEW_SPACING: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Identity {
    pub(super) node: NodeName,
    pub(super) valid_for: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the token is not valid for the audience {audience}: {0}", audience = names::FEED_AUDIENCE)]
    Invalid(String),
    #[error("the token has expired by the controller's clock")]
    Expired,
    #[error("the token belongs to {found}, and only {expected} may report")]
    WrongAccount { found: String, expected: String },
    #[error("the token names no node; use a projected token of a pod that runs on one")]
    NoNode,
    #[error("too many agents are connecting at once; try again")]
    Busy,
    #[error("the token could not be reviewed: {0}")]
    Unreviewed(#[from] CallError),
}

impl Refusal {
    pub(super) const fn reason(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "InvalidToken",
            Self::Expired => "ExpiredToken",
            Self::WrongAccount { .. } => "WrongAccount",
            Self::NoNode => "NoNode",
            Self::Busy => "Busy",
            Self::Unreviewed(_) => "Unreviewed",
        }
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::Invalid(_) | Refusal::Expired => Code::Unauthenticated,
            Refusal::WrongAccount { .. } | Refusal::NoNode => Code::PermissionDenied,
            Refusal::Busy => Code::ResourceExhausted,
            Refusal::Unreviewed(_) => Code::Unavailable,
        };
        Self::new(code, refusal.to_string())
    }
}

pub(crate) struct Reviewer {
    reviews: Api<TokenReview>,
    account: String,
    pace: Pace,
}

impl Reviewer {
    pub(crate) fn new(client: Client, namespace: &str) -> Self {
        Self {
            reviews: Api::all(client),
            account: format!("system:serviceaccount:{namespace}:{}", names::AGENT_ACCOUNT),
            pace: Pace(Mutex::new(Instant::now())),
        }
    }

    pub(super) async fn identify(&self, token: &str) -> Result<Identity, Refusal> {
        tokio::time::sleep_until(self.pace.next_turn().ok_or(Refusal::Busy)?).await;

        let audiences = Some(vec![names::FEED_AUDIENCE.to_owned()]);
        let spec = TokenReviewSpec { audiences, token: Some(token.to_owned()) };
        let review = TokenReview { spec, ..TokenReview::default() };
        let review =
            call::with_deadline(self.reviews.create(&PostParams::default(), &review)).await?;
        let node = self.node_of(review.status.unwrap_or_default())?;
        match expiry(token).map_or(LONGEST_STREAM, |expiry| expiry.since(wall_time())) {
            Duration::ZERO => Err(Refusal::Expired),
            left => Ok(Identity { node, valid_for: left.min(LONGEST_STREAM) }),
        }
    }

    fn node_of(&self, review: TokenReviewStatus) -> Result<NodeName, Refusal> {
        // An authenticator that knows nothing of audiences accepts the token and lists none.
        let for_us = review.audiences.iter().flatten().any(|name| name == names::FEED_AUDIENCE);
        if review.authenticated != Some(true) || !for_us {
            return Err(Refusal::Invalid(review.error.unwrap_or_else(|| "not accepted".into())));
        }
        let user = review.user.unwrap_or_default();
        let found = user.username.unwrap_or_default();
        if found != self.account {
            return Err(Refusal::WrongAccount { found, expected: self.account.clone() });
        }
        match user.extra.unwrap_or_default().get(NODE_NAME).map(Vec::as_slice) {
            Some([node]) if !node.is_empty() => Ok(node.as_str().into()),
            _ => Err(Refusal::NoNode),
        }
    }
}

/// A review does not say when the token expires, but it has vouched for the token's own claims.
fn expiry(token: &str) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Claims {
        exp: u64,
    }
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Some(Timestamp::from_unix_seconds(serde_json::from_slice::<Claims>(&claims).ok()?.exp))
}

/// The earliest time for the next review.
struct Pace(Mutex<Instant>);

impl Pace {
    fn next_turn(&self) -> Option<Instant> {
        let mut next = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let turn = Some(now.max(*next)).filter(|&turn| turn - now < LONGEST_WAIT)?;
        *next = turn + REVIEW_SPACING;
        Some(turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_rush_of_connections_is_spaced_out_and_the_excess_turned_away() {
        let pace = Pace(Mutex::new(Instant::now()));
        let turns: Vec<_> = (0..5000).filter_map(|_| pace.next_turn()).collect();
        assert_eq!(turns.len(), 400);
        assert!(turns.windows(2).all(|pair| pair[1] - pair[0] == REVIEW_SPACING));
        tokio::time::sleep(LONGEST_WAIT).await;
        assert_eq!(pace.next_turn(), Some(Instant::now()));
    }
}
