//! Times as numbers, as ISO 8601, or as a locale writes them. One with no zone is in UTC.

use anyhow::Result;
use headroom_model::Timestamp;
use jiff::{civil::DateTime, fmt::strtime, tz::Offset};

use super::table::{Cell, CellFault, Column};

const DATES: [&str; 9] = [
    "%Y/%m/%d", "%d.%m.%y", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y",
    "%d %b %Y",
];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
const UNREADABLE: CellFault = (
    "is not a time like the others",
    "write Unix time or 2026-01-31T12:00:00Z, pass --time-format, or remove the row",
);

/// The Unix epoch, in a spreadsheet's count of days.
const SPREADSHEET_EPOCH: f64 = 25_569.0;

pub(super) fn parse(column: &Column, format: Option<&str>) -> Result<Vec<Timestamp>> {
    let first = &column.cells[0].text;
    match format {
        Some(format) => read_all(column, |text| formatted(format, text)),
        None if number(first).is_some() => numeric(column),
        None if iso(first).is_some() => read_all(column, iso),
        None => local(column),
    }
}

/// Reads every cell with `millis`, which gives Unix milliseconds.
fn read_all(column: &Column, millis: impl Fn(&str) -> Option<i64>) -> Result<Vec<Timestamp>> {
    let read = |cell: &Cell| {
        let millis = millis(&cell.text).filter(|&at| jiff::Timestamp::from_millisecond(at).is_ok());
        let millis = millis.and_then(|millis| u64::try_from(millis).ok());
        millis.map(Timestamp::from_unix_millis).ok_or_else(|| column.error(cell, UNREADABLE))
    };
    column.cells.iter().map(read).collect()
}

/// Reads numbers. Their size tells the unit, since headings are often wrong about it.
fn numeric(column: &Column) -> Result<Vec<Timestamp>> {
    refuse_lookalikes(column)?;
    let numbers = || column.cells.iter().filter_map(|cell| number(&cell.text));
    let are_days = numbers().all(|days| (30_000.0..80_000.0).contains(&days))
        && numbers().any(|days| days.fract() > 0.0);
    read_all(column, |text| {
        let millis = match number(text)? {
            days if are_days => ((days - SPREADSHEET_EPOCH) * 86_400.0).round() * 1e3,
            seconds @ ..1e11 => seconds * 1e3,
            millis @ ..1e14 => millis,
            micros @ ..1e17 => micros / 1e3,
            nanos => nanos / 1e6,
        };
        Some(millis.round() as i64)
    })
}

/// Refuses numbers that would pass for Unix time, and give a wrong one.
fn refuse_lookalikes(column: &Column) -> Result<()> {
    let all = |test: &dyn Fn(&str) -> bool| column.cells.iter().all(|cell| test(&cell.text));
    let first = &column.cells[0];
    // After the four digits of the year, each field has as many digits as its specifier has bytes.
    let format = first.text.len().checked_sub(2).and_then(|end| "%Y%m%d%H%M%S".get(..end));
    if let Some(format) = format
        && all(&|text| text.starts_with("20") && formatted(format, text).is_some())
    {
        let fix = format!("pass --time-format {format} or --time-format %s");
        return Err(column.error(first, ("could be a date or Unix time", &fix)));
    }
    if all(&|text| text.split_once("E+").is_some_and(|(digits, _)| digits.len() <= 7)) {
        let fix = "format the column to show every digit";
        return Err(column.error(first, ("has been rounded by a spreadsheet", fix)));
    }
    Ok(())
}

fn number(text: &str) -> Option<f64> {
    let plain = if text.matches([',', '.', ' ', '\u{a0}', '\u{202f}', '\'']).count() > 1 {
        // A date such as 1.2.2026 has marks too, but not between groups of three.
        let groups: Vec<_> = text.split(|c: char| !c.is_ascii_digit()).collect();
        groups[1..].iter().all(|group| group.len() == 3).then(|| groups.concat())?
    } else {
        text.replace(',', ".")
    };
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

fn iso(text: &str) -> Option<i64> {
    let text = text.trim_end_matches(" UTC");
    let zoned = text.parse::<jiff::Timestamp>().ok();
    let at = zoned.or_else(|| Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())?;
    Some(at.as_millisecond())
}

fn formatted(format: &str, text: &str) -> Option<i64> {
    let parts = strtime::parse(format, text).ok()?;
    let zoned = parts.to_timestamp().ok();
    let at = zoned.or_else(|| Offset::UTC.to_timestamp(parts.to_datetime().ok()?).ok())?;
    Some(at.as_millisecond()).filter(|&millis| millis >= 0)
}

/// Takes the one order of day and month that fits every row.
fn local(column: &Column) -> Result<Vec<Timestamp>> {
    let first = &column.cells[0];
    let read = |date: &str, text: &str| {
        let text = text.replace(", ", " ");
        // Spreadsheets leave the clock out at midnight.
        let mut formats = CLOCKS.iter().map(|clock| format!("{date} {clock}")).chain([date.into()]);
        formats.find_map(|format| formatted(&format, &text))
    };
    let dates = DATES.iter().filter(|date| read(date, &first.text).is_some());
    let (mut fitting, failed): (Vec<_>, Vec<_>) =
        dates.map(|date| read_all(column, |text| read(date, text))).partition(Result::is_ok);
    fitting.dedup_by(|a, b| a.as_ref().ok() == b.as_ref().ok());
    if fitting.len() > 1 {
        let fix = "say which, as in --time-format '%d/%m/%Y %H:%M'";
        return Err(column.error(first, ("could have the day or the month first", fix)));
    }
    fitting.into_iter().chain(failed).next().unwrap_or_else(|| Err(column.error(first, UNREADABLE)))
}
