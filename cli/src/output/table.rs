//! Tables as kubectl draws them: upper-case headers, no rules, three spaces between columns.

use serde::Serialize;

use super::Cell;

const GAP: usize = 3;

/// Which of the leading columns, CONTEXT and NAMESPACE, tell rows apart.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Places {
    pub(crate) context: bool,
    pub(crate) namespace: bool,
}

/// An item of a listing. JSON and YAML always say where it is from.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Placed<T> {
    pub(crate) context: String,
    pub(crate) namespace: String,
    #[serde(flatten)]
    pub(crate) item: T,
}

/// What a listing holds. Its serialized form is the contract of `-o json` and `-o yaml`.
pub(crate) trait Row: Serialize {
    const COLUMNS: &[&str];
    /// The columns that `-o wide` adds.
    const WIDE: &[&str] = &[];

    /// One for each of `COLUMNS`, and then of `WIDE`.
    fn cells(&self) -> Vec<Cell>;
}

impl Places {
    pub(crate) fn header<R: Row>(self, wide: bool) -> Vec<Cell> {
        let names = R::COLUMNS.iter().chain(R::WIDE.iter().filter(|_| wide));
        self.leading("CONTEXT", "NAMESPACE").chain(names.map(Cell::from)).collect()
    }

    pub(crate) fn cells<R: Row>(self, row: &Placed<R>, wide: bool) -> Vec<Cell> {
        let shown = if wide { usize::MAX } else { R::COLUMNS.len() };
        let own = row.item.cells().into_iter().take(shown);
        self.leading(&row.context, &row.namespace).chain(own).collect()
    }

    fn leading(self, context: &str, namespace: &str) -> impl Iterator<Item = Cell> + use<> {
        let cells =
            [self.context.then(|| context.into()), self.namespace.then(|| namespace.into())];
        cells.into_iter().flatten()
    }
}

/// It can be printed again and again: each time gives the new rows, in columns that never narrow.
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
