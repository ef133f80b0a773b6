//! Tables as kubectl draws them: upper-case headers, no rules, three spaces between columns.

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::{Cell, Format, Output, Row};
use crate::{cluster::Cluster, view::Located};

const GAP: usize = 3;

/// Which of the leading columns, CONTEXT and NAMESPACE, tell rows apart.
#[derive(Clone, Copy)]
pub(crate) struct LocationColumns {
    pub(crate) context: bool,
    pub(crate) namespace: bool,
}

impl LocationColumns {
    pub(crate) fn of(clusters: &[Cluster]) -> Self {
        let only = clusters.iter().map(|cluster| &cluster.namespace).all_equal_value();
        let context = clusters.iter().any(|cluster| cluster.one_of_several);
        Self { context, namespace: !matches!(only, Ok(Some(_))) }
    }

    pub(super) fn cells(
        self,
        context: &str,
        namespace: &str,
    ) -> impl Iterator<Item = Cell> + use<> {
        self.context
            .then(|| context.into())
            .into_iter()
            .chain(self.namespace.then(|| namespace.into()))
    }
}

/// Prints rows in the format that was asked for, all at once or as they come.
pub(crate) struct Printer {
    format: Format,
    location: LocationColumns,
    /// As in kubectl, a table with no rows has no header either.
    table: Option<Table>,
}

impl Printer {
    pub(crate) const fn new(format: Format, location: LocationColumns) -> Self {
        Self { format, location, table: None }
    }

    /// Prints a whole listing.
    pub(crate) fn all<R: Row>(mut self, rows: &[Located<R>], out: &mut Output) -> Result<()> {
        if self.format.is_table() { self.more(rows, out) } else { out.items(self.format, rows) }
    }

    /// Prints further rows of a watch. JSON and YAML have one document for each.
    pub(crate) fn more<R: Row>(&mut self, rows: &[Located<R>], out: &mut Output) -> Result<()> {
        let names = R::COLUMNS.iter().chain(R::WIDE.iter().filter(|_| self.format == Format::Wide));
        let header =
            self.location.cells("CONTEXT", "NAMESPACE").chain(names.map(Cell::from)).collect_vec();
        for row in rows {
            match self.format {
                Format::Json => out.encoded(Format::Json, row)?,
                Format::Yaml => out.document(row)?,
                Format::Table | Format::Wide => {
                    let cells = self.shown(row);
                    self.table.get_or_insert_with(|| Table::new(header.clone())).push(cells);
                }
            }
        }
        Ok(self.table.iter_mut().try_for_each(|table| out.table(table))?)
    }

    /// What is shown of a row. A watch compares this, so that a hidden change prints nothing.
    pub(crate) fn shown<R: Row>(&self, row: &Located<R>) -> Vec<Cell> {
        let count = match self.format {
            Format::Json | Format::Yaml => return vec![json!(row).into()],
            Format::Table => R::COLUMNS.len(),
            Format::Wide => usize::MAX,
        };
        let own = row.item.cells().into_iter().take(count);
        self.location.cells(&row.context, &row.namespace).chain(own).collect()
    }
}

/// Rows in aligned columns. Each printing gives the new rows, in columns that never narrow.
#[derive(Debug, Default)]
pub(crate) struct Table {
    indent: usize,
    widths: Vec<usize>,
    unprinted: Vec<Vec<Cell>>,
}

impl Table {
    pub(crate) fn new(header: impl IntoIterator<Item = impl Into<Cell>>) -> Self {
        let mut table = Self::default();
        table.push(header);
        table
    }

    pub(super) const fn is_empty(&self) -> bool {
        self.unprinted.is_empty()
    }

    pub(crate) fn indented(self, indent: usize) -> Self {
        Self { indent, ..self }
    }

    pub(crate) fn push(&mut self, row: impl IntoIterator<Item = impl Into<Cell>>) {
        let row: Vec<Cell> = row.into_iter().map(Into::into).collect();
        self.widths.resize(self.widths.len().max(row.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = cell.width().max(*width);
        }
        self.unprinted.push(row);
    }

    pub(super) fn take_lines(&mut self, colour: bool) -> impl Iterator<Item = String> {
        let (indent, widths) = (self.indent, &self.widths);
        self.unprinted.drain(..).map(move |row| {
            let mut line = " ".repeat(indent);
            for (cell, width) in row.iter().zip(widths) {
                line += &cell.painted(colour);
                line += &" ".repeat(width - cell.width() + GAP);
            }
            line.trim_end().into()
        })
    }
}
