//! Whose usage the rows are. Replicas may share a file, and different containers may not.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
};

use anyhow::{Result, bail, ensure};

use super::{
    Sample, columns,
    excerpt::{listed, quoted},
    heading::Heading,
    table::{Row, Table},
};
use crate::problem::problem;

/// Real files have a few. Each costs a pass over the rows, and a part of a message.
const MOST_LABELS: usize = 16;

/// What a column says about a row's origin. The first that varies is the most useful to name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Container,
    /// The workload, or what that is in.
    Owner,
    Pod,
    /// It tells replicas apart, and says nothing of their workload.
    Place,
}

/// The value of `--only`.
#[derive(Clone, Debug)]
pub(super) struct Only {
    column: String,
    /// `*` takes every row, and says that all are replicas.
    value: String,
}

pub(super) struct Series {
    /// For each row, the number of its replica.
    pub(super) replicas: Vec<usize>,
    /// As in `"container" is "app"`.
    labels: Vec<String>,
}

impl Series {
    /// Fails unless the rows are of one container. `chosen` are the columns that `--only` named.
    pub(super) fn of(table: &Table, chosen: &[usize]) -> Result<Self> {
        let labelled = table.headings.iter().enumerate();
        let mut labelled: Vec<_> =
            labelled.filter_map(|(index, heading)| Some((Label::of(heading)?, index))).collect();
        labelled.sort_unstable();
        labelled.truncate(MOST_LABELS);

        let mut labels = Vec::new();
        for &(label, index) in &labelled {
            let (heading, values) = (&table.headings[index], values(table, index));
            if !chosen.contains(&index) {
                label.ensure_one_container(heading, index, &values)?;
            }
            labels.push(format!("{heading} is {}", listed(values)));
        }

        let mut numbers = BTreeMap::new();
        let replicas = table.rows.iter().map(|row| {
            let key: Vec<_> = labelled.iter().map(|&(_, index)| row.field(index)).collect();
            let next = numbers.len();
            *numbers.entry(key).or_insert(next)
        });
        Ok(Self { replicas: replicas.collect(), labels })
    }

    pub(super) fn account(&self, samples: &[Sample]) -> String {
        let at_once = |round: &[Sample]| {
            let cpu = round.iter().filter(|sample| sample.cpu.is_some()).count();
            cpu.max(round.iter().filter(|sample| sample.memory.is_some()).count())
        };
        let count = match samples.chunk_by(|a, b| a.round == b.round).map(at_once).max() {
            None | Some(0 | 1) => "one replica at a time".into(),
            Some(most) => format!("up to {most} replicas at a time, sized for the busiest"),
        };
        [&[count], &self.labels[..]].concat().join("; ")
    }
}

impl Label {
    fn of(heading: &Heading) -> Option<Self> {
        let words = heading.words.iter().map(String::as_str);
        let words: Vec<_> = words
            .filter(|word| !["k8s", "kube", "kubernetes", "exported"].contains(word))
            .collect();
        let joined = words.concat();
        match joined.strip_suffix("name").filter(|rest| !rest.is_empty()).unwrap_or(&joined) {
            "container" => Some(Self::Container),
            "namespace" | "cluster" | "workload" | "deployment" | "statefulset" | "daemonset"
            | "app" | "application" | "service" => Some(Self::Owner),
            "pod" | "name" | "series" => Some(Self::Pod),
            "replica" | "instance" | "host" | "node" => Some(Self::Place),
            _ => None,
        }
    }

    fn ensure_one_container(
        self,
        heading: &Heading,
        index: usize,
        values: &BTreeSet<&str>,
    ) -> Result<()> {
        let groups: BTreeSet<_> = match self {
            Self::Container | Self::Owner => values.clone(),
            Self::Pod => values.iter().map(|pod| workload(pod)).collect(),
            Self::Place => return Ok(()),
        };
        let Some(example) =
            groups.iter().find(|group| !group.is_empty()).filter(|_| groups.len() > 1)
        else {
            return Ok(());
        };
        let is_word = heading.text.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        let column = if is_word { heading.text.clone() } else { (index + 1).to_string() };
        let (all, only) = (listed(groups.iter().copied()), quoted(&format!("{column}={example}")));
        bail!(problem!(
            "column {heading} has {all}, and a back-test is of one container",
            "choose it, as in --only {only}, or pass --only \"{column}=*\" if all are its replicas"
        ))
    }
}

/// A pod's name without the ordinal or hashes that its controller added. Hashes have no vowels.
fn workload(pod: &str) -> &str {
    let is_added = |part: &str| {
        part.len() == 1
            || part.contains(|letter: char| letter.is_ascii_digit())
            || (part.len() >= 5 && !part.contains(['a', 'e', 'i', 'o', 'u']))
    };
    let mut name = pod;
    // A Deployment adds two parts, and so does a CronJob.
    for _ in 0..2 {
        let split = name.rsplit_once('-').filter(|(_, last)| is_added(last));
        name = split.map_or(name, |(rest, _)| rest);
    }
    name.trim_end_matches(|letter: char| letter.is_ascii_digit())
}

fn values(table: &Table, index: usize) -> BTreeSet<&str> {
    table.rows.iter().map(|row| row.field(index)).collect()
}

impl Only {
    /// Drops the other rows, and gives the index of the column.
    pub(super) fn apply(&self, table: &mut Table) -> Result<usize> {
        let [index] = columns::named(&table.headings, &self.column)[..] else {
            let all = listed(table.headings.iter().map(|heading| heading.text.as_str()));
            bail!("--only needs one of the columns {all}, or its number, and not {:?}", self.column)
        };
        let of_pods = Label::of(&table.headings[index]) == Some(Label::Pod);
        let takes = |row: &Row| {
            let field = row.field(index);
            self.value == "*" || self.value == field || (of_pods && self.value == workload(field))
        };
        ensure!(
            table.rows.iter().any(takes),
            "--only leaves no row, since column {} has {} and not {:?}",
            table.headings[index],
            listed(values(table, index)),
            self.value
        );
        table.rows.retain(takes);
        Ok(index)
    }
}

impl FromStr for Only {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (column, value) = text.split_once('=').ok_or("write it as in container=app")?;
        Ok(Self { column: column.into(), value: value.into() })
    }
}
