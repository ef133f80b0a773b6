//! What agents saw and what the controller did, the latest first.

use std::collections::BTreeSet;

use maud::{Markup, html};
use serde::Deserialize;

use super::{Page, Tab, prose, states};
use crate::view::{Loaded, live::EventRow};

const SHOWN: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Filter {
    search: String,
    warnings: bool,
}

pub(crate) fn page(events: &Loaded<BTreeSet<EventRow>>, filter: &Filter) -> Page {
    let search = filter.search.to_lowercase();
    let matches = |event: &&EventRow| {
        let EventRow { namespace, pod, kind, message, warning, .. } = event;
        let text = format!("{namespace}/{pod} {kind} {message}").to_lowercase();
        (*warning || !filter.warnings) && search.split(' ').all(|word| text.contains(word))
    };
    let body = states::panel(events, "recent events", |events| {
        let shown: Vec<_> = events.iter().rev().filter(matches).take(SHOWN).collect();
        html! {
            header {
                h1 { "Live events" }
                form.filters role="search" {
                    input #search type="search" name="search" value=(filter.search) placeholder="Search ( / )" aria-label="Search events" autocomplete="off";
                    label { input type="checkbox" name="warnings" value="true" checked[filter.warnings]; " Only warnings" }
                }
            }
            section #events data-live {
                @if events.is_empty() {
                    (states::empty("No recent events", "leave this open, and a kill, throttling or a resize appears here as it happens"))
                } @else if shown.is_empty() {
                    (states::empty("Nothing matches", "search for less"))
                } @else {
                    ul.card.rows.events { @for event in shown { (row(event)) } }
                }
            }
        }
    });
    Page { title: "Events".into(), tab: Some(Tab::Events), body }
}

fn row(event: &EventRow) -> Markup {
    html! {
        li {
            small { time.clock datetime=(event.time) { (event.time.strftime("%H:%M:%S UTC")) } }
            span { span.verdict.look[event.warning].auto[!event.warning] { (event.kind) } }
            span { b { (event.pod) } " " small { (event.namespace) @if let Some(name) = &event.container { " · " (name) } } }
            span { (prose(&event.message)) }
        }
    }
}
