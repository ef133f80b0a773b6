//! Which columns hold the time, the CPU usage and the memory usage.

use anyhow::{Result, bail};

use super::{Hints, excerpt::listed, heading::Heading};
use crate::problem::problem;

const TIME: [&str; 5] = ["time", "timestamp", "date", "datetime", "unixtime"];
const USED: [&str; 3] = ["usage", "used", "memused"];
/// The beginnings of words for other amounts of a resource.
const NEVER_USAGE: [&str; 14] = [
    "alloc",
    "avail",
    "capacity",
    "free",
    "idle",
    "lim",
    "provision",
    "quota",
    "req",
    "reserv",
    "spare",
    "swap",
    "throttl",
    "unused",
];
/// `Total memory` is a capacity, and `Total memory usage` is not.
const NOT_USAGE_ALONE: [&str; 2] = ["cache", "total"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Time,
    Cpu,
    Memory,
}

/// Indexes into a row.
pub(super) struct Columns {
    /// Several are joined, as a date and a clock.
    pub(super) time: Vec<usize>,
    pub(super) cpu: usize,
    pub(super) memory: usize,
}

impl Columns {
    pub(super) fn choose(headings: &[Heading], hints: &Hints) -> Result<Self> {
        let time = match &hints.time_column[..] {
            [] => vec![Subject::Time.column(headings, None)?],
            given => {
                let columns = given.iter().map(|name| Subject::Time.column(headings, Some(name)));
                columns.collect::<Result<_>>()?
            }
        };
        Ok(Self {
            time,
            cpu: Subject::Cpu.column(headings, hints.cpu_column.as_deref())?,
            memory: Subject::Memory.column(headings, hints.memory_column.as_deref())?,
        })
    }

    /// Counts those of time, CPU and memory that no heading could mean.
    pub(super) fn lacking(headings: &[Heading], hints: &Hints) -> usize {
        let wanted = [
            (Subject::Time, hints.time_column.first().map(String::as_str)),
            (Subject::Cpu, hints.cpu_column.as_deref()),
            (Subject::Memory, hints.memory_column.as_deref()),
        ];
        wanted
            .iter()
            .filter(|(subject, given)| subject.candidates(headings, *given).is_empty())
            .count()
    }

    pub(super) fn last(&self) -> usize {
        self.time.iter().copied().fold(self.cpu.max(self.memory), usize::max)
    }
}

/// The columns that a user means by a heading, or by a number from 1.
pub(super) fn named(headings: &[Heading], name: &str) -> Vec<usize> {
    let name = name.trim().to_lowercase();
    match name.parse::<usize>() {
        Ok(number) if (1..=headings.len()).contains(&number) => vec![number - 1],
        _ => having(headings, |heading| heading.text.to_lowercase() == name),
    }
}

fn having(headings: &[Heading], test: impl Fn(&Heading) -> bool) -> Vec<usize> {
    (0..headings.len()).filter(|&index| test(&headings[index])).collect()
}

impl Subject {
    /// Tells what a heading is about. The first resource counts, since what follows may be the name
    /// of a pod.
    fn of(heading: &Heading) -> Option<Self> {
        let resource = heading.words.iter().find_map(|word| match word.as_str() {
            "cpu" => Some(Self::Cpu),
            "mem" | "memory" | "memused" => Some(Self::Memory),
            _ => None,
        });
        let is_other = heading.has_beginning(&NEVER_USAGE)
            || (heading.has_beginning(&NOT_USAGE_ALONE) && !heading.has(&USED));
        match resource {
            Some(_) if is_other => None,
            Some(resource) => Some(resource),
            None => heading.has(&TIME).then_some(Self::Time),
        }
    }

    fn candidates(self, headings: &[Heading], given: Option<&str>) -> Vec<usize> {
        if let Some(name) = given {
            return named(headings, name);
        }
        let fits = |heading: &Heading| Self::of(heading) == Some(self);
        let used =
            having(headings, |heading| self != Self::Time && fits(heading) && heading.has(&USED));
        if used.is_empty() { having(headings, fits) } else { used }
    }

    fn column(self, headings: &[Heading], given: Option<&str>) -> Result<usize> {
        let (what, option) = match self {
            Self::Time => ("the time", "--time-column, or repeat that to join a date and a clock"),
            Self::Cpu => ("CPU usage", "--cpu-column"),
            Self::Memory => ("memory usage", "--memory-column"),
        };
        match self.candidates(headings, given)[..] {
            [index] => Ok(index),
            [] => {
                let all = listed(headings.iter().map(|heading| heading.text.as_str()));
                let what = given.map_or(what.into(), |name| format!("{name:?}"));
                bail!(problem!(
                    "none of {all} is headed as {what}",
                    "choose a column with {option}"
                ))
            }
            ref several => {
                let several = listed(several.iter().map(|&index| headings[index].text.as_str()));
                bail!(problem!("any of {several} could be {what}", "choose one with {option}"))
            }
        }
    }
}
