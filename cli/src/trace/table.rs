//! Finds the separator, the header and the rows.

use std::fmt::Display;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};

use super::{Hints, columns::Columns, excerpt::quoted, heading::Heading};

const SEPARATORS: &[u8] = b",;\t|";
/// How far down the header may be, under titles and notes.
const PREAMBLE_LINES: usize = 50;
const LONGEST_HEADER: usize = 1 << 20;

pub(super) struct Table {
    pub(super) headings: Vec<Heading>,
    pub(super) columns: Columns,
    /// At least one.
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    line: usize,
    fields: StringRecord,
}

pub(super) struct Column {
    pub(super) heading: Heading,
    pub(super) cells: Vec<Cell>,
}

pub(super) struct Cell {
    line: usize,
    pub(super) text: String,
}

struct Header {
    line: usize,
    separator: u8,
    headings: Vec<Heading>,
}

impl Table {
    pub(super) fn parse(text: &str, hints: &Hints) -> Result<Self> {
        let header = Header::find(text, hints)?;
        let columns = Columns::choose(&header.headings, hints)
            .with_context(|| format!("line {}", header.line))?;
        let rows = header.rows(text, columns.last())?;
        ensure!(!rows.is_empty(), "it has no rows under the header on line {}", header.line);
        Ok(Self { headings: header.headings, columns, rows })
    }

    /// The columns at `indexes` as one, with spaces between them.
    pub(super) fn column(&self, indexes: &[usize]) -> Column {
        let headings: Vec<_> = indexes.iter().map(|&it| self.headings[it].text.as_str()).collect();
        let cell = |row: &Row| {
            let fields: Vec<_> = indexes.iter().map(|&it| row.field(it)).collect();
            Cell { line: row.line, text: fields.join(" ") }
        };
        let cells = self.rows.iter().map(cell).collect();
        Column { heading: Heading::new(&headings.join(" ")), cells }
    }
}

impl Row {
    pub(super) fn field(&self, index: usize) -> &str {
        self.fields.get(index).unwrap_or_default().trim_matches(['"', '\''])
    }
}

impl Column {
    /// An error that says where `cell` is and what it holds.
    pub(super) fn error(&self, cell: &Cell, cause: impl Display) -> anyhow::Error {
        anyhow!("line {}, column {}: {} {cause}", cell.line, self.heading, quoted(&cell.text))
    }
}

impl Header {
    /// The first line that names most of the columns, with the separator that makes it do so.
    fn find(text: &str, hints: &Hints) -> Result<Self> {
        let lines = (1..).zip(text.lines()).take(PREAMBLE_LINES);
        let lines = lines.filter(|(_, text)| text.len() <= LONGEST_HEADER);
        let candidates = |separators: &'static [u8]| {
            let headers = lines.clone().flat_map(move |(line, text)| {
                separators.iter().filter_map(move |&it| Self::read(line, text, it))
            });
            headers.map(|it| (Columns::lacking(&it.headings, hints), it))
        };
        if let Some((_, header)) = candidates(SEPARATORS).find(|(lacking, _)| *lacking == 0) {
            return Ok(header);
        }
        let nearest = candidates(SEPARATORS).min_by_key(|(lacking, _)| *lacking);
        // Spaces also stand within headings, times and amounts, so they serve only the message.
        if nearest.as_ref().is_none_or(|(lacking, _)| *lacking > 1)
            && let Some((_, Self { line, .. })) = candidates(b" ").find(|it| it.0 <= 1)
        {
            bail!(
                "line {line} has spaces between its headings, and spaces do not part fields; \
                 put commas there, as `tr -s ' ' ,` does"
            );
        }
        let header = nearest.map(|(_, header)| header);
        header.context("it has no header; begin it with the line timestamp,cpu_cores,memory_bytes")
    }

    fn read(line: usize, text: &str, separator: u8) -> Option<Self> {
        let fields = records(text, separator).next()?.ok().filter(|it| it.len() >= 2)?;
        Some(Self { line, separator, headings: fields.iter().map(Heading::new).collect() })
    }

    /// All but blanks, comments, fences and repeats of the header. Each reaches column `last`.
    fn rows(&self, text: &str, last: usize) -> Result<Vec<Row>> {
        let body = text.splitn(self.line + 1, '\n').nth(self.line).unwrap_or_default();
        let separator = char::from(self.separator);
        let is_row = |line: &str| {
            line.matches(separator).count() >= last && line.contains(|it: char| it.is_ascii_digit())
        };
        let (mut rows, mut line, mut counted) = (Vec::new(), self.line + 1, 0);
        for fields in records(body, self.separator) {
            let fields = fields?;
            // The reader's own position lies before any blank lines that it skipped.
            let position = fields.position().map_or(counted, |position| position.byte() as usize);
            let start = body.len() - body[position..].trim_start_matches('\n').len();
            line += body[counted..start].matches('\n').count();
            counted = start;
            // A note may run over several lines, but not over lines that look like rows.
            ensure!(
                !fields.iter().any(|it| it.lines().skip(1).any(is_row)),
                "line {line} opens a quote that takes in the rows below it; close or remove it"
            );
            if fields.iter().all(str::is_empty)
                || (fields[0].starts_with(['#', '`']) && &fields[0] != "#N/A")
                || fields.iter().eq(self.headings.iter().map(|it| it.text.as_str()))
            {
                continue;
            }
            ensure!(
                fields.iter().skip(self.headings.len()).all(str::is_empty),
                "line {line} has {} fields and the header has {}; \
                 quote any value that holds {separator:?}",
                fields.len(),
                self.headings.len(),
            );
            ensure!(
                fields.len() > last,
                "line {line} ends before column {}; mend or remove it",
                self.headings[last]
            );
            rows.push(Row { line, fields });
        }
        Ok(rows)
    }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    reader.from_reader(text.as_bytes()).into_records()
}
