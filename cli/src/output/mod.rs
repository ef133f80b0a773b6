//! Standard output. What goes through its methods cannot steer a terminal.

mod sizes;
mod table;
mod text;

use std::{
    env,
    io::{self, BufWriter, IsTerminal, Stdout, Write},
};

use anyhow::Result;
use serde::Serialize;

pub(crate) use sizes::{change, shift};
pub(crate) use table::{Placed, Places, Row, Table};
pub(crate) use text::{Cell, Tone, harmless};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Encoding {
    Json,
    Yaml,
}

impl Format {
    pub(crate) const fn encoding(self) -> Option<Encoding> {
        match self {
            Self::Table | Self::Wide => None,
            Self::Json => Some(Encoding::Json),
            Self::Yaml => Some(Encoding::Yaml),
        }
    }
}

impl TextFormat {
    pub(crate) const fn encoding(self) -> Option<Encoding> {
        match self {
            Self::Text => None,
            Self::Json => Some(Encoding::Json),
            Self::Yaml => Some(Encoding::Yaml),
        }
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

/// The JSON and YAML of every listing.
#[derive(Serialize)]
pub(crate) struct Items<'a, T> {
    pub(crate) items: &'a [T],
}

pub(crate) struct Output {
    stdout: BufWriter<Stdout>,
    colour: bool,
}

impl Output {
    pub(crate) fn new() -> Self {
        let refused = env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty())
            || env::var_os("TERM").is_some_and(|it| it == "dumb");
        let stdout = io::stdout();
        Self { colour: stdout.is_terminal() && !refused, stdout: BufWriter::new(stdout) }
    }

    pub(crate) fn line(&mut self, text: impl Into<Cell>) -> io::Result<()> {
        writeln!(self.stdout, "{}", text.into().painted(self.colour))
    }

    /// Prints the rows that were pushed since the last time, at once.
    pub(crate) fn table(&mut self, table: &mut Table) -> io::Result<()> {
        table.take_lines(self.colour).try_for_each(|line| writeln!(self.stdout, "{line}"))?;
        self.flush()
    }

    /// As in kubectl, a table with no rows has no header either.
    pub(crate) fn rows<R: Row>(
        &mut self,
        format: Format,
        places: Places,
        rows: &[Placed<R>],
    ) -> Result<()> {
        if let Some(encoding) = format.encoding() {
            return self.encoded(encoding, &Items { items: rows });
        }
        if !rows.is_empty() {
            let wide = format == Format::Wide;
            let mut table = Table::new(places.header::<R>(wide));
            for row in rows {
                table.push(places.cells(row, wide));
            }
            self.table(&mut table)?;
        }
        Ok(())
    }

    /// One of several YAML documents.
    pub(crate) fn document(&mut self, value: &impl Serialize) -> Result<()> {
        writeln!(self.stdout, "---")?;
        self.encoded(Encoding::Yaml, value)
    }

    pub(crate) fn encoded(&mut self, encoding: Encoding, value: &impl Serialize) -> Result<()> {
        let yaml =
            (encoding == Encoding::Yaml).then(|| serde_saphyr::to_string(value)).transpose()?;
        // The YAML writer leaves some characters bare that a terminal obeys. JSON is YAML too.
        let steers = |it: char| !matches!(it, '\n' | '\t') && text::steers(it);
        let text = match yaml.filter(|yaml| !yaml.contains(steers)) {
            Some(yaml) => yaml,
            None => escape_rest(&serde_json::to_string_pretty(value)?),
        };
        writeln!(self.stdout, "{}", text.trim_end_matches('\n'))?;
        Ok(self.flush()?)
    }
}

/// JSON asks only for the control characters of ASCII to be escaped, but a terminal obeys more.
fn escape_rest(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for it in json.chars() {
        if it != '\n' && text::steers(it) {
            escaped.extend(format!("\\u{:04x}", u32::from(it)).chars());
        } else {
            escaped.push(it);
        }
    }
    escaped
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
