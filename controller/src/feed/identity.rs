//! Finds out which node a token speaks for.

use std::{net::IpAddr, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use headroom_model::{NodeName, Timestamp};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus};
use kube::{Api, Client, api::PostParams};
use serde::Deserialize;
use tonic::{Code, Status};

use super::review_limiter::ReviewLimiter;
use crate::{
    client::{
        call::{self, CallError},
        clock::{cluster_time, wall_time},
    },
    names,
};

const NODE_NAME: &str = "authentication.kubernetes.io/node-name";
/// A review happens only on connecting, so this is how long a revoked token can go on being used.
const LONGEST_STREAM: Duration = Duration::from_hours(1);

pub(super) struct Identity {
    pub(super) node: NodeName,
    pub(super) valid_for: Duration,
}

/// Why a stream is refused. A variant's name is the `reason` of `headroom_feed_refusals_total`.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub(super) enum Refusal {
    #[error("the token is not valid for the audience {audience}: {0}", audience = names::FEED_AUDIENCE)]
    InvalidToken(String),
    #[error("the token has expired")]
    ExpiredToken,
    #[error("the token belongs to {found}, and only {expected} may report")]
    WrongAccount { found: String, expected: String },
    #[error("the token names no node; use a projected token of a pod that runs on one")]
    NoNode,
    #[error("too many agents are connecting at once; try again")]
    Busy,
    #[error("the token could not be reviewed: {0}")]
    Unreviewed(#[from] CallError),
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::InvalidToken(_) | Refusal::ExpiredToken => Code::Unauthenticated,
            Refusal::WrongAccount { .. } | Refusal::NoNode => Code::PermissionDenied,
            Refusal::Busy => Code::ResourceExhausted,
            Refusal::Unreviewed(_) => Code::Unavailable,
        };
        Self::new(code, refusal.to_string())
    }
}

pub(crate) struct Reviewer {
    client: Client,
    account: String,
    limiter: ReviewLimiter,
}

impl Reviewer {
    pub(crate) fn new(client: Client, namespace: &str) -> Self {
        Self {
            client,
            account: format!("system:serviceaccount:{namespace}:{}", names::AGENT_ACCOUNT),
            limiter: ReviewLimiter::default(),
        }
    }

    pub(super) async fn identify(
        &self,
        token: &str,
        peer: Option<IpAddr>,
    ) -> Result<Identity, Refusal> {
        if !self.limiter.admits(peer).await {
            return Err(Refusal::Busy);
        }
        let verdict = self.review(token).await;
        match verdict {
            Ok(_) => self.limiter.clear(peer),
            Err(Refusal::Unreviewed(_)) => {}
            Err(_) => self.limiter.suspect(peer),
        }
        verdict
    }

    async fn review(&self, token: &str) -> Result<Identity, Refusal> {
        let audiences = Some(vec![names::FEED_AUDIENCE.to_owned()]);
        let spec = TokenReviewSpec { audiences, token: Some(token.to_owned()) };
        let review = TokenReview { spec, ..TokenReview::default() };
        let reviews = Api::<TokenReview>::all(self.client.clone());
        let review = call::with_deadline(reviews.create(&PostParams::default(), &review)).await?;
        let node = self.node_of(review.status.unwrap_or_default())?;
        let left_at = |now| expiry(token).map_or(LONGEST_STREAM, |expiry| expiry.since(now));
        let mut left = left_at(wall_time());
        if left.is_zero() {
            // The API server has just accepted it, so it may be this machine's clock that is wrong.
            left = left_at(cluster_time(&self.client).await?);
        }
        match left {
            Duration::ZERO => Err(Refusal::ExpiredToken),
            left => Ok(Identity { node, valid_for: left.min(LONGEST_STREAM) }),
        }
    }

    fn node_of(&self, review: TokenReviewStatus) -> Result<NodeName, Refusal> {
        // An authenticator that knows nothing of audiences accepts the token and lists none.
        let for_us = review.audiences.iter().flatten().any(|name| name == names::FEED_AUDIENCE);
        if review.authenticated != Some(true) || !for_us {
            return Err(Refusal::InvalidToken(
                review.error.unwrap_or_else(|| "not accepted".into()),
            ));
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

/// Reads when the token expires. A review does not say, but it has verified the token's claims.
fn expiry(token: &str) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Claims {
        exp: u64,
    }
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Some(Timestamp::from_unix_seconds(serde_json::from_slice::<Claims>(&claims).ok()?.exp))
}
