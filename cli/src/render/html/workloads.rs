//! The report's list of workloads. Each row opens to its plots and its reasons.

use std::iter;

use headroom_api::WorkloadRef;
use headroom_model::Amount;
use maud::{Markup, html};

use super::plot;
use crate::view::report::{
    AutoReadiness, Container, Report, Sums, Totals, Workload,
    amounts::{counted, money, rounded},
    grade,
};

impl AutoReadiness {
    const ALL: [Self; 4] = [Self::Safe, Self::NeedsALook, Self::Early, Self::InAuto];

    const fn label(self) -> &'static str {
        match self {
            Self::Safe => "Safe for Auto",
            Self::InAuto => "In Auto",
            Self::Early => "Too early",
            Self::NeedsALook => "Needs a look",
        }
    }

    /// Its class in the style sheet.
    const fn class(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::InAuto => "auto",
            Self::Early => "early",
            Self::NeedsALook => "look",
        }
    }
}

pub(super) fn section(report: &Report) -> Markup {
    let count = |verdict| {
        report.workloads.iter().filter(|workload| workload.readiness.verdict == verdict).count()
    };
    html! {
        section #workloads {
            header {
                h2 { "Workloads" }
                // The style sheet does the filtering, so that the page needs no script.
                nav.filter aria-label="Show" {
                    label { input type="radio" name="show" checked; "All " small { (report.workloads.len()) } }
                    @for verdict in AutoReadiness::ALL.into_iter().filter(|&verdict| count(verdict) > 0) {
                        label {
                            input type="radio" name="show" id={"show-" (verdict.class())};
                            (verdict.label()) " " small { (count(verdict)) }
                        }
                    }
                }
            }
            div.card {
                div.columns.heads {
                    span { "Workload" } span { "Grade" } span { "CPU requests" } span { "Memory requests" }
                    span.number { "Saves a month" } span {}
                }
                @for (index, workload) in report.workloads.iter().enumerate() {
                    (row(workload, index == 0))
                }
            }
        }
    }
}

pub(super) fn name(workload: &Workload) -> Markup {
    let WorkloadRef { kind, name } = &workload.reference;
    html! {
        b { (name) } " "
        small { (kind) " in " (workload.namespace) }
    }
}

/// Shows the change from the user's size to the one that Auto would reach, as savings count it.
pub(super) fn change<A: Amount>(totals: Totals<A>) -> Markup {
    shift(totals.original, totals.reachable)
}

pub(super) fn shift<A: Amount>(from: A, to: A) -> Markup {
    html! {
        @if from == A::default() {
            "–"
        } @else if from == to {
            (rounded(from))
        } @else {
            small { (rounded(from)) " → " } span.more[to > from] { (rounded(to)) }
        }
    }
}

fn row(workload: &Workload, open: bool) -> Markup {
    let (sums, verdict) = (Sums::of(iter::once(workload)), workload.readiness.verdict);
    html! {
        details class=(verdict.class()) open[open] {
            summary.columns {
                span.name { (name(workload)) }
                span { @if let Some(grade) = grade(&workload.status) { b.grade data-grade=(grade) { (grade) } } @else { "–" } }
                span { (change(sums.cpu)) }
                span { (change(sums.memory)) }
                span.number { (workload.savings().map_or_else(|| "–".into(), money)) }
                span.verdict { (verdict.label()) }
            }
            div.inside {
                @for container in &workload.containers { (plots(container)) }
                ul.checks {
                    @for (verdict, text) in &workload.readiness.checks {
                        li class=(verdict.class()) { (text) }
                    }
                }
                p.facts {
                    @if !workload.policy.is_empty() {
                        "Policy " (workload.policy)
                        @if let Some(mode) = workload.mode { ", in " (format!("{mode:?}")) }
                        " · " (workload.status.state) " · "
                    }
                    (counted(workload.status.pods.running as usize, "pod"))
                }
            }
        }
    }
}

fn plots(container: &Container) -> Markup {
    html! {
        h3 {
            "Container " (container.slot.container)
            @if let Some(class) = container.slot.node_class() { ", on nodes of class " (class) }
            @if let Some(ordinal) = container.slot.ordinal() { ", in pod " (ordinal) }
        }
        div.plots { (plot::figure("CPU", &container.cpu)) (plot::figure("Memory", &container.memory)) }
        @for rest in container.advice.iter().flat_map(|advice| &advice.out_of_reach) {
            p.facts { "Not counted: " (rest) "." }
        }
        @if let Some(advice) = &container.advice && let Some(memory) = advice.memory_use {
            p.facts {
                "Memory at its highest: " (memory) "."
                @if let Some(runtime) = &advice.runtime { " Runtime: " (runtime) "." }
            }
        }
    }
}
