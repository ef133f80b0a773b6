//! A container's usage against its request and limit over time, and its memory by kind.

use std::collections::BTreeSet;

use headroom_api::status::{MemoryUse, Recommendation};
use headroom_model::{Allotment, Amount, Bytes, Harm, Resource, Size, Timestamp};
use headroom_sizing::record::{Action, HistoryEntry, Slot, Symptom};
use maud::{Markup, html};

use super::plot::{Mark, Plot, Series, Shape, Unit, peak_under};
use crate::render::html::share;
use crate::view::{
    report::{Container, ResourceUsage, amounts::rounded},
    workload::Workload,
};

pub(super) fn plots(workload: &Workload, container: &Container, now: Timestamp) -> Markup {
    html! {
        div.plots {
            (plot("CPU", &container.cpu, workload, container, now))
            (plot("Memory", &container.memory, workload, container, now))
        }
    }
}

fn plot<A: Amount>(
    title: &str,
    resource: &ResourceUsage<A>,
    workload: &Workload,
    container: &Container,
    now: Timestamp,
) -> Markup {
    let (usage, name) = (&resource.usage, &container.slot.container);
    let Some((start, peak)) = usage.first().map(|first| first.from).zip(resource.peak()) else {
        return html! { figure { figcaption { b { (title) } } p.blank { "No usage is stored yet. The controller stores it once an hour." } } };
    };
    let changes = workload.history.iter().filter(|it| it.container == *name && it.at > start);
    let changes: Vec<_> = changes.filter(|it| A::of(&it.from) != A::of(&it.to)).collect();
    let in_force =
        container.advice.as_ref().map(|it| it.in_force.unwrap_or(it.current)).unwrap_or_default();
    // The history does not say which ordinal or class of node a change was for.
    let own: &[_] = if container.slot == Slot::all(name.clone()) { &changes } else { &[] };
    let size_at = |at| size_at(own, A::of(&Size::from(in_force)), at);

    let edges = usage.iter().flat_map(|high| [high.from, high.to]);
    let times: BTreeSet<_> = edges.chain(own.iter().map(|it| it.at)).chain([now]).collect();
    let used_at = |at: &Timestamp| {
        let begun = &usage[..usage.partition_point(|high| high.from <= *at)];
        begun.last().filter(|high| *at <= high.to).map(|high| high.amount)
    };
    let series = vec![
        Series::of(("Used", "used", Shape::Area), times.iter().map(used_at)),
        Series::of(
            ("Request", "request", Shape::Line),
            times.iter().map(|&at| size_at(at).request),
        ),
        Series::of(
            ("Reachable", "wanted", Shape::Dashed),
            times.iter().map(|_| resource.reachable.request),
        ),
        Series::of(("Limit", "limit", Shape::Limit), times.iter().map(|&at| size_at(at).limit)),
    ];
    let mut marks: Vec<_> = changes.iter().map(|entry| mark(entry)).collect();
    if A::RESOURCE == Resource::Memory {
        let kills = workload
            .explanation
            .recordings
            .iter()
            .filter(|it| it.harm == Harm::OomKill && it.container == name.as_str());
        marks.extend(kills.map(|kill| Mark {
            x: seconds(kill.time.into()),
            ink: "limit",
            name: KILL,
        }));
    }
    let xs = times.into_iter().map(seconds).collect();
    Plot { x: Unit::Time, y: Unit::of::<A>(), xs, series, marks }
        .figure(title, &peak_under(Some(peak), A::of(&Size::from(in_force)).limit))
}

/// A size holds until the next change, which says what it was. After the last, it is `in_force`.
fn size_at<A: Amount>(
    changes: &[&HistoryEntry],
    in_force: Allotment<A>,
    at: Timestamp,
) -> Allotment<A> {
    changes.iter().find(|entry| at < entry.at).map_or(in_force, |next| A::of(&next.from))
}

const KILL: &str = "OOM kill";

fn mark(entry: &HistoryEntry) -> Mark {
    let (ink, name) = match entry.action {
        Action::Raised(Harm::OomKill) | Action::Reverted(Symptom::Harm(Harm::OomKill)) => {
            ("limit", KILL)
        }
        Action::Resized | Action::SteppedBack => ("wanted", "Resize"),
        Action::Raised(_) => ("raised", "Raise"),
        Action::Reverted(_) => ("look", "Revert"),
    };
    Mark { x: seconds(entry.at), ink, name }
}

fn seconds(at: Timestamp) -> f64 {
    at.unix_millis() as f64 / 1000.0
}

pub(super) fn memory(advice: &Recommendation) -> Markup {
    let Some(MemoryUse { unreclaimable, needed_cache, other_cache }) = advice.memory_use else {
        return html! {};
    };
    let parts = match unreclaimable {
        Some(unreclaimable) => vec![
            ("Unreclaimable", "used", unreclaimable, "Only a kill or swap frees it."),
            ("Needed cache", "raised", needed_cache, "It stalled without this."),
            ("Other cache", "original", other_cache, "It only holds up a fall."),
        ],
        None => vec![(
            "Working set",
            "original",
            other_cache,
            "No agent has split it, and it may be all cache.",
        )],
    };
    let size = Size::from(advice.in_force.unwrap_or(advice.current)).memory;
    let all: Bytes = parts.iter().map(|&(_, _, amount, _)| amount).sum();
    let whole = all.max(size.limit.or(size.request).unwrap_or_default());
    html! {
        div {
            h3 { "Memory at its highest " @if let Some(limit) = size.limit { small { "under a limit of " (rounded(limit)) } } }
            p.split { @for &(_, ink, amount, _) in &parts { i class=(ink) style={"width:" (share(amount, whole))} {} } }
            dl.amounts {
                @for (name, ink, amount, meaning) in parts {
                    div { dt { span class={"dot " (ink)} { (name) } " " b { (rounded(amount)) } } dd { (meaning) } }
                }
            }
        }
    }
}
