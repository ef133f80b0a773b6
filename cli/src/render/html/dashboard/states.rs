//! What stands in for a page's content, or above it, when that is loading, refused or out of date.

use maud::{Markup, html};

use super::sentence;
use crate::{problem::Problem, view::Loaded};

/// `what` completes "Reading …".
pub(super) fn panel<T>(
    loaded: &Loaded<T>,
    what: &str,
    content: impl FnOnce(&T) -> Markup,
) -> Markup {
    let Loaded { value, trouble, warnings } = loaded;
    html! {
        @match (value, trouble) {
            (None, None) => {
                section #loading .card.empty data-live aria-busy="true" {
                    h2 { "Reading " (what) "…" }
                    p { "A large cluster takes some seconds. If this lasts, run " code { "kubectl headroom doctor" } "." }
                }
            }
            (None, Some(problem)) => {
                section #trouble .card.empty data-live role="alert" { h2 { (title(problem)) } (explanation(problem)) }
            }
            (Some(value), _) => {
                div #notices data-live {
                    @if let Some(problem) = trouble {
                        div.banner.limit role="alert" { b { (title(problem)) ". This is what was last known." } (explanation(problem)) }
                    }
                    @for warning in warnings { p.banner.early { (sentence(warning.trim_start_matches("warning: "))) } }
                }
                (content(value))
            }
        }
    }
}

pub(super) fn title(problem: &Problem) -> &'static str {
    match problem.code {
        Some(401) => "Not logged in",
        Some(403) => "Forbidden",
        Some(404) => "Not found",
        _ if problem.is_unreachable => "Disconnected",
        _ => "Cannot be shown",
    }
}

fn explanation(problem: &Problem) -> Markup {
    html! {
        p { (sentence(&problem.cause)) }
        p { @if let Some(fix) = &problem.fix { b { (sentence(fix)) } " " } "This page tries again by itself." }
    }
}

pub(super) fn empty(title: &str, advice: &str) -> Markup {
    html! { div.card.empty { h2 { (title) } p { (sentence(advice)) } } }
}
