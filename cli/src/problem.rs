//! Errors and warnings, as values.

use std::{
    fmt::Display,
    sync::{Arc, mpsc},
};

use itertools::Itertools;
use serde::Serialize;

/// An error or a finding, with the way to fix it. `anyhow` carries it, and adds where it happened.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{}", [cause].into_iter().chain(fix).join("; "))]
pub(crate) struct Problem {
    pub(crate) cause: String,
    pub(crate) fix: Option<String>,
    /// The HTTP status, if the API server refused a request.
    pub(crate) code: Option<u16>,
    /// The API server gave no answer at all.
    pub(crate) is_unreachable: bool,
}

impl Problem {
    pub(crate) fn new(cause: impl Display, fix: impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..Self::without_fix(cause) }
    }

    pub(crate) fn without_fix(cause: impl Display) -> Self {
        Self { cause: cause.to_string(), fix: None, code: None, is_unreachable: false }
    }

    pub(crate) fn unreachable(cause: impl Display, fix: impl Display) -> Self {
        Self { is_unreachable: true, ..Self::new(cause, fix) }
    }

    /// Finds the problem that an error carries, or makes one of its words.
    pub(crate) fn behind(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::without_fix(format!("{error:#}")))
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }
}

/// Makes a [`Problem`] of a cause and a fix. A literal cause and the fix are format strings.
macro_rules! problem {
    ($cause:literal, $($fix:tt)+) => { $crate::problem::Problem::new(format!($cause), format!($($fix)+)) };
    ($cause:expr, $($fix:tt)+) => { $crate::problem::Problem::new($cause, format!($($fix)+)) };
}

/// Returns a [`problem!`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($problem:tt)+) => { anyhow::ensure!($condition, $crate::problem::problem!($($problem)+)) };
}

pub(crate) use {problem, require};

/// Something that the user should know, and that does not end the command.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Warning {
    pub(crate) message: String,
    /// Part of the work was not done.
    pub(crate) is_failure: bool,
}

/// Where warnings go: to standard error for a command, and into the result for a view.
#[derive(Clone)]
pub(crate) struct Reporter(pub(crate) Arc<dyn Fn(Warning) + Send + Sync>);

impl Reporter {
    /// Returns one that keeps its warnings, and where they can be taken from.
    pub(crate) fn collecting() -> (Self, mpsc::Receiver<Warning>) {
        let (sender, warnings) = mpsc::channel();
        (Self(Arc::new(move |warning| drop(sender.send(warning)))), warnings)
    }

    pub(crate) fn note(&self, message: impl Display) {
        self.0(Warning { message: message.to_string(), is_failure: false });
    }

    pub(crate) fn fail(&self, error: impl Display) {
        self.0(Warning { message: format!("error: {error:#}"), is_failure: true });
    }
}
