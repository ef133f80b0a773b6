//! `kubectl headroom recommendations`.

use std::cmp::Ordering;

use anyhow::Result;
use headroom_api::{
    WorkloadRef, WorkloadSizing,
    status::{Conditions, Money, OutOfReach, Recommendation, Resources},
};
use serde::Serialize;

use super::{Flags, Listing, Snapshot};
use crate::{
    output::{Cell, Output, Placed, Row, Tone, shift},
    workload::label,
};

/// Show each container's current and recommended size
///
/// CPU and MEMORY are requests, from the current one to the one that Auto would reach. GRADE says how
/// much of the current request that frees, from A (under 20%) to F (80% or more, no request, or a
/// crash loop). A provisional row shows a guess from too little usage, and has no grade. What is
/// recommended but out of reach is said on standard error.
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The order of the rows
    #[arg(long, value_name = "KEY", default_value = "name")]
    sort_by: Order,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Order {
    Name,
    /// The largest first
    Savings,
    /// The worst first
    Grade,
    /// The highest first
    Confidence,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    super::show(options, &options.flags, out).await
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Advice {
    workload: WorkloadRef,
    policy: String,
    container: String,
    node_class: Option<String>,
    replicas: u32,
    original: Resources,
    current: Resources,
    recommended: Resources,
    reachable: Option<Resources>,
    out_of_reach: Vec<OutOfReach>,
    next: Resources,
    grade: String,
    confidence_percent: u32,
    provisional: bool,
    estimated_monthly_savings: Money,
}

impl Listing for Options {
    type Row = Advice;

    fn nothing(&self) -> &'static str {
        "No recommendations {}. `kubectl headroom status` says why."
    }

    fn rows(&self, snapshot: &Snapshot<'_>) -> Vec<Placed<Advice>> {
        snapshot.per_workload(|sizing| {
            let Some(status) = &sizing.status else { return Vec::new() };
            let ready = status.conditions.get(Conditions::READY);
            let advice = |it: &Recommendation| Advice {
                workload: sizing.spec.workload_ref.clone(),
                policy: sizing.spec.policy.clone(),
                container: it.container.clone(),
                node_class: it.node_class.clone(),
                replicas: it.replicas,
                original: it.original,
                current: it.current,
                recommended: it.recommended,
                reachable: it.reachable,
                out_of_reach: it.out_of_reach.clone(),
                next: it.next,
                grade: it.grade.clone(),
                confidence_percent: it.confidence_percent,
                provisional: ready.is_some_and(|it| it.reason == "InsufficientData"),
                estimated_monthly_savings: it.estimated_monthly_savings,
            };
            status.recommendations.iter().map(advice).collect()
        })
    }

    fn caveats(&self, sizing: &WorkloadSizing) -> Vec<String> {
        super::out_of_reach(sizing).collect()
    }

    fn order(&self, one: &Advice, other: &Advice) -> Ordering {
        let cents = |it: &Advice| it.estimated_monthly_savings.cents;
        match self.sort_by {
            Order::Name => Ordering::Equal,
            Order::Savings => cents(other).cmp(&cents(one)),
            Order::Grade => other.grade.cmp(&one.grade),
            Order::Confidence => other.confidence_percent.cmp(&one.confidence_percent),
        }
    }
}

/// A DaemonSet's container has a size for each class of node.
pub(crate) fn slot_name(container: &str, node_class: Option<&str>) -> String {
    node_class.map_or_else(|| container.into(), |class| format!("{container}@{class}"))
}

impl Row for Advice {
    const COLUMNS: &[&str] = &["WORKLOAD", "CONTAINER", "CPU", "MEMORY", "GRADE", "CONFIDENCE"];
    const WIDE: &[&str] = &["CPU-LIMIT", "MEMORY-LIMIT", "REPLICAS", "SAVINGS/MO", "POLICY"];

    fn cells(&self) -> Vec<Cell> {
        let reachable = self.reachable.filter(|_| !self.provisional);
        let (current, recommended) = (self.current, reachable.unwrap_or(self.recommended));
        let grade = match self.grade.as_str() {
            "A" | "B" => Tone::Good,
            "C" => Tone::Warning,
            "-" => Tone::Faint,
            _ => Tone::Bad,
        };
        let provisional = if self.provisional { " (provisional)" } else { "" };
        vec![
            label(&self.workload).into(),
            slot_name(&self.container, self.node_class.as_deref()).into(),
            shift(current.requests.cpu, recommended.requests.cpu).into(),
            shift(current.requests.memory, recommended.requests.memory).into(),
            grade.on(&self.grade),
            format!("{}%{provisional}", self.confidence_percent).into(),
            shift(current.limits.cpu, recommended.limits.cpu).into(),
            shift(current.limits.memory, recommended.limits.memory).into(),
            self.replicas.into(),
            String::from(self.estimated_monthly_savings).into(),
            (&self.policy).into(),
        ]
    }
}
