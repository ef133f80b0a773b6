//! The minute before a kill or other harm, second by second, and what followed.

use std::iter;

use headroom_model::{Harm, Ratio, Resource, Sample, Size, Timestamp};
use maud::{Markup, html};

use super::{
    ago,
    plot::{Mark, Plot, Series, Shape, Unit, peak_under},
    prose, sentence,
};
use crate::view::recording::{Recording, title};

/// A later step would squeeze the minute, and is only listed.
const MARKED_WITHIN_SECONDS: f64 = 20.0;

pub(super) fn one(recording: &Recording, is_open: bool, now: Timestamp) -> Markup {
    let (id, is_kill) =
        (format!("recording-{}", recording.time.as_millisecond()), recording.harm == Harm::OomKill);
    html! {
        details.recording id=(id) open[is_open] {
            summary id={(id) "-summary"} {
                span.verdict.limit[is_kill].look[!is_kill] { (title(recording.harm)) }
                span { b { (recording.pod) } " " small { (recording.container) } }
                small { (ago(recording.time.into(), now)) }
            }
            div.inside {
                div.plots.three { (plots(recording)) }
                ol.outcome {
                    li { small { "0 s" } b { (title(recording.harm)) } span { (prose(&recording.evidence)) } }
                    @for step in &recording.outcome {
                        li { small { (format!("+{:.2} s", step.after_seconds)) } b { (step.reason) } span { (prose(&step.message)) } }
                    }
                }
                @if recording.outcome.is_empty() { p.facts { (sentence(Recording::NO_DECISION)) } }
            }
        }
    }
}

/// What ran short comes first.
fn plots(recording: &Recording) -> Markup {
    let (size, samples) = (Size::from(recording.size), || recording.samples.iter());
    let share = |name, ink, value: fn(&Sample) -> Option<Ratio>| {
        let values = samples().map(|it| value(it).map(Ratio::fraction)).collect();
        Series { name, ink, shape: Shape::Line, values }
    };
    let plot = |y, series| {
        let xs = (0..samples().len()).rev().map(|before| 0.0 - before as f64).collect();
        Plot { x: Unit::Seconds, y, xs, series, marks: marks(recording) }
    };
    let memory = vec![
        Series::of(("Unreclaimable", "used", Shape::Area), samples().map(|it| it.unreclaimable)),
        Series::of(("With cache", "request", Shape::Line), samples().map(|it| it.current)),
        Series::of(("Limit", "limit", Shape::Limit), samples().map(|_| size.memory.limit)),
    ];
    let cpu = vec![
        Series::of(("Used", "used", Shape::Area), samples().map(|it| it.cpu)),
        Series::of(("Limit", "limit", Shape::Limit), samples().map(|_| size.cpu.limit)),
    ];
    let stalls = vec![
        share("Throttled", "look", |it| it.throttled),
        share("CPU wait", "used", |it| it.waiting),
        share("Memory", "raised", |it| it.stalled),
    ];
    let peak = peak_under(samples().filter_map(|it| it.unreclaimable).max(), size.memory.limit);
    let memory = plot(Unit::Bytes, memory).figure("Memory", &peak);
    let peak = peak_under(samples().filter_map(|it| it.cpu).max(), size.cpu.limit);
    let cpu = plot(Unit::Millicores, cpu).figure("CPU", &peak);
    let [first, second] =
        if recording.harm.resource() == Resource::Cpu { [cpu, memory] } else { [memory, cpu] };
    html! { (first) (second) (plot(Unit::Fraction, stalls).figure("Time lost", "")) }
}

fn marks(recording: &Recording) -> Vec<Mark> {
    let harm = Mark { x: 0.0, ink: "limit", name: title(recording.harm) };
    let confirmed =
        recording.outcome.get(1).filter(|step| step.after_seconds < MARKED_WITHIN_SECONDS);
    iter::once(harm)
        .chain(confirmed.map(|step| Mark {
            x: step.after_seconds,
            ink: "wanted",
            name: "New size",
        }))
        .collect()
}
