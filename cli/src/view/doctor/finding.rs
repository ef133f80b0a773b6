//! What a check comes to. Only a pass can be made without a fix.

use std::{collections::BTreeMap, fmt::Display};

use futures::future::LocalBoxFuture;
use serde::Serialize;

use super::Installation;
use crate::{
    cluster::{Object, full_name},
    problem::Problem,
};

const MOST_NAMES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CheckStatus {
    Ok,
    Warning,
    Fault,
    Unchecked,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Finding {
    pub(crate) context: String,
    pub(crate) check: &'static str,
    #[serde(rename = "verdict")]
    pub(crate) status: CheckStatus,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fix: Option<String>,
}

/// Gathers the findings of one check.
pub(super) struct Check {
    name: &'static str,
    pub(super) findings: Vec<Finding>,
}

/// What a check says if it found nothing, or why it was cut short.
pub(super) type Outcome = Result<String, Problem>;

impl Check {
    pub(super) const fn new(name: &'static str) -> Self {
        Self { name, findings: Vec::new() }
    }

    /// Runs a check. One that is cut short keeps what it found, and does not pass.
    pub(super) fn run<'a>(
        name: &'static str,
        install: &'a Installation,
        work: impl AsyncFnOnce(&mut Self, &Installation) -> Outcome + 'a,
    ) -> LocalBoxFuture<'a, Vec<Finding>> {
        Box::pin(async move {
            let mut check = Self::new(name);
            match work(&mut check, install).await {
                Ok(message) => check.pass(message),
                Err(error) => check.cut_short(error),
            }
            check.findings
        })
    }

    pub(super) fn cut_short(&mut self, Problem { cause, fix, .. }: Problem) {
        self.unchecked(cause, fix.as_deref().unwrap_or("run doctor again"));
    }

    /// Passes, unless something was found.
    pub(super) fn pass(&mut self, message: impl Display) {
        if self.findings.is_empty() {
            self.add(CheckStatus::Ok, Problem::without_fix(message));
        }
    }

    pub(super) fn warning(&mut self, message: impl Display, fix: impl Display) {
        self.add(CheckStatus::Warning, Problem::new(message, fix));
    }

    pub(super) fn fault(&mut self, message: impl Display, fix: impl Display) {
        self.add(CheckStatus::Fault, Problem::new(message, fix));
    }

    pub(super) fn unchecked(&mut self, message: impl Display, fix: impl Display) {
        self.add(CheckStatus::Unchecked, Problem::new(message, fix));
    }

    /// Adds each problem once, with the names of the objects that have it.
    pub(super) fn each<'a, K: Object>(
        &mut self,
        status: CheckStatus,
        found: impl IntoIterator<Item = (&'a K, Problem)>,
    ) {
        let named = found.into_iter().map(|(object, problem)| (full_name(object), problem));
        for (names, problem) in grouped(named) {
            self.add(status, Problem { cause: format!("{names}: {}", problem.cause), ..problem });
        }
    }

    pub(super) fn add(&mut self, status: CheckStatus, problem: Problem) {
        let (context, Problem { cause: message, fix, .. }) = (String::new(), problem);
        self.findings.push(Finding { context, check: self.name, status, message, fix });
    }
}

/// Pairs each problem with a few of the names that have it, so that a thousand nodes give one line.
pub(super) fn grouped<P: Ord>(
    problems: impl IntoIterator<Item = (impl Into<String>, P)>,
) -> impl Iterator<Item = (String, P)> {
    let mut groups = BTreeMap::<P, Vec<String>>::new();
    for (name, problem) in problems {
        groups.entry(problem).or_default().push(name.into());
    }
    groups.into_iter().map(|(problem, names)| (some_of(&names), problem))
}

pub(super) fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMES).filter(|(_, rest)| !rest.is_empty()) {
        Some((first, rest)) => format!("{} and {} more", first.join(", "), rest.len()),
        None => names.join(", "),
    }
}
