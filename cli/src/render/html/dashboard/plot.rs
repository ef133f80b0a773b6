//! A plot as data, which `plot.js` draws.

use headroom_model::{Amount, Resource};
use itertools::Itertools;
use maud::{Markup, html};
use serde::Serialize;

use crate::view::report::amounts::rounded;

#[derive(Serialize)]
pub(super) struct Plot {
    pub(super) x: Unit,
    pub(super) y: Unit,
    /// In ascending order.
    pub(super) xs: Vec<f64>,
    pub(super) series: Vec<Series>,
    pub(super) marks: Vec<Mark>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Unit {
    /// Seconds since the epoch. Each value holds until the next.
    Time,
    Seconds,
    Millicores,
    Bytes,
    Fraction,
}

#[derive(Serialize)]
pub(super) struct Series {
    pub(super) name: &'static str,
    /// A class of the style sheet, which gives the colour.
    pub(super) ink: &'static str,
    pub(super) shape: Shape,
    /// One for each of `xs`. A gap is `None`.
    pub(super) values: Vec<Option<f64>>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Shape {
    Area,
    Line,
    Dashed,
    /// A limit. One far above all else is left off the scale.
    Limit,
}

/// An upright line.
#[derive(Serialize)]
pub(super) struct Mark {
    pub(super) x: f64,
    pub(super) ink: &'static str,
    pub(super) name: &'static str,
}

impl Unit {
    pub(super) fn of<A: Amount>() -> Self {
        if A::RESOURCE == Resource::Cpu { Self::Millicores } else { Self::Bytes }
    }
}

impl Series {
    pub(super) fn of<A: Amount>(
        (name, ink, shape): (&'static str, &'static str, Shape),
        amounts: impl Iterator<Item = Option<A>>,
    ) -> Self {
        Self { name, ink, shape, values: amounts.map(|it| Some(it?.get() as f64)).collect() }
    }
}

/// Names the limit too, since it may be off the scale.
pub(super) fn peak_under<A: Amount>(peak: Option<A>, limit: Option<A>) -> String {
    let named = [("peak", peak), ("limit", limit)].into_iter();
    named.filter_map(|(name, amount)| Some(format!("{name} {}", rounded(amount?)))).join(", ")
}

impl Plot {
    /// `summary` stands beside the title, and says in words what the picture is for.
    pub(super) fn figure(mut self, title: &str, summary: &str) -> Markup {
        self.series.retain(|series| series.values.iter().any(Option::is_some));
        let kinds = self.marks.iter().map(|mark| (mark.ink, mark.name)).unique();
        html! {
            figure {
                figcaption {
                    b { (title) } small { (summary) }
                    span.marks { @for (ink, name) in kinds { span class={"mark " (ink)} { (name) } } }
                }
                @if self.series.is_empty() {
                    p.blank { "Nothing was measured." }
                } @else {
                    div.plot role="img" aria-label={(title) ": " (summary)} data-plot=(serde_json::to_string(&self).unwrap_or_default()) {}
                }
            }
        }
    }
}
