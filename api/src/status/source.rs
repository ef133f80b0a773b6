//! How the latest read of Prometheus or a VerticalPodAutoscaler went.

use super::{Conditions, conditions::Finding};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceState {
    /// With what was read, and from where.
    Available(String),
    /// With the cause and the fix. Nothing of that read was used.
    NoData(SourceProblem, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceProblem {
    NotAllowed,
    NotFound,
    Credentials,
    Unreachable,
    Slow,
    BadAnswer,
    Partial,
    Empty,
}

impl SourceState {
    pub(super) fn finding(&self) -> Finding {
        match self {
            Self::Available(message) => Finding::yes(Conditions::SOURCE_AVAILABLE, "Read", message),
            Self::NoData(problem, message) => {
                Finding::no(Conditions::SOURCE_AVAILABLE, problem.reason(), message)
            }
        }
    }
}

impl SourceProblem {
    const fn reason(self) -> &'static str {
        match self {
            Self::NotAllowed => "NotAllowed",
            Self::NotFound => "NotFound",
            Self::Credentials => "Credentials",
            Self::Unreachable => "Unreachable",
            Self::Slow => "Slow",
            Self::BadAnswer => "BadAnswer",
            Self::Partial => "Partial",
            Self::Empty => "Empty",
        }
    }
}
