//! A recording in a few lines of text, with one column for each second.

use headroom_model::{Amount, Ratio, Resource, Sample, Samples, Size};

use super::{Cell, Table, Tone};
use crate::view::{recording::Recording, report::amounts::rounded};

const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The lines of the plot of what ran short. Every other has one.
const TALL: u64 = 5;
const NOT_MEASURED: char = '·';

pub(super) fn plots(recording: &Recording) -> Table {
    let (size, samples) = (Size::from(recording.size), &recording.samples[..]);
    let [for_memory, for_cpu] = [Resource::Memory, Resource::Cpu]
        .map(|resource| if recording.harm.resource() == resource { TALL } else { 1 });
    let memory = size.memory.limit;
    let rows = [
        amounts("unreclaimable", &column(samples, |it| it.unreclaimable), memory, for_memory),
        amounts("with cache", &column(samples, |it| it.current), memory, 1),
        shares("memory stalls", &column(samples, |it| it.stalled)),
        amounts("cpu", &column(samples, |it| it.cpu), size.cpu.limit, for_cpu),
        shares("throttled", &column(samples, |it| it.throttled)),
        shares("cpu waiting", &column(samples, |it| it.waiting)),
    ];
    let mut table = Table::default();
    rows.into_iter().flatten().for_each(|row| table.push(row));
    table.push(["".into(), Tone::Faint.on(format!("{:<30}{:<29}0 s", "-60 s", "-30 s"))]);
    table
}

pub(super) fn outcome(recording: &Recording) -> Table {
    let mut table = Table::default();
    for step in &recording.outcome {
        table.push([&format!("after {:.2} s", step.after_seconds), &step.reason, &step.message]);
    }
    if recording.outcome.is_empty() {
        table.push([Recording::NO_DECISION]);
    }
    table
}

fn column<T>(samples: &[Sample], value: fn(&Sample) -> Option<T>) -> Vec<Option<T>> {
    samples.iter().map(value).collect()
}

/// The top of the plot is the limit, or else the peak.
fn amounts<A: Amount>(
    name: &str,
    values: &[Option<A>],
    limit: Option<A>,
    lines: u64,
) -> Vec<[Cell; 3]> {
    let Some(peak) = values.iter().copied().flatten().max() else { return Vec::new() };
    let of_limit = limit.map(|limit| format!(" of {}", rounded(limit))).unwrap_or_default();
    let values: Vec<_> = values.iter().map(|value| value.map(A::get)).collect();
    let plot = draw(&values, limit.unwrap_or(peak).get(), lines);
    labelled(name, plot, format!("peak {}{of_limit}", rounded(peak)))
}

/// The top of the plot is all of the time.
fn shares(name: &str, values: &[Option<Ratio>]) -> Vec<[Cell; 3]> {
    let Some(peak) = values.iter().copied().flatten().max() else { return Vec::new() };
    let points = |share: Ratio| u64::from(share.basis_points());
    let values: Vec<_> = values.iter().map(|value| value.map(points)).collect();
    labelled(name, draw(&values, points(Ratio::ONE), 1), format!("peak {peak} of the time"))
}

fn labelled(name: &str, plot: Vec<String>, figures: String) -> Vec<[Cell; 3]> {
    let mut labels = Some((name, figures));
    let row = |line| {
        let (name, figures) = labels.take().unwrap_or_default();
        [name.into(), format!("│{line:>width$}│", width = Samples::MOST).into(), figures.into()]
    };
    plot.into_iter().map(row).collect()
}

/// Returns the lines from the top down.
fn draw(values: &[Option<u64>], top: u64, lines: u64) -> Vec<String> {
    let eighths =
        |value: u64| (value as f64 / top.max(1) as f64 * (lines * 8) as f64).round() as u64;
    let cell = |value: Option<u64>, line: u64| match value {
        Some(value) => BLOCKS[eighths(value).saturating_sub(line * 8).min(8) as usize],
        None if line == 0 => NOT_MEASURED,
        None => ' ',
    };
    (0..lines).rev().map(|line| values.iter().map(|&value| cell(value, line)).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plot_fills_up_to_its_top_and_tells_a_gap_from_zero() {
        let values = [Some(0), None, Some(25), Some(50), Some(75), Some(400)];
        assert_eq!(draw(&values, 100, 2), ["    ▄█", " ·▄███"]);
    }
}
