//! Units of CPU and memory, as multiples of a millicore or a byte.

use anyhow::{Result, bail};
use headroom_model::Resource;

use super::heading::Heading;
use crate::problem::{problem, require};

/// A size and its names, of which the first is shown.
type Unit = (f64, &'static [&'static str]);

const CPU: &[Unit] = &[
    (1e3, &["cores", "core"]),
    (1.0, &["millicores", "millicore", "millicpu", "milli", "mcores", "mcore", "mcpu", "m"]),
    (1e-3, &["microcores", "microcore", "ucores", "u"]),
    (1e-6, &["nanocores", "nanocore", "ncores", "n"]),
];
const MEMORY: &[Unit] = &[
    (1.0, &["bytes", "byte", "b"]),
    (1e3, &["KB of 1,000 bytes", "kb", "kilobytes", "kilobyte", "kbytes", "k"]),
    (1e6, &["MB", "megabytes", "megabyte", "mbytes", "m"]),
    (1e9, &["GB", "gigabytes", "gigabyte", "gbytes", "g"]),
    (1e12, &["TB", "t"]),
    (1024.0, &["KiB", "kibibytes", "kibibyte", "ki"]),
    (1_048_576.0, &["MiB", "mebibytes", "mebibyte", "mi"]),
    (1_073_741_824.0, &["GiB", "gibibytes", "gibibyte", "gi"]),
    (1_099_511_627_776.0, &["TiB", "ti"]),
];

/// The beginnings of words for what is relative to a size or a clock that the file does not give.
const SHARES: [&str; 9] = ["pct", "perc", "util", "ratio", "fraction", "hz", "khz", "mhz", "ghz"];
/// After one of these, a last single letter is a unit and not the end of a name.
const MEASURES: [&str; 12] =
    ["cpu", "mem", "memory", "usage", "used", "in", "avg", "mean", "max", "peak", "rss", "set"];

const fn all(resource: Resource) -> &'static [Unit] {
    match resource {
        Resource::Cpu => CPU,
        Resource::Memory => MEMORY,
    }
}

/// A core or a byte.
pub(super) const fn plain(resource: Resource) -> f64 {
    all(resource)[0].0
}

pub(super) fn name(resource: Resource, size: f64) -> String {
    let units = all(resource);
    match units.iter().find(|(known, _)| known.total_cmp(&size).is_eq()) {
        Some((_, names)) => names[0].into(),
        None => format!("units of {} {}", size / plain(resource), units[0].1[0]),
    }
}

fn named(resource: Resource, name: &str) -> Option<f64> {
    let has_it = |(_, names): &&Unit| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    all(resource).iter().find(has_it).map(|(size, _)| *size)
}

/// Reads a cell's unit. In Kubernetes, m is always a thousandth, even of a byte, and M never is.
pub(super) fn of_suffix(resource: Resource, suffix: &str) -> Option<f64> {
    match (resource, suffix) {
        (_, "m") => Some(plain(resource) / 1000.0),
        (Resource::Cpu, "M") => None,
        _ => named(resource, suffix),
    }
}

/// Finds the unit that a heading names, if it names one.
pub(super) fn of_heading(resource: Resource, heading: &Heading) -> Result<Option<f64>> {
    let fix = format!("say what a plain 1 stands for with --{resource}-unit");
    let is_share = heading.bare.contains('%') || heading.has_beginning(&SHARES);
    require!(
        !is_share && !is_scaled(heading),
        "column {heading} is not in cores or bytes",
        "{fix}"
    );
    let is_time = heading.bare.contains("seconds")
        || heading.words.windows(2).any(|pair| pair == ["cpu", "time"]);
    require!(
        !is_time || heading.has_beginning(&["rate", "irate"]),
        "column {heading} counts time",
        "export its rate(), or {fix}"
    );

    // A single letter, or `core`, may as well be part of a name such as `prod-m` or `auth-core`.
    let (mut sure, mut doubtful) = (Vec::new(), None);
    let mut words = heading.words.iter().map(String::as_str).peekable();
    let mut previous = "";
    while let Some(word) = words.next() {
        // `MiB` and `milliCores` are two words each.
        let pair = words.peek().and_then(|next| {
            let pair = [word, next].concat();
            named(resource, &pair).filter(|_| word.len() > 1 || heading.bare.contains(&pair))
        });
        if let Some(size) = pair {
            sure.push(size);
            words.next();
        } else if let Some(size) = named(resource, word).filter(|_| word != "core") {
            let brackets = [format!("({word})"), format!("[{word}]")];
            let is_bracketed = brackets.iter().any(|pair| heading.bare.contains(pair));
            let is_last = words.peek().is_none() && MEASURES.contains(&previous);
            if word.len() > 1 || is_last || is_bracketed {
                sure.push(size);
            } else if word != "b" {
                doubtful = Some(word);
            }
        }
        previous = word;
    }
    sure.dedup();
    match (&sure[..], doubtful) {
        ([], None) => Ok(None),
        ([size], _) => Ok(Some(*size)),
        ([], Some(word)) => {
            bail!(problem!("the {word} in column {heading} may be a unit or a name", "{fix}"))
        }
        _ => bail!(problem!("column {heading} names several units", "{fix}")),
    }
}

/// Whether a query has `* 1000` or `/ 1024`, and so is no longer in its metric's unit.
fn is_scaled(heading: &Heading) -> bool {
    let is_number =
        |text: &str| text.trim_start().starts_with(|letter: char| letter.is_ascii_digit());
    let is_led = heading.bare.contains('*') && is_number(&heading.bare);
    is_led || heading.bare.split(['*', '/']).skip(1).any(is_number)
}
