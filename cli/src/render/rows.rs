//! The columns of each listing.

use headroom_model::{Allotment, Amount, Size};
use itertools::Itertools;
use serde::Serialize;

use headroom_sizing::record::Slot;

use super::{Cell, Table, Tone};
use crate::{
    cluster::{UNMANAGED, label},
    view::{
        Reason,
        doctor::{CheckStatus, Finding},
        history::HistoryRow,
        live::EventRow,
        preview::PreviewRow,
        recommendations::RecommendationRow,
        status::StatusRow,
        version::Component,
    },
};

/// An item of a listing, as a row of a table.
pub(crate) trait Row: Serialize {
    const COLUMNS: &[&str];
    /// The columns that `-o wide` adds.
    const WIDE: &[&str] = &[];

    /// One for each of `COLUMNS`, and then of `WIDE`.
    fn cells(&self) -> Vec<Cell>;
}

impl Row for StatusRow {
    const COLUMNS: &[&str] =
        &["WORKLOAD", "POLICY", "MODE", "STATE", "RESIZED", "CPU", "MEMORY", "PROBLEMS"];
    const WIDE: &[&str] = &["SAVINGS/MO", "CHANGE", "MESSAGE"];

    fn cells(&self) -> Vec<Cell> {
        let tone = match self.state.as_str() {
            "Monitoring" | "Recommending" | "Observing" => Tone::Good,
            UNMANAGED | "NoPods" => Tone::Faint,
            "AwaitingPromotion" => Tone::Warning,
            _ => Tone::Plain,
        };
        let reasons = self.problems.iter().map(|problem| &problem.reason).join(",");
        let message = self.problems.first().map_or(&self.message, |problem| &problem.message);
        vec![
            Cell::or_dash(self.workload.as_ref().map(label)),
            (&self.policy).into(),
            Cell::or_dash(self.mode.map(|mode| format!("{mode:?}"))),
            tone.on(&self.state),
            format!("{}/{}", self.pods.resized, self.pods.running).into(),
            Cell::or_dash(self.requests.as_ref().map(|requests| &requests.cpu)),
            Cell::or_dash(self.requests.as_ref().map(|requests| &requests.memory)),
            if reasons.is_empty() { "-".into() } else { Tone::Bad.on(reasons) },
            Cell::or_dash(self.estimated_monthly_savings.map(String::from)),
            Cell::or_dash(self.change.as_ref()),
            message.into(),
        ]
    }
}

impl Row for RecommendationRow {
    const COLUMNS: &[&str] = &["WORKLOAD", "CONTAINER", "CPU", "MEMORY", "GRADE", "CONFIDENCE"];
    const WIDE: &[&str] = &["CPU-LIMIT", "MEMORY-LIMIT", "REPLICAS", "SAVINGS/MO", "POLICY"];

    fn cells(&self) -> Vec<Cell> {
        let reachable = self.reachable.filter(|_| !self.provisional);
        let (current, recommended) = (self.current, reachable.unwrap_or(self.recommended));
        let provisional = if self.provisional { " (provisional)" } else { "" };
        vec![
            label(&self.workload).into(),
            Slot::new(&self.container, self.node_class.as_deref(), self.ordinal).to_string().into(),
            shift(current.requests.cpu, recommended.requests.cpu).into(),
            shift(current.requests.memory, recommended.requests.memory).into(),
            grade(&self.grade),
            format!("{}%{provisional}", self.confidence_percent).into(),
            shift(current.limits.cpu, recommended.limits.cpu).into(),
            shift(current.limits.memory, recommended.limits.memory).into(),
            self.replicas.into(),
            String::from(self.estimated_monthly_savings).into(),
            (&self.policy).into(),
        ]
    }
}

impl Row for HistoryRow {
    const COLUMNS: &[&str] = &["TIME", "WORKLOAD", "CONTAINER", "ACTION", "CAUSE", "CPU", "MEMORY"];
    const WIDE: &[&str] = &["POLICY"];

    fn cells(&self) -> Vec<Cell> {
        let (from, to) = (Size::from(self.from), Size::from(self.to));
        let tone = if self.cause.is_some() { Tone::Warning } else { Tone::Plain };
        vec![
            format!("{:.0}", self.time).into(),
            label(&self.workload).into(),
            (&self.container).into(),
            tone.on(self.action),
            Cell::or_dash(self.cause.as_ref()),
            change(from.cpu, to.cpu).into(),
            change(from.memory, to.memory).into(),
            (&self.policy).into(),
        ]
    }
}

impl Row for Component {
    const COLUMNS: &[&str] = &["COMPONENT", "VERSION"];
    const WIDE: &[&str] = &["IMAGE"];

    fn cells(&self) -> Vec<Cell> {
        vec![self.name.into(), Cell::or_dash(self.version.as_ref()), (&self.image).into()]
    }
}

impl Row for EventRow {
    const COLUMNS: &[&str] = &["TIME", "KIND", "POD", "CONTAINER", "MESSAGE"];

    fn cells(&self) -> Vec<Cell> {
        vec![
            format!("{:.0}", self.time).into(),
            if self.warning { Tone::Warning } else { Tone::Plain }.on(&self.kind),
            (&self.pod).into(),
            Cell::or_dash(self.container.as_ref()),
            (&self.message).into(),
        ]
    }
}

impl Row for PreviewRow {
    const COLUMNS: &[&str] = &["POD", "CONTAINER", "CPU", "MEMORY", "STATUS"];
    const WIDE: &[&str] = &["WORKLOAD", "NODE", "MESSAGE"];

    fn cells(&self) -> Vec<Cell> {
        let (current, next) = (Size::from(self.sizes.current), Size::from(self.sizes.next));
        vec![
            (&self.pod).into(),
            (&self.sizes.container).into(),
            change(current.cpu, next.cpu).into(),
            change(current.memory, next.memory).into(),
            pod_status(&self.reason),
            label(&self.workload).into(),
            Cell::or_dash(self.node.as_ref()),
            (&self.reason.message).into(),
        ]
    }
}

pub(super) fn grade(grade: &str) -> Cell {
    match grade {
        "A" | "B" => Tone::Good.on(grade),
        "C" => Tone::Warning.on(grade),
        "-" => Tone::Faint.on(grade),
        _ => Tone::Bad.on(grade),
    }
}

pub(super) fn pod_status(Reason { reason, .. }: &Reason) -> Cell {
    match reason.as_str() {
        "UpToDate" => Tone::Good.on(reason),
        "Due" | "Resizing" | "OnTrial" | "RecommendOnly" => reason.into(),
        _ => Tone::Warning.on(reason),
    }
}

/// Lays out what `doctor` found in one cluster, with each fix on a line of its own.
pub(crate) fn findings(findings: &[Finding]) -> Table {
    let mut table = Table::default();
    for Finding { status, check, message, fix, .. } in findings {
        let status = match status {
            CheckStatus::Ok => Tone::Good.on("ok"),
            CheckStatus::Warning => Tone::Warning.on("warning"),
            CheckStatus::Fault => Tone::Bad.on("FAULT"),
            CheckStatus::Unchecked => Tone::Warning.on("unchecked"),
        };
        table.push([status, check.into(), message.into()]);
        if let Some(fix) = fix {
            table.push(["", "", &format!("fix: {fix}")]);
        }
    }
    table
}

/// Writes a request or a limit: `500m -> 200m`, or `500m` if it stays, or `-` if it is not set.
pub(super) fn shift<A: Amount>(from: Option<A>, to: Option<A>) -> String {
    let [from_text, to_text] =
        [from, to].map(|amount| amount.map_or("-".into(), |set| set.to_string()));
    if from == to { from_text } else { format!("{from_text} -> {to_text}") }
}

/// Writes both, as request/limit: `500m/1 -> 200m/1`.
fn change<A: Amount>(from: Allotment<A>, to: Allotment<A>) -> String {
    if from == to { from.to_string() } else { format!("{from} -> {to}") }
}
