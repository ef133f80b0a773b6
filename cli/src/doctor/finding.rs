//! What a check comes to. Only a pass can be made without a fix.

use std::{collections::BTreeMap, fmt::Display};

use serde::Serialize;

use crate::{
    cluster::{Cluster, RequestError},
    output::{Cell, Tone},
};

const MOST_NAMES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Ok,
    Warning,
    Fault,
    Unchecked,
}

impl Verdict {
    pub(super) fn cell(self) -> Cell {
        match self {
            Self::Ok => Tone::Good.on("ok"),
            Self::Warning => Tone::Warning.on("warning"),
            Self::Fault => Tone::Bad.on("FAULT"),
            Self::Unchecked => Tone::Warning.on("unchecked"),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Finding {
    context: String,
    pub(super) check: &'static str,
    pub(super) verdict: Verdict,
    pub(super) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) fix: Option<String>,
}

/// Gathers the findings of one check.
pub(super) struct Check {
    name: &'static str,
    context: String,
    pub(super) findings: Vec<Finding>,
}

pub(super) type Outcome = Result<(), RequestError>;

impl Check {
    pub(super) fn new(name: &'static str, context: &str) -> Self {
        Self { name, context: context.into(), findings: Vec::new() }
    }

    /// A check that is cut short keeps what it found, and does not pass.
    pub(super) async fn run(
        name: &'static str,
        cluster: &Cluster,
        work: impl AsyncFnOnce(&mut Self) -> Outcome,
    ) -> Vec<Finding> {
        let mut check = Self::new(name, &cluster.context);
        if let Err(error) = work(&mut check).await {
            check.cut_short(&error);
        }
        check.findings
    }

    pub(super) fn cut_short(&mut self, error: &RequestError) {
        let text = error.to_string();
        let (cause, fix) = text.rsplit_once("; ").unwrap_or((&text, "run doctor again"));
        self.unchecked(cause, fix);
    }

    /// Passes, unless something was found.
    pub(super) fn otherwise(&mut self, message: impl Display) {
        if self.findings.is_empty() {
            self.pass(message);
        }
    }

    pub(super) fn pass(&mut self, message: impl Display) {
        self.add(Verdict::Ok, message, None);
    }

    pub(super) fn warning(&mut self, message: impl Display, fix: impl Display) {
        self.add(Verdict::Warning, message, Some(fix.to_string()));
    }

    pub(super) fn fault(&mut self, message: impl Display, fix: impl Display) {
        self.add(Verdict::Fault, message, Some(fix.to_string()));
    }

    pub(super) fn unchecked(&mut self, message: impl Display, fix: impl Display) {
        self.add(Verdict::Unchecked, message, Some(fix.to_string()));
    }

    fn add(&mut self, verdict: Verdict, message: impl Display, fix: Option<String>) {
        let (context, message) = (self.context.clone(), message.to_string());
        self.findings.push(Finding { context, check: self.name, verdict, message, fix });
    }
}

/// Each problem once, with a few of those that have it, so that a thousand nodes give one line.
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
