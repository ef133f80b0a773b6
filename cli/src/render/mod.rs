//! Turns views into text, JSON, YAML, HTML and the screen of `top`.
//!
//! [`Output`] is the process's two streams. A view's rows become [`Cell`]s through the `Row` trait in
//! `rows`, and a [`Printer`] lays those out in a [`Table`]. Text from a cluster or a file is escaped
//! on the way, so that it cannot control a terminal.

pub(crate) mod explain;
pub(crate) mod html;
pub(crate) mod nodes;
mod recording;
mod rows;
pub(crate) mod savings;
pub(crate) mod scan;
mod table;
mod text;
pub(crate) mod top;

use std::{
    collections::BTreeMap,
    env,
    fmt::Display,
    io::{self, BufWriter, IsTerminal, Stdout, Write},
};

use anyhow::Result;
use serde::Serialize;

use crate::{cluster::Cluster, problem::Reporter, view::View};

pub(crate) use rows::{Row, findings};
pub(crate) use table::{LocationColumns, Printer, Table};
pub(crate) use text::{Cell, Tone, escaped};

/// The `-o` of a listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Wide,
    Json,
    Yaml,
}

/// The `-o` of a command that has no wide form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum TextFormat {
    Text,
    Json,
    Yaml,
}

impl Format {
    pub(crate) const fn is_table(self) -> bool {
        matches!(self, Self::Table | Self::Wide)
    }
}

impl From<TextFormat> for Format {
    fn from(format: TextFormat) -> Self {
        match format {
            TextFormat::Text => Self::Table,
            TextFormat::Json => Self::Json,
            TextFormat::Yaml => Self::Yaml,
        }
    }
}

/// Prints on standard error what a person should know, and a pipe should not get.
pub(crate) fn note(text: impl Display) {
    for line in text.to_string().lines() {
        // With standard error closed, there is nobody left to tell.
        writeln!(io::stderr(), "{}", escaped(line)).unwrap_or_default();
    }
}

pub(crate) struct Output {
    stdout: BufWriter<Stdout>,
    colour: bool,
    pub(crate) reporter: Reporter,
    /// A command that checks something has found a fault or a difference.
    pub(crate) found: bool,
}

impl Output {
    pub(crate) fn new(reporter: Reporter) -> Self {
        let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|term| term == "dumb");
        let stdout = io::stdout();
        let colour = stdout.is_terminal() && !refused;
        Self { stdout: BufWriter::new(stdout), colour, reporter, found: false }
    }

    /// Loads a view, and reports its warnings.
    pub(crate) async fn load<T>(
        &self,
        clusters: &[Cluster],
        read: impl AsyncFn(&Cluster) -> Result<Vec<T>>,
    ) -> View<T> {
        let mut view = View::load(clusters, read).await;
        view.warnings.drain(..).for_each(&*self.reporter.0);
        view
    }

    pub(crate) fn line(&mut self, text: impl Into<Cell>) -> io::Result<()> {
        writeln!(self.stdout, "{}", text.into().painted(self.colour))
    }

    /// Prints the rows that were pushed since the last time, at once.
    pub(crate) fn table(&mut self, table: &mut Table) -> io::Result<()> {
        table.take_lines(self.colour).try_for_each(|line| writeln!(self.stdout, "{line}"))?;
        self.flush()
    }

    /// Prints a listing as `{"items": [...]}`, in JSON or YAML.
    pub(crate) fn items(&mut self, format: Format, items: &[impl Serialize]) -> Result<()> {
        self.encoded(format, &BTreeMap::from([("items", items)]))
    }

    /// Prints one of several YAML documents.
    pub(crate) fn document(&mut self, value: &impl Serialize) -> Result<()> {
        writeln!(self.stdout, "---")?;
        self.encoded(Format::Yaml, value)
    }

    /// Prints YAML if that is the format, and else JSON.
    pub(crate) fn encoded(&mut self, format: Format, value: &impl Serialize) -> Result<()> {
        let yaml = (format == Format::Yaml).then(|| serde_saphyr::to_string(value)).transpose()?;
        // The YAML writer leaves some characters bare that a terminal obeys. JSON is YAML too.
        let is_unsafe = |letter| !matches!(letter, '\n' | '\t') && text::is_unprintable(letter);
        let text = match yaml.filter(|yaml| !yaml.contains(is_unsafe)) {
            Some(yaml) => yaml,
            None => escape_rest(&serde_json::to_string_pretty(value)?),
        };
        writeln!(self.stdout, "{}", text.trim_end_matches('\n'))?;
        Ok(self.flush()?)
    }
}

/// Escapes the characters that JSON leaves bare, and that a terminal obeys.
fn escape_rest(json: &str) -> String {
    let escape = |letter: char| match letter {
        _ if letter == '\n' || !text::is_unprintable(letter) => letter.to_string(),
        _ => format!("\\u{:04x}", u32::from(letter)),
    };
    json.chars().map(escape).collect()
}

/// For text that is ours, or is a file's. It is written as it is.
impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stdout.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}
