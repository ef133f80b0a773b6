//! Amounts of CPU and memory in any locale, with a unit in the cell or in the heading.

use anyhow::{Context, Result, bail, ensure};
use headroom_model::{Amount, Resource};

use super::table::Column;

const MISSING: [&str; 10] =
    ["", "-", "nan", "null", "none", "na", "n/a", "#n/a", "undefined", "no data"];
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// The mark that the first telling number shows. `1,234` alone tells nothing.
    pub(super) fn of(columns: &[&Column]) -> Result<Self> {
        let cells = || {
            columns.iter().flat_map(|column| column.cells.iter().map(move |cell| (column, cell)))
        };
        if let Some(shown) = cells().find_map(|(_, cell)| Self::shown_by(split(&cell.text).0)) {
            return Ok(shown);
        }
        match cells().find(|(_, cell)| cell.text.contains(',')) {
            Some((column, cell)) => Err(column
                .error(cell, "can be read in two ways; pass --decimal comma or --decimal point")),
            None => Ok(Self::Point),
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
        let could_group = (1..=3).contains(&whole.len()) && whole != "0" && rest.len() == 3;
        (!could_group).then_some(last)
    }

    fn mark(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    /// Any other mark must set off thousands.
    fn read(self, number: &str) -> Option<f64> {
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

/// `unit` is what a plain 1 stands for, in millicores or bytes.
pub(super) fn parse<A: Amount>(
    column: &Column,
    decimal: Decimal,
    unit: Option<f64>,
) -> Result<Vec<Option<A>>> {
    // Only a unit that was given says what a percentage is of.
    let percent_sign: &[char] = if unit.is_some() { &['%'] } else { &[] };
    let unit = unit.map_or_else(|| heading_unit::<A>(&column.heading), Ok)?;
    let amounts = column.cells.iter().map(|cell| {
        if MISSING.iter().any(|missing| cell.text.eq_ignore_ascii_case(missing)) {
            return Ok(None);
        }
        let text = cell.text.trim_end_matches(percent_sign);
        let raw = read::<A>(text, decimal, unit).map_err(|cause| column.error(cell, cause))?;
        // Without the allowance, 0.007 cores would round up to 8m.
        Ok(Some(A::new((raw - 1e-6).ceil() as u64)))
    });
    let amounts: Vec<_> = amounts.collect::<Result<_>>()?;
    let (heading, resource) = (&column.heading, A::RESOURCE);
    let highest = amounts.iter().flatten().max();
    let highest = highest.with_context(|| format!("column {heading:?} holds no values"))?;
    let (plausible, example) = match resource {
        Resource::Cpu => (0..=1_024_000, "1m"),
        Resource::Memory => (100_000..=1 << 50, "1Mi"),
    };
    ensure!(
        plausible.contains(&highest.get()),
        "column {heading:?} peaks at {highest}, which is no container's {resource} usage; \
         say what a plain 1 stands for, as in --{resource}-unit {example}"
    );
    Ok(amounts)
}

/// Reads `--cpu-unit` or `--memory-unit`, which may be far less than a millicore.
pub(super) fn unit<A: Amount>(text: &str) -> Result<f64, &'static str> {
    let unit = read::<A>(text, Decimal::Point, plain_unit::<A>())?;
    if unit > 0.0 { Ok(unit) } else { Err("must be above zero") }
}

fn read<A: Amount>(text: &str, decimal: Decimal, plain: f64) -> Result<f64, &'static str> {
    let (number, suffix) = split(text);
    let unit = if suffix.is_empty() { Some(plain) } else { named_unit::<A>(suffix) };
    match (decimal.read(number).zip(unit), A::RESOURCE) {
        (Some((number, _)), _) if number < 0.0 => Err("is negative; usage must be zero or more"),
        (Some((number, unit)), _) if number.is_finite() => Ok(number * unit),
        (_, Resource::Cpu) => Err("is not an amount of CPU; write it as in 0.25 or 250m"),
        (_, Resource::Memory) => Err("is not an amount of memory; write it as in 1048576 or 1.5Gi"),
    }
}

fn split(text: &str) -> (&str, &str) {
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '%');
    (number.trim(), &text[number.len()..])
}

fn heading_unit<A: Amount>(heading: &str) -> Result<f64> {
    let lower = heading.to_lowercase();
    if ["%", "percent", "pct", "hz", "seconds"].iter().any(|relative| lower.contains(relative)) {
        let resource = A::RESOURCE;
        bail!(
            "column {heading:?} is not in cores or bytes; \
             say what a plain 1 stands for with --{resource}-unit"
        );
    }
    // With their digits, since the m of `rate5m` is a minute.
    let mut words = heading.rsplit(|c: char| !c.is_alphanumeric());
    Ok(words.find_map(named_unit::<A>).unwrap_or_else(plain_unit::<A>))
}

fn plain_unit<A: Amount>() -> f64 {
    match A::RESOURCE {
        Resource::Cpu => 1000.0,
        Resource::Memory => 1.0,
    }
}

fn named_unit<A: Amount>(name: &str) -> Option<f64> {
    Some(match (A::RESOURCE, name.to_lowercase().as_str()) {
        // In Kubernetes a small m is always a thousandth, even of a byte, and a large one never is.
        _ if name == "m" => plain_unit::<A>() / 1000.0,
        (Resource::Cpu, "n" | "nanocores") => 1e-6,
        (Resource::Cpu, "u" | "microcores") => 1e-3,
        (Resource::Cpu, "millicores" | "mcores" | "mcpu") | (Resource::Memory, "b" | "bytes") => {
            1.0
        }
        (Resource::Cpu, "core" | "cores") | (Resource::Memory, "k" | "kb" | "kilobytes") => 1e3,
        (Resource::Memory, "m" | "mb" | "megabytes") => 1e6,
        (Resource::Memory, "g" | "gb" | "gigabytes") => 1e9,
        (Resource::Memory, "t" | "tb") => 1e12,
        (Resource::Memory, "ki" | "kib") => 2_f64.powi(10),
        (Resource::Memory, "mi" | "mib") => 2_f64.powi(20),
        (Resource::Memory, "gi" | "gib") => 2_f64.powi(30),
        (Resource::Memory, "ti" | "tib") => 2_f64.powi(40),
        _ => return None,
    })
}
