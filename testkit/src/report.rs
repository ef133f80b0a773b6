//! What a benchmark found: percentiles of its [`Samples`], and its targets, printed as Markdown.

use std::{
    fmt::{self, Display},
    time::Duration,
};

use serde::Serialize;

const MISSED: &str = "MISSED";

#[derive(Default, Serialize)]
pub struct Report {
    rows: Vec<(String, Samples)>,
    lines: Vec<String>,
}

impl Report {
    /// Adds a row to the table of medians and tails.
    pub fn row(&mut self, what: impl Display, samples: &Samples) {
        self.rows.push((what.to_string(), samples.clone()));
    }

    /// Adds a line under the table.
    pub fn note(&mut self, line: impl Display) {
        self.lines.push(line.to_string());
    }

    /// Notes a target as met or missed. A miss is a finding, and fails no benchmark.
    pub fn target(&mut self, target: impl Display, met: bool, measured: impl Display) {
        self.note(format_args!("{}: {target} ({measured})", if met { "met" } else { MISSED }));
    }

    pub fn has_misses(&self) -> bool {
        self.lines.iter().any(|line| line.starts_with(MISSED))
    }

    pub fn extend(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.lines.extend(other.lines);
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.rows.is_empty() {
            writeln!(f, "| | Samples | Median | p95 | Worst |\n|---|---|---|---|---|")?;
            for (what, samples) in &self.rows {
                let [median, tail, worst] =
                    [50, 95, 100].map(|percent| samples.show(samples.percentile(percent)));
                writeln!(f, "| {what} | {} | {median} | {tail} | {worst} |", samples.count())?;
            }
            writeln!(f)?;
        }
        self.lines.iter().try_for_each(|line| writeln!(f, "- {line}"))
    }
}

/// Repeated measurements of one thing.
#[derive(Clone, Debug, Serialize)]
pub struct Samples {
    unit: String,
    /// In the order of their taking.
    values: Vec<f64>,
}

impl Samples {
    pub fn new(unit: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self { unit: unit.into(), values: values.into_iter().collect() }
    }

    pub fn millis(times: impl IntoIterator<Item = Duration>) -> Self {
        Self::new("ms", times.into_iter().map(|time| time.as_secs_f64() * 1e3))
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }

    /// Returns a percentile by nearest rank, so it is always a value that was measured. With no
    /// samples it is NaN, which meets no target.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.values.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = (sorted.len() * percent).div_ceil(100);
        sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn mean(&self) -> f64 {
        self.values.iter().sum::<f64>() / self.count() as f64
    }

    pub fn worst(&self) -> f64 {
        self.percentile(100)
    }

    /// Formats a value with its unit, to three digits or all those before the point.
    pub fn show(&self, value: f64) -> String {
        let decimals = match value.abs() {
            ..1.0 => 3,
            ..10.0 => 2,
            ..100.0 => 1,
            _ => 0,
        };
        format!("{value:.decimals$} {}", self.unit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_values_that_were_measured() {
        let samples = Samples::new("ms", (1..=30).rev().map(f64::from));
        let shown = [50, 95, 100].map(|percent| samples.show(samples.percentile(percent)));
        assert_eq!(shown, ["15.0 ms", "29.0 ms", "30.0 ms"]);
    }

    #[test]
    fn no_samples_have_no_median() {
        assert!(Samples::millis([]).median().is_nan());
    }
}
