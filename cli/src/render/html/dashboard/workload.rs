//! One workload: its usage, how its sizes were worked out, what holds them, and what happened.

use headroom_api::{WorkloadRef, status::Recommendation};
use headroom_model::{Allotment, Amount, Size, Timestamp};
use headroom_sizing::{outcome::Difference, record::Slot};
use maud::{Markup, html};

use super::{Page, ago, link, prose, recording, sentence, states, usage};
use crate::{
    cluster::Key,
    view::{
        Loaded, history,
        report::{
            Container,
            amounts::{counted, money, rounded},
        },
        workload::Workload,
    },
};

const PODS_SHOWN: usize = 50;

pub(crate) fn page(key: &Key, workload: &Loaded<Workload>, now: Timestamp) -> Page {
    let body = states::panel(workload, "the workload", |workload| {
        let (status, recordings) = (&workload.explanation.status, &workload.explanation.recordings);
        html! {
            @if let Some(reference) = &status.workload { (heading(key, reference, "workload")) }
            section #summary .card.summary data-live { (summary(workload)) }
            div #containers data-live { @for one in &workload.containers { (container(workload, one, now)) } }
            section #holds data-live { (holds(workload)) }
            section #recordings data-live {
                header { h2 { "Recordings" } p.facts { "The minute before each of the latest kills and other harms." } }
                div.card {
                    @for (index, one) in recordings.iter().enumerate() { (recording::one(one, index == 0, now)) }
                    @if recordings.is_empty() { p.blank { "No agent has seen it harmed in the last week." } }
                }
            }
            div.halves {
                section #history data-live { (changes(workload, now)) }
                section #pods data-live { (pods(workload)) }
            }
        }
    });
    let reference = workload.value.as_ref().and_then(|it| it.explanation.status.workload.as_ref());
    Page { title: reference.map_or(&key.name, |it| &it.name).clone(), tab: None, body }
}

pub(super) fn heading(key: &Key, workload: &WorkloadRef, current: &str) -> Markup {
    html! {
        header {
            div { p.facts { (workload.kind) " in " (key.namespace) } h1 { (workload.name) } }
            nav.switch aria-label="This workload" {
                @for (page, name) in [("workload", "Workload"), ("what-if", "What if")] {
                    a href=(link(page, key)) aria-current=[(page == current).then_some("page")] { (name) }
                }
            }
        }
    }
}

fn summary(workload: &Workload) -> Markup {
    let status = &workload.explanation.status;
    html! {
        dl {
            div { dt { "State" } dd { (status.state) } }
            div { dt { "Policy" } dd { (status.policy) @if let Some(mode) = status.mode { small { " in " (format!("{mode:?}")) } } } }
            div { dt { "Pods" } dd { (status.pods.running) small { " (" (status.pods.resized) " resized)" } } }
            @if let Some(requests) = &status.requests {
                div { dt { "CPU of a pod" } dd { (prose(&requests.cpu)) } }
                div { dt { "Memory of a pod" } dd { (prose(&requests.memory)) } }
            }
            @if let Some(savings) = status.estimated_monthly_savings { div { dt { "Saves a month" } dd { (money(savings)) } } }
        }
        @if let Some(autoscaler) = &workload.explanation.autoscaler { p.facts { "HPA: " (prose(&autoscaler.to_string())) } }
        @for problem in status.problems.iter().filter(|it| workload.holds.iter().all(|held| held.reason != it.reason)) {
            p.banner.look { b { (problem.reason) ": " } (prose(&problem.message)) }
        }
    }
}

pub(super) fn title(slot: &Slot) -> Markup {
    html! {
        "Container " (slot.container)
        @if let Some(class) = slot.node_class() { small { " on nodes of class " (class) } }
        @if let Some(ordinal) = slot.ordinal() { small { " in pod " (ordinal) } }
    }
}

fn container(workload: &Workload, container: &Container, now: Timestamp) -> Markup {
    html! {
        section {
            header {
                h2 { (title(&container.slot)) }
                @if let Some(advice) = &container.advice {
                    p.facts {
                        @if let Some(runtime) = &advice.runtime { (runtime) " · " }
                        "Confidence " (advice.confidence_percent) "% · Grade " b.grade data-grade=(advice.grade) { (advice.grade) }
                    }
                }
            }
            div.card.parts {
                (usage::plots(workload, container, now))
                @if let Some(advice) = &container.advice {
                    div.halves { (sizes(advice)) (usage::memory(advice)) }
                    (steps(advice))
                }
            }
        }
    }
}

fn sizes(advice: &Recommendation) -> Markup {
    let rows = [
        ("You wrote", Some(advice.original)),
        ("In force", advice.in_force.or(Some(advice.current))),
        ("Next", Some(advice.next)),
        ("Reachable", advice.reachable),
        ("Recommended", Some(advice.recommended)),
        ("For a manifest", advice.for_template),
    ];
    html! {
        div {
            table.sizes {
                tr { (size_headings()) }
                @for (name, size) in rows { @if let Some(size) = size { tr { (size_cells(name, size.into())) } } }
            }
            @if !advice.raised_for.is_empty() { p.facts { "In force is raised for " (advice.raised_for.join(" and ")) "." } }
        }
    }
}

pub(super) fn size_headings() -> Markup {
    html! { th { "Request / limit" } th { "CPU" } th { "Memory" } }
}

pub(super) fn size_cells(name: &str, size: Size) -> Markup {
    html! { th { (name) } td { (allotment(size.cpu)) } td { (allotment(size.memory)) } }
}

fn allotment<A: Amount>(Allotment { request, limit }: Allotment<A>) -> Markup {
    let text = |amount: Option<A>| amount.map_or("–".into(), rounded);
    html! { b { (text(request)) } " " small { "/ " (text(limit)) } }
}

pub(super) fn steps(advice: &Recommendation) -> Markup {
    html! {
        div.halves {
            @for (name, steps) in [("CPU", &advice.explanation.cpu), ("Memory", &advice.explanation.memory)] {
                div {
                    h3 { (name) ", step by step" }
                    ol.steps {
                        @for (value, rule) in steps.iter().map(|step| step.split_once(": ").unwrap_or(("", step))) {
                            li { b { (value) } span { (rule) } }
                        }
                    }
                }
            }
        }
    }
}

fn holds(workload: &Workload) -> Markup {
    html! {
        header { h2 { "What holds it" } }
        ul.card.rows.holds {
            @for held in &workload.holds {
                li {
                    span { span.verdict.early { (held.reason) } }
                    span {
                        "For " (held.subject) ", " (prose(&held.message)) "."
                        @if let Some(savings) = held.monthly_savings { small { " It keeps " (money(savings)) " a month out of reach." } }
                    }
                    span { @if !held.release.is_empty() { small { "To release it: " } (sentence(&held.release)) } }
                }
            }
            @if workload.holds.is_empty() { li.blank { "Nothing keeps its pods from their sizes." } }
        }
    }
}

fn changes(workload: &Workload, now: Timestamp) -> Markup {
    html! {
        header { h2 { "Changes" } }
        ul.card.rows.short {
            @for entry in workload.history.iter().rev() {
                li {
                    span { b { (history::describe(entry.action)) } br; small { (entry.container) ": " (prose(&Difference(entry.from, entry.to).to_string())) } }
                    small.when { (ago(entry.at, now)) }
                }
            }
            @if workload.history.is_empty() { li.blank { "Headroom has changed none of its pods." } }
        }
    }
}

fn pods(workload: &Workload) -> Markup {
    let pods = &workload.explanation.pods;
    html! {
        header { h2 { "Pods" } @if pods.len() > PODS_SHOWN { p.facts { (PODS_SHOWN) " of " (counted(pods.len(), "pod")) } } }
        ul.card.rows.short {
            @for pod in pods.iter().take(PODS_SHOWN) {
                li { span { b { (pod.pod) } br; small { (prose(&pod.reason.message)) } } small.when { (pod.reason.reason) } }
            }
            @if pods.is_empty() { li.blank { "It has no pods now." } }
        }
    }
}
