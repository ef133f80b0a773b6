//! Amounts of CPU and memory, with a unit in the cell or in the heading.

use anyhow::{Context, Result};
use headroom_model::{Amount, Resource};

use super::{
    decimal::{Decimal, split},
    table::{CellFault, Column},
    units,
};
use crate::problem::{Problem, require};

const MISSING: [&str; 10] =
    ["", "-", "nan", "null", "none", "na", "n/a", "#n/a", "undefined", "no data"];

pub(super) struct Amounts<A> {
    pub(super) values: Vec<Option<A>>,
    /// The column and its unit.
    pub(super) account: String,
}

/// Reads a column. `given` is what a plain 1 stands for, in millicores or bytes.
pub(super) fn parse<A: Amount>(
    column: &Column,
    decimal: Decimal,
    given: Option<f64>,
) -> Result<Amounts<A>> {
    let (heading, resource) = (&column.heading, A::RESOURCE);
    let stated =
        given.map_or_else(|| units::of_heading(resource, heading), |unit| Ok(Some(unit)))?;
    let unit = stated.unwrap_or(units::plain(resource));
    // Only a unit that was given says what a percentage is of.
    let percent_sign: &[char] = if given.is_some() { &['%'] } else { &[] };
    let mut cells_have_units = false;
    let values = column.cells.iter().map(|cell| {
        if MISSING.iter().any(|missing| cell.text.eq_ignore_ascii_case(missing)) {
            return Ok(None);
        }
        let text = cell.text.trim_end_matches(percent_sign);
        cells_have_units |= !split(text).1.is_empty();
        let raw = read(resource, text, decimal, unit).map_err(|cause| column.error(cell, cause))?;
        // Without the allowance, 0.007 cores would round up to 8m.
        Ok(Some(A::new((raw - 1e-6).ceil() as u64)))
    });
    let values: Vec<_> = values.collect::<Result<_>>()?;

    let peak = values.iter().flatten().max();
    let peak = peak.with_context(|| format!("column {heading} holds no values"))?;
    let unit = units::name(resource, unit);
    // With no unit anywhere, 200 is more likely millicores than cores, and 300000 KiB than bytes.
    let (plausible, example) = match (resource, stated.is_some() || cells_have_units) {
        (Resource::Cpu, true) => (0..=1_024_000, "1m"),
        (Resource::Cpu, false) => (0..=64_000, "1m or 1"),
        (Resource::Memory, true) => (100_000..=1 << 50, "1Mi"),
        (Resource::Memory, false) => (4 << 20..=1 << 50, "1Mi, 1Ki or 1"),
    };
    require!(
        plausible.contains(&peak.get()),
        "read in {unit}, column {heading} peaks at {peak}, which is unlikely for a container",
        "say what a plain 1 stands for, as in --{resource}-unit {example}"
    );
    let unless = if cells_have_units { " where a cell has no unit" } else { "" };
    let account = format!("column {heading}, in {unit}{unless}, with a peak of {peak}");
    Ok(Amounts { values, account })
}

/// Reads `--cpu-unit` or `--memory-unit`, which may be far less than a millicore.
pub(super) fn unit<A: Amount>(text: &str) -> Result<f64, Problem> {
    let unit = read(A::RESOURCE, text, Decimal::Point, units::plain(A::RESOURCE));
    let unit = unit.map_err(|(cause, fix)| Problem::new(cause, fix))?;
    if unit > 0.0 { Ok(unit) } else { Err(Problem::without_fix("must be above zero")) }
}

fn read(resource: Resource, text: &str, decimal: Decimal, plain: f64) -> Result<f64, CellFault> {
    let (number, suffix) = split(text);
    let unit = if suffix.is_empty() { Some(plain) } else { units::of_suffix(resource, suffix) };
    match (decimal.read(number).zip(unit), resource) {
        (Some((number, _)), _) if number < 0.0 => {
            Err(("is negative", "usage must be zero or more"))
        }
        (Some((number, unit)), _) if number.is_finite() => Ok(number * unit),
        (_, Resource::Cpu) => Err(("is not an amount of CPU", "write it as in 0.25 or 250m")),
        (_, Resource::Memory) => {
            Err(("is not an amount of memory", "write it as in 1048576 or 1.5Gi"))
        }
    }
}
