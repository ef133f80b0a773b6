//! Usage under its request, in a few lines of text.

use std::io::{self, Write};

use headroom_model::Amount;

use super::report::Point;

const WIDTH: usize = 70;
const HEIGHT: u64 = 8;

pub(super) const LEGEND: &str = "█ peak usage   ░ request left unused   ! usage passed the request";

/// One column's share of the time.
#[derive(Clone, Copy, Default)]
struct Bar<A> {
    used: A,
    request: A,
    short: bool,
}

pub(super) fn draw<A: Amount>(points: &[Point<A>], out: &mut impl Write) -> io::Result<()> {
    let [first, .., last] = points else { return Ok(()) };
    let mut bars = vec![Bar::<A>::default(); WIDTH.min(points.len())];
    let span = last.at.since(first.at).as_millis() + 1;
    for point in points {
        let index = point.at.since(first.at).as_millis() * bars.len() as u128 / span;
        let bar = &mut bars[index as usize];
        bar.used = bar.used.max(point.used);
        bar.request = bar.request.max(point.request);
        bar.short |= point.used > point.request;
    }
    // A starting size far above all usage would flatten the rest, so it runs off the top.
    let peak = bars.iter().map(|bar| bar.used).max().unwrap_or_default();
    let top = bars.iter().map(|bar| bar.request).fold(peak, A::max).min(peak.scale(1.5));
    let top = top.round_up_to(A::UNIT).max(A::UNIT);

    writeln!(out, "\n{}", A::RESOURCE)?;
    for row in (0..HEIGHT).rev() {
        let middle = top.scale((row as f64 + 0.5) / HEIGHT as f64);
        let label = if row + 1 == HEIGHT { top.to_string() } else { String::new() };
        let line: String = bars.iter().map(|bar| bar.shade(middle)).collect();
        writeln!(out, "{label:>8} │{}", line.trim_end())?;
    }
    let axis: String = bars.iter().map(|bar| if bar.short { '!' } else { '─' }).collect();
    writeln!(out, "{:>8} └{axis}", 0)
}

impl<A: Amount> Bar<A> {
    fn shade(self, height: A) -> char {
        match (self.used >= height, self.request >= height) {
            (true, _) => '█',
            (false, true) => '░',
            (false, false) => ' ',
        }
    }
}
