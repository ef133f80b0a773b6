//! Numbers with a decimal point or a decimal comma.

use anyhow::Result;

use super::table::{CellFault, Column};

const AMBIGUOUS: CellFault = ("can be read in two ways", "pass --decimal comma or --decimal point");
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// Reads with the mark that the first telling number shows. `1,234` and `1.234` tell nothing,
    /// so with only such numbers `read` must fail for one of the marks.
    pub(super) fn settle<T>(columns: &[&Column], read: impl Fn(Self) -> Result<T>) -> Result<T> {
        let cells = || {
            columns.iter().flat_map(|column| column.cells.iter().map(move |cell| (column, cell)))
        };
        if let Some(shown) = cells().find_map(|(_, cell)| Self::shown_by(split(&cell.text).0)) {
            return read(shown);
        }
        let Some((column, cell)) = cells().find(|(_, cell)| cell.text.contains(['.', ','])) else {
            return read(Self::Point);
        };
        match (read(Self::Point), read(Self::Comma)) {
            (Ok(_), Ok(_)) => Err(column.error(cell, AMBIGUOUS)),
            (Err(_), Ok(with_comma)) => Ok(with_comma),
            (with_point, Err(_)) => with_point,
        }
    }

    fn shown_by(number: &str) -> Option<Self> {
        let at = number.rfind(['.', ','])?;
        let (last, other) = match &number[at..=at] {
            "." => (Self::Point, Self::Comma),
            _ => (Self::Comma, Self::Point),
        };
        let (whole, rest) = (&number[..at], &number[at + 1..]);
        if whole.contains(last.mark()) {
            return Some(other);
        }
        let could_group = (1..=3).contains(&whole.len())
            && whole != "0"
            && rest.len() == 3
            && rest.bytes().all(|byte| byte.is_ascii_digit());
        (!could_group).then_some(last)
    }

    fn mark(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    /// Reads a number. Any other mark must set off thousands.
    pub(super) fn read(self, number: &str) -> Option<f64> {
        let (whole, fraction) = number.split_once(self.mark()).unwrap_or((number, ""));
        let groups: Vec<_> = whole.split(|c| SPACERS.contains(&c) || ".,".contains(c)).collect();
        let [first, rest @ ..] = &groups[..] else { return None };
        if rest.iter().any(|group| group.len() != 3) || (!rest.is_empty() && *first == "0") {
            return None;
        }
        let point = if fraction.is_empty() { "" } else { "." };
        [&groups.concat(), point, fraction].concat().parse().ok()
    }
}

/// Splits a number from the unit after it.
pub(super) fn split(text: &str) -> (&str, &str) {
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '%');
    (number.trim(), &text[number.len()..])
}
