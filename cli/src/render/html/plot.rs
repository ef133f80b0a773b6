//! Usage over time, under the sizes that a container has and should have.

use headroom_model::{Amount, Timestamp};
use headroom_sizing::profile::High;
use maud::{Markup, html};

use crate::view::report::{
    ResourceUsage,
    amounts::{rounded, time},
};

/// The drawing's own units. It is stretched to fit, and whole numbers keep a large page small.
const WIDTH: u64 = 960;
const HEIGHT: u64 = 120;
/// A limit further than this above all else would flatten the plot, so it is only named.
const LIMIT_IN_VIEW: f64 = 1.5;

pub(super) fn figure<A: Amount>(title: &str, resource: &ResourceUsage<A>) -> Markup {
    let (now, next) = (resource.current, resource.reachable);
    let highest = [resource.peak(), now.request, next.request]
        .into_iter()
        .flatten()
        .max()
        .unwrap_or_default();
    let limit = now.limit.filter(|&limit| limit <= highest.scale(LIMIT_IN_VIEW));
    let top = highest.max(limit.unwrap_or_default()).scale(1.1).max(A::UNIT);
    let levels = [("limit", limit), ("request", now.request), ("wanted", next.request)];
    let keys = [
        ("used", "peak", resource.peak()),
        ("request", "request", now.request),
        ("wanted", "under Auto", next.request),
        ("limit", "limit", now.limit),
    ];
    html! {
        figure {
            figcaption {
                b { (title) }
                @for (class, name, amount) in keys {
                    @if let Some(amount) = amount {
                        span class={"key " (class)} {
                            (name) " " (rounded(amount))
                            @if let Some(next) = next.limit.filter(|&next| class == "limit" && next != amount) {
                                " → " (rounded(next))
                            }
                        }
                    }
                }
            }
            @if let Some((from, to)) = span(&resource.usage) {
                svg viewBox={"0 0 " (WIDTH) " " (HEIGHT)} preserveAspectRatio="none" role="img" aria-label={(title) " usage over time"} {
                    path.used d=(area(&resource.usage, from, to, top)) {}
                    @for (class, amount) in levels {
                        @if let Some(amount) = amount {
                            path class=(class) d={"M0 " (depth(amount, top)) "H" (WIDTH)} {}
                        }
                    }
                }
                p.axis { span { (time(from)) } span { (time(to)) } }
            } @else {
                p.blank { "No usage is stored yet." }
            }
        }
    }
}

fn span<A>(usage: &[High<A>]) -> Option<(Timestamp, Timestamp)> {
    Some((usage.first()?.from, usage.iter().map(|high| high.to).max()?))
}

/// The distance of an amount from the top of the drawing.
fn depth<A: Amount>(amount: A, top: A) -> u64 {
    (HEIGHT as f64 * (1.0 - amount.get() as f64 / top.get() as f64)).round() as u64
}

/// Outlines each stretch that was measured, so that a gap does not look like idling.
fn area<A: Amount>(usage: &[High<A>], from: Timestamp, to: Timestamp, top: A) -> String {
    let x = |at: Timestamp| {
        (at.since(from).as_millis() * u128::from(WIDTH)) / to.since(from).as_millis().max(1)
    };
    let mut steps = Vec::new();
    for stretch in usage.chunk_by(|before, after| after.from <= before.to) {
        steps.push(format!("M{} {HEIGHT}", x(stretch[0].from)));
        for level in stretch.chunk_by(|a, b| depth(a.amount, top) == depth(b.amount, top)) {
            let (first, last) = (level[0], level[level.len() - 1]);
            steps.push(format!("V{}H{}", depth(first.amount, top), x(last.to)));
        }
        steps.push(format!("V{HEIGHT}"));
    }
    steps.concat()
}

#[cfg(test)]
mod tests {
    use headroom_model::Millicores;

    use super::*;

    #[test]
    fn equal_steps_are_joined_and_a_gap_stays_open() {
        let at = Timestamp::from_unix_seconds;
        let usage = [(0, 50), (1, 50), (2, 100), (5, 25)].map(|(second, amount)| High {
            from: at(second),
            to: at(second + 1),
            amount: Millicores(amount),
        });
        let outline = area(&usage, at(0), at(6), Millicores(100));
        assert_eq!(outline, "M0 120V60H320V0H480V120M800 120V90H960V120");
    }
}
