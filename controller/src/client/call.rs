//! One request to the API server, with a deadline.

use std::time::Duration;

use kube::core::Status;

const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{} (HTTP {})", .0.message, .0.code)]
    Refused(Box<Status>),
    #[error("the API server cannot be reached: {}", with_causes(.0))]
    Unreachable(Box<kube::Error>),
    #[error("the API server did not answer within {DEADLINE:?}")]
    TimedOut,
    #[error("this replica's lease has run out")]
    NotLeader,
}

impl CallError {
    /// Whether someone else wrote or created the object first.
    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused(status) if status.code == 409)
    }

    /// Whether the same request may succeed later.
    pub(crate) fn may_pass(&self) -> bool {
        !matches!(self, Self::Refused(status) if status.code < 500 && status.code != 429)
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused(status) if status.code == 404)
    }
}

pub(crate) async fn with_deadline<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, CallError> {
    match tokio::time::timeout(DEADLINE, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(CallError::Refused(status)),
        Ok(Err(error)) => Err(CallError::Unreachable(Box::new(error))),
        Err(_) => Err(CallError::TimedOut),
    }
}

/// Joins the error with its causes, since a transport error says only "client error (Connect)".
fn with_causes(error: &kube::Error) -> String {
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    causes.skip(1).last().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}
