//! The dashboard's pages. Each is whole as it is served, and the script only draws and refreshes it.
//!
//! A [`Page`] goes into a [`Frame`]. The script replaces each part that has `data-live` and an ID
//! when that has changed, so a form must be outside such parts.

pub(crate) mod events;
pub(crate) mod nodes;
pub(crate) mod overview;
mod plot;
mod recording;
mod states;
mod usage;
pub(crate) mod what_if;
pub(crate) mod workload;

use headroom_model::Timestamp;
use maud::{DOCTYPE, Markup, html};
use serde::Serialize;

use crate::view::report::amounts::counted;

macro_rules! assets {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../../../../assets/", $file)), "\n"),+) };
}

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Names, with their media types and texts.
pub(crate) const ASSETS: [(&str, &str, &str); 5] = [
    (
        "style.css",
        "text/css; charset=utf-8",
        assets!("uplot/uPlot.min.css", "base.css", "dashboard.css"),
    ),
    (
        "uplot.js",
        SCRIPT,
        concat!("/*\n", assets!("uplot/LICENSE"), "*/\n", assets!("uplot/uPlot.iife.min.js")),
    ),
    ("plot.js", SCRIPT, assets!("plot.js")),
    ("dashboard.js", SCRIPT, assets!("dashboard.js")),
    ("icon.svg", "image/svg+xml", assets!("icon.svg")),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tab {
    Overview,
    Nodes,
    Events,
}

pub(crate) struct Page {
    title: String,
    tab: Option<Tab>,
    body: Markup,
}

pub(crate) struct Frame<'a> {
    pub(crate) context: &'a str,
    pub(crate) namespace: Option<&'a str>,
    /// The URL of the stream that says when the page is out of date.
    pub(crate) changes: String,
    /// It is `None` until the API server has answered or failed to.
    pub(crate) is_connected: Option<bool>,
}

impl Frame<'_> {
    pub(crate) fn around(&self, page: &Page) -> Markup {
        let tabs = [
            (Tab::Overview, "./", "Overview"),
            (Tab::Nodes, "nodes", "Nodes"),
            (Tab::Events, "events", "Events"),
        ];
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (page.title) " · Headroom" }
                    link rel="icon" href="icon.svg";
                    link rel="stylesheet" href="style.css";
                    script defer src="uplot.js" {}
                    script type="module" blocking="render" src="dashboard.js" {}
                }
                body data-changes=(self.changes) {
                    header.top {
                        a.brand href="./" { img src="icon.svg" alt=""; "Headroom" }
                        nav aria-label="Pages" {
                            @for (tab, href, name) in tabs {
                                a href=(href) aria-current=[(page.tab == Some(tab)).then_some("page")] { (name) }
                            }
                        }
                        p.scope { b { (self.context) } " · " (self.namespace.unwrap_or("all namespaces")) }
                        p #connection data-live role="status" {
                            @match self.is_connected {
                                Some(true) => span.dot.safe { "Live" },
                                Some(false) => span.dot.limit { "Disconnected" },
                                None => span.dot.early { "Connecting" },
                            }
                        }
                        button #theme type="button" aria-label="Switch between light and dark" { "◐" }
                    }
                    p #stopped .banner.limit role="alert" hidden {
                        b { "The dashboard does not answer." } " This page tries again by itself. If you stopped it, run "
                        code { "kubectl headroom dashboard" } " and open the new URL."
                    }
                    main { (page.body) }
                }
            }
        }
    }
}

pub(crate) fn link(page: &str, query: &impl Serialize) -> String {
    format!("{page}?{}", serde_urlencoded::to_string(query).unwrap_or_default())
}

fn ago(at: Timestamp, now: Timestamp) -> Markup {
    let text = match now.since(at).as_secs() as usize / 60 {
        0 => "just now".into(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} ago", counted(minutes / 1440, "day")),
    };
    let exact = format!("{:.0}", jiff::Timestamp::from(at));
    html! { time datetime=(exact) title=(exact) { (text) } }
}

/// Shows a message of the engine's or the plugin's, in which commands are between backticks.
fn prose(text: &str) -> Markup {
    let text = text.replace(" -> ", " → ");
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// The same, where it stands alone. A first word that is a name or an address keeps its spelling.
fn sentence(text: &str) -> Markup {
    let mut text = format!("{}.", text.trim_end_matches('.'));
    let is_word = text.split(' ').next().is_some_and(|it| it.chars().all(char::is_alphabetic));
    if let Some(first) = text.get_mut(..1).filter(|_| is_word) {
        first.make_ascii_uppercase();
    }
    prose(&text)
}
