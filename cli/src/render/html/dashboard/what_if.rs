//! A form for a policy's fields, beside the sizes, the throttling and the saving that they give.

use headroom_api::{WorkloadRef, status::Savings};
use maud::{Markup, html};

use super::{
    Page, link,
    plot::{Mark, Plot, Series, Shape, Unit},
    prose, sentence, states,
    workload::{heading, size_cells, size_headings, steps, title},
};
use crate::{
    cluster::Key,
    render::html::workloads::shift,
    view::{
        Loaded,
        report::amounts::money,
        what_if::{Answer, Container, Field, Outcome, Throttled, WhatIf, Widget},
    },
};

const SIZES: [(&str, &str); 3] =
    [("In force", "request"), ("Policy as it is", "used"), ("What if", "wanted")];

pub(crate) fn page(key: &Key, tried: &Loaded<(&WorkloadRef, WhatIf)>) -> Page {
    let body = states::panel(tried, "the workload", |(workload, WhatIf { fields, answer })| {
        html! {
            (heading(key, workload, "what-if"))
            div.bench {
                @if !fields.is_empty() { (form(key, fields)) }
                div #answer data-live {
                    @match answer {
                        Ok(answer) => (result(answer)),
                        Err(problem) => p.banner.limit role="alert" { b { "The policy would be refused. " } (prose(&problem.to_string())) },
                    }
                }
            }
        }
    });
    let name = tried.value.as_ref().map_or(&key.name, |(workload, _)| &workload.name);
    Page { title: format!("What if · {name}"), tab: None, body }
}

fn form(key: &Key, fields: &[Field]) -> Markup {
    html! {
        form.card.controls {
            @for (block, name) in [("cpu", "CPU"), ("memory", "Memory")] {
                fieldset {
                    legend { (name) }
                    @for one in fields.iter().filter(|field| field.place().0 == block) { (field(one)) }
                }
            }
            a href=(link("what-if", key)) { "Back to the policy as it is" }
        }
    }
}

fn field(Field { path, label, widget, in_force, value }: &Field) -> Markup {
    html! {
        label for=(path) title=(path) { (label) }
        @match *widget {
            Widget::Slider { least, most, step, unit } => {
                // A value from the policy may lie beyond the usual range, or between its steps.
                @let number = value.parse().unwrap_or(least);
                @let step = if (number / step - f64::round(number / step)).abs() < 1e-6 { step } else { 0.01 };
                span.slider {
                    input id=(path) name=(path) type="range" min=(least) max=(most.max(number)) step=(step) value=(value) data-in-force=(in_force);
                    span { output for=(path) { (value) } (unit) }
                }
            }
            Widget::Text(example) => {
                input id=(path) name=(path) value=(value) placeholder={"such as " (example)} autocomplete="off" data-in-force=(in_force);
            }
            Widget::Choice(choices) => {
                select id=(path) name=(path) data-in-force=(in_force) {
                    @for (choice, name) in choices { option value=(choice) selected[choice == value] { (name) } }
                }
            }
        }
    }
}

fn result(Answer { containers, savings: [before, after], yaml, notes }: &Answer) -> Markup {
    let saving = |savings: &Savings| money(savings.estimated_monthly_savings);
    html! {
        @for note in notes { p.banner.early { (sentence(note)) } }
        div.tiles {
            div.card { h2 { "Saves a month" } p #saving .figure { (saving(after)) } p { "As the policy is: " (saving(before)) } }
            div.card { h2 { "CPU requests" } p.figure.lesser { (shift(after.cpu_request_in_force, after.reachable().cpu)) } p { "Over all replicas" } }
            div.card { h2 { "Memory requests" } p.figure.lesser { (shift(after.memory_request_in_force, after.reachable().memory)) } p { "Over all replicas" } }
        }
        @for one in containers { (container(one)) }
        section {
            header { h2 { "The policy" } button #copy type="button" data-copy="yaml" { "Copy" } }
            pre #yaml .card tabindex="0" { (yaml) }
        }
    }
}

fn container(Container { advice, sizes, curve }: &Container) -> Markup {
    let limit = |(&(name, ink), outcome): (_, &Outcome)| {
        Some(Mark { x: outcome.size.limits.cpu?.0 as f64, ink, name })
    };
    let values = curve.iter().map(|(_, share)| Some(share.fraction())).collect();
    let plot = Plot {
        x: Unit::Millicores,
        y: Unit::Fraction,
        xs: curve.iter().map(|(limit, _)| limit.0 as f64).collect(),
        series: vec![Series { name: "Throttled", ink: "look", shape: Shape::Area, values }],
        marks: SIZES.iter().zip(sizes).filter_map(limit).collect(),
    };
    html! {
        section {
            header { h2 { (title(&advice.slot())) } }
            div.card.parts {
                div { table.sizes {
                    tr { (size_headings()) th { "Time throttled" } }
                    @for ((name, _), outcome) in SIZES.iter().zip(sizes) {
                        tr { (size_cells(name, outcome.size.into())) td.time { (throttled(outcome.throttled)) } }
                    }
                } }
                @if !curve.is_empty() { (plot.figure("Time throttled", "estimated for each CPU limit; the kernel usually counts more")) }
                @for rest in &advice.out_of_reach { p.facts { (sentence(&rest.to_string())) } }
                (steps(advice))
            }
        }
    }
}

fn throttled(throttled: Throttled) -> Markup {
    html! {
        @match throttled {
            Throttled::NoLimit => small { "never, with no limit" },
            Throttled::Unknown => small { "not known until an agent measures it" },
            Throttled::About(share) => { small { "about " } b { (share) } }
            Throttled::AtLeast(share) => { b { (share) " or more" } br; small { "The limit in force hides higher demand." } }
        }
    }
}
