//! A [`Report`] as one HTML page that needs no network, script or other file.
//!
//! maud escapes all that is not the style sheet. The `dashboard` shares some of its parts.

pub(crate) mod dashboard;
mod nodes;
mod plot;
mod workloads;

use std::{cmp::Reverse, collections::BTreeMap};

use headroom_model::{Amount, Ratio};
use headroom_sizing::{outcome::Difference, record::Action};
use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::view::history;
use crate::view::report::{
    AutoReadiness, Report, Sums, Totals, Workload,
    amounts::{counted, grouped, in_utc, money, rounded, time},
};

const STYLE: &str =
    concat!(include_str!("../../../assets/base.css"), include_str!("../../../assets/report.css"));
const INCIDENTS_SHOWN: usize = 200;

pub(crate) fn render(report: &Report) -> Markup {
    let scope = report
        .namespace
        .as_ref()
        .map_or("All namespaces".into(), |name| format!("Namespace {name}"));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (scope) " · Headroom" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    div { p.brand { "Headroom" } h1 { (scope) } }
                    p.facts { "Context " (report.context) " · " (in_utc(report.now, "%b %-d, %Y, %H:%M UTC")) }
                }
                @if report.workloads.is_empty() {
                    section.card.empty {
                        h2 { "No workloads yet" }
                        p { "No policy covers a workload here. " code { "kubectl headroom wizard" } " writes one that only recommends." }
                    }
                } @else {
                    (overview(report))
                    @if let Some(packed) = &report.nodes { (nodes::section(packed)) }
                    (workloads::section(report))
                    (namespaces(report))
                    @if report.caveats.is_empty() { (incidents(report)) (method()) } @else { (caveats(report)) }
                }
            }
        }
    }
}

fn overview(report: &Report) -> Markup {
    let all = Sums::of(report.workloads.iter());
    let safe = report
        .workloads
        .iter()
        .filter(|workload| workload.readiness.verdict == AutoReadiness::Safe);
    html! {
        section.tiles {
            div.card {
                h2 { "Estimated savings a month" }
                p.figure { (money(all.savings)) }
                p {
                    (grouped(safe.clone().count() as u64)) " of " (counted(report.workloads.len(), "workload"))
                    " could go to Auto now, for " b { (money(Sums::of(safe).savings)) } " of it."
                }
            }
            (requests("CPU requests", all.cpu))
            (requests("Memory requests", all.memory))
        }
    }
}

fn requests<A: Amount>(title: &str, totals: Totals<A>) -> Markup {
    let amounts = [
        ("Original", "original", totals.original),
        ("Now", "request", totals.current),
        ("Under Auto", "wanted", totals.reachable),
    ];
    html! {
        div.card {
            h2 { (title) }
            (bars(&amounts))
            @if let Some(waste) = totals.never_used {
                p { "Unused even at peak: " b { (rounded(waste)) } ", or " (share(waste, totals.current)) "." }
            }
        }
    }
}

/// Each bar has a name, a class and an amount.
fn bars<A: Amount>(bars: &[(&str, &str, A)]) -> Markup {
    let longest = bars.iter().map(|&(.., amount)| amount).max().unwrap_or_default();
    html! {
        div.bars {
            @for &(name, class, amount) in bars {
                span { (name) }
                span { i class=(class) style={"width:" (share(amount, longest))} {} }
                b { (rounded(amount)) }
            }
        }
    }
}

fn share<A: Amount>(part: A, whole: A) -> Ratio {
    Ratio::of(part.get(), whole.get()).unwrap_or_default()
}

fn namespaces(report: &Report) -> Markup {
    let mut groups = BTreeMap::<_, Vec<&Workload>>::new();
    for workload in &report.workloads {
        groups.entry(&workload.namespace).or_default().push(workload);
    }
    let mut rows: Vec<_> =
        groups.iter().map(|(name, all)| (name, all.len(), Sums::of(all.iter().copied()))).collect();
    rows.sort_by_key(|(_, _, sums)| Reverse(sums.savings.cents));
    html! {
        @if rows.len() > 1 {
            section #namespaces {
                header { h2 { "Namespaces" } }
                div.card { table {
                    tr { th { "Namespace" } th { "Workloads" } th { "CPU requests" } th { "Memory requests" } th.number { "Saves a month" } }
                    @for (name, count, sums) in rows {
                        tr {
                            td { b { (name) } } td { (count) }
                            td { (workloads::change(sums.cpu)) } td { (workloads::change(sums.memory)) }
                            td.number { (money(sums.savings)) }
                        }
                    }
                } }
            }
        }
    }
}

fn incidents(report: &Report) -> Markup {
    let all = report.workloads.iter().flat_map(|workload| {
        let entries = workload.history.iter();
        let incidents =
            entries.filter(|it| matches!(it.action, Action::Raised(_) | Action::Reverted(_)));
        incidents.map(move |entry| (workload, entry, history::describe(entry.action)))
    });
    let all = all.sorted_by_key(|(_, entry, _)| Reverse(entry.at)).collect_vec();
    html! {
        section #incidents {
            header {
                h2 { "Incidents" }
                @if all.len() > INCIDENTS_SHOWN {
                    p.facts { "The latest " (INCIDENTS_SHOWN) " of " (all.len()) "; " code { "kubectl headroom history" } " has all." }
                }
            }
            div.card {
                @if all.is_empty() {
                    p.blank { "No revert or raise is on record. In Recommend, Headroom makes neither." }
                } @else {
                    table {
                        tr { th { "UTC" } th { "Workload" } th { "Container" } th { "What happened" } th { "Request/limit" } }
                        @for (workload, entry, what) in all.iter().take(INCIDENTS_SHOWN) {
                            tr {
                                td.when { (time(entry.at)) } td.name { (workloads::name(workload)) } td { (entry.container) }
                                td { (what) } td { (Difference(entry.from, entry.to).to_string().replace("->", "→")) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn caveats(report: &Report) -> Markup {
    html! {
        section #caveats {
            header { h2 { "What this scan cannot show" } }
            ul.card.notes { @for caveat in &report.caveats { li { (caveat) } } }
        }
    }
}

fn method() -> Markup {
    html! {
        footer {
            p {
                "Requests are summed over replicas, as nodes count them. Savings run from the original requests to those \
                 that Auto would reach, at the prices in costPricing, and are real only once nodes are given up. A grade says \
                 how much of the current request Auto would free, from A, under 20%, to F, 80% or more."
            }
            p {
                "Plots show the busiest replica in each slot of time, with what throttling or pressure held back added in. \
                 They end at the controller's last checkpoint, and leave out start-ups. “Safe for Auto” rests on the checks \
                 under each workload; it cannot foresee load that has not come yet."
            }
        }
    }
}
