//! Finds the separator, the header and the rows.

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use itertools::Itertools;

use super::{Hints, columns::Columns, excerpt::quoted, heading::Heading};
use crate::problem::{Problem, problem, require};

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

/// What is wrong with a cell, and the fix.
pub(super) type CellFault = (&'static str, &'static str);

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

    /// Joins the columns at `indexes`, with spaces between them.
    pub(super) fn column(&self, indexes: &[usize]) -> Column {
        let heading = indexes.iter().map(|&index| &self.headings[index].text).join(" ");
        let text = |row: &Row| indexes.iter().map(|&index| row.field(index)).join(" ");
        let cells = self.rows.iter().map(|row| Cell { line: row.line, text: text(row) }).collect();
        Column { heading: Heading::new(&heading), cells }
    }
}

impl Row {
    pub(super) fn field(&self, index: usize) -> &str {
        self.fields.get(index).unwrap_or_default().trim_matches(['"', '\''])
    }
}

impl Column {
    /// Makes an error that says where `cell` is and what it holds.
    pub(super) fn error(&self, cell: &Cell, (cause, fix): (&str, &str)) -> anyhow::Error {
        let (line, heading, text) = (cell.line, &self.heading, quoted(&cell.text));
        problem!("line {line}, column {heading}: {text} {cause}", "{fix}").into()
    }
}

impl Header {
    /// Finds the first line that names most of the columns, with the separator that makes it do so.
    fn find(text: &str, hints: &Hints) -> Result<Self> {
        let lines = (1..).zip(text.lines()).take(PREAMBLE_LINES);
        let lines = lines.filter(|(_, text)| text.len() <= LONGEST_HEADER);
        let candidates = |separators: &'static [u8]| {
            let headers = lines.clone().flat_map(move |(line, text)| {
                separators.iter().filter_map(move |&mark| Self::read(line, text, mark))
            });
            headers.map(|header| (Columns::lacking(&header.headings, hints), header))
        };
        if let Some((_, header)) = candidates(SEPARATORS).find(|(lacking, _)| *lacking == 0) {
            return Ok(header);
        }
        let nearest = candidates(SEPARATORS).min_by_key(|(lacking, _)| *lacking);
        // Spaces also stand within headings, times and amounts, so they serve only the message.
        if nearest.as_ref().is_none_or(|(lacking, _)| *lacking > 1)
            && let Some((_, Self { line, .. })) = candidates(b" ").find(|&(lacks, _)| lacks <= 1)
        {
            bail!(problem!(
                "line {line} has spaces between its headings, and spaces do not part fields",
                "put commas there, as `tr -s ' ' ,` does"
            ));
        }
        let fix = "begin it with the line timestamp,cpu_cores,memory_bytes";
        nearest.map(|(_, header)| header).context(Problem::new("it has no header", fix))
    }

    fn read(line: usize, text: &str, separator: u8) -> Option<Self> {
        let fields = records(text, separator).next()?.ok().filter(|fields| fields.len() >= 2)?;
        Some(Self { line, separator, headings: fields.iter().map(Heading::new).collect() })
    }

    /// Reads all but blanks, comments, fences and repeats of the header. Each reaches column `last`.
    fn rows(&self, text: &str, last: usize) -> Result<Vec<Row>> {
        let body = text.splitn(self.line + 1, '\n').nth(self.line).unwrap_or_default();
        let separator = char::from(self.separator);
        let is_row = |line: &str| {
            line.matches(separator).count() >= last
                && line.contains(|letter: char| letter.is_ascii_digit())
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
            require!(
                !fields.iter().any(|field| field.lines().skip(1).any(is_row)),
                "line {line} opens a quote that takes in the rows below it",
                "close or remove it"
            );
            if fields.iter().all(str::is_empty)
                || (fields[0].starts_with(['#', '`']) && &fields[0] != "#N/A")
                || fields.iter().eq(self.headings.iter().map(|heading| heading.text.as_str()))
            {
                continue;
            }
            let (count, wanted) = (fields.len(), self.headings.len());
            require!(
                fields.iter().skip(wanted).all(str::is_empty),
                "line {line} has {count} fields and the header has {wanted}",
                "quote any value that holds {separator:?}"
            );
            require!(
                fields.len() > last,
                format!("line {line} ends before column {}", self.headings[last]),
                "mend or remove it"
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
