//! Finds the separator, the header and the three columns that matter.

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};

use super::Hints;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be, under titles and notes.
const PREAMBLE_LINES: usize = 50;

pub(super) struct Table {
    pub(super) time: Column,
    pub(super) cpu: Column,
    pub(super) memory: Column,
}

pub(super) struct Column {
    pub(super) heading: String,
    pub(super) cells: Vec<Cell>,
}

pub(super) struct Cell {
    line: usize,
    pub(super) text: String,
}

impl Column {
    /// An error that says where `cell` is and what it holds.
    pub(super) fn error(&self, cell: &Cell, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("line {}, column {:?}: {:?} {cause}", cell.line, self.heading, cell.text)
    }
}

/// How to recognise one column.
struct Wanted<'a> {
    option: &'static str,
    given: Option<&'a str>,
    words: &'static [&'static str],
}

struct Header {
    line: usize,
    separator: u8,
    headings: StringRecord,
}

impl Table {
    pub(super) fn parse(text: &str, hints: &Hints) -> Result<Self> {
        let wanted = [
            ("--time-column", &hints.time_column, &["time", "date"][..]),
            ("--cpu-column", &hints.cpu_column, &["cpu"]),
            ("--memory-column", &hints.memory_column, &["mem"]),
        ]
        .map(|(option, given, words)| Wanted { option, given: given.as_deref(), words });
        let header = Header::find(text, &wanted)?;
        let [time, cpu, memory] = wanted.map(|wanted| {
            wanted.index_in(&header.headings).with_context(|| format!("line {}", header.line))
        });
        let mut columns = [time?, cpu?, memory?].map(|index| {
            (index, Column { heading: header.headings[index].to_owned(), cells: Vec::new() })
        });
        for (line, row) in header.rows(text)? {
            for (index, column) in &mut columns {
                let text = row.get(*index).with_context(|| {
                    format!(
                        "line {line} ends before column {:?}; mend or remove it",
                        column.heading
                    )
                })?;
                column.cells.push(Cell { line, text: text.trim_matches(['"', '\'']).to_owned() });
            }
        }
        let [time, cpu, memory] = columns.map(|(_, column)| column);
        ensure!(!time.cells.is_empty(), "it has no rows under the header on line {}", header.line);
        Ok(Self { time, cpu, memory })
    }
}

impl Header {
    /// The first line that names most of the columns, with the separator that makes it do so.
    fn find(text: &str, wanted: &[Wanted<'_>]) -> Result<Self> {
        let lines = (1..).zip(text.lines()).take(PREAMBLE_LINES);
        let candidates = lines.flat_map(|(line, text)| {
            SEPARATORS.into_iter().filter_map(move |separator| {
                let headings = records(text, separator).next()?.ok()?;
                Some(Self { line, separator, headings })
            })
        });
        let mut candidates = candidates.filter(|header| header.headings.len() >= 2);
        let lacking = |header: &Self| {
            wanted.iter().filter(|wanted| wanted.matches(&header.headings).is_empty()).count()
        };
        let nearest = candidates.clone();
        let header = candidates.find(|it| lacking(it) == 0).or_else(|| nearest.min_by_key(lacking));
        header.context("it has no header; begin it with the line timestamp,cpu_cores,memory_bytes")
    }

    /// The rows with their line numbers, less blanks, comments, fences and repeats of the header.
    fn rows(&self, text: &str) -> Result<Vec<(usize, StringRecord)>> {
        let body = text.splitn(self.line + 1, '\n').nth(self.line).unwrap_or_default();
        let (mut rows, mut line, mut counted) = (Vec::new(), self.line + 1, 0);
        for row in records(body, self.separator) {
            let row = row?;
            // The reader's own position lies before any blank lines that it skipped.
            let position = row.position().map_or(counted, |position| position.byte() as usize);
            let start = body.len() - body[position..].trim_start_matches('\n').len();
            line += body[counted..start].matches('\n').count();
            counted = start;
            if row.iter().all(str::is_empty)
                || row[0].starts_with(['#', '`'])
                || row == self.headings
            {
                continue;
            }
            ensure!(
                row.iter().skip(self.headings.len()).all(str::is_empty),
                "line {line} has {} fields and the header has {}; quote any value that holds {:?}",
                row.len(),
                self.headings.len(),
                char::from(self.separator),
            );
            rows.push((line, row));
        }
        Ok(rows)
    }
}

impl Wanted<'_> {
    fn matches(&self, headings: &StringRecord) -> Vec<usize> {
        let having = |test: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..headings.len()).filter(|&index| test(&headings[index].to_lowercase())).collect()
        };
        if let Some(given) = self.given {
            return match given.parse::<usize>() {
                Ok(number) if (1..=headings.len()).contains(&number) => vec![number - 1],
                _ => having(&|heading| heading == given.trim().to_lowercase()),
            };
        }
        let any_of =
            |words: &[&str], heading: &str| words.iter().any(|word| heading.contains(word));
        let named = |heading: &str| {
            any_of(self.words, heading) && !any_of(&["request", "limit", "capacity"], heading)
        };
        let used = having(&|heading| named(heading) && any_of(&["usage", "used"], heading));
        if used.is_empty() { having(&named) } else { used }
    }

    fn index_in(&self, headings: &StringRecord) -> Result<usize> {
        let (option, all) = (self.option, headings.iter().collect::<Vec<_>>());
        match self.matches(headings)[..] {
            [index] => Ok(index),
            [] => {
                let name = self.given.unwrap_or(self.words[0]);
                bail!("no heading among {all:?} matches {name:?}; choose one with {option}")
            }
            ref several => {
                let several: Vec<_> = several.iter().map(|&index| all[index]).collect();
                bail!("any of {several:?} could be meant; choose one with {option}")
            }
        }
    }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    reader.from_reader(text.as_bytes()).into_records()
}
