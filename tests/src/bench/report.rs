//! What a benchmark found, printed as Markdown.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::Samples;

const MISSED: &str = "MISSED";

#[derive(Default, Serialize, Deserialize)]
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

    /// A miss is a finding and not a failure: these are no tests.
    pub fn target(&mut self, target: &str, met: bool, measured: impl Display) {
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
