//! `events`: what the agents saw and what the controller did, in one list.

use std::mem;

use anyhow::{Result, ensure};

use super::{
    Selection,
    entry::Entry,
    session::{Detail, Session},
};
use crate::{
    exit,
    output::{Encoding, Output, Table, TextFormat},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// After the recent events, go on with new ones
    #[arg(short, long)]
    watch: bool,
    /// With --watch, json and yaml give one document for each event
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: TextFormat,
    #[command(flatten)]
    selection: Selection,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let mut session = Session::start(&options.selection, Detail::Events).await?;
    let mut entries = Vec::new();
    while !session.board.has_caught_up() {
        entries.extend(session.advance().await);
    }
    entries.sort();
    let cluster = session.cluster.clone();
    let place = |entry: Entry| cluster.placed(entry.namespace.clone(), entry);
    let mut unprinted: Vec<_> = entries.into_iter().map(place).collect();

    if !options.watch {
        out.rows(options.output.into(), cluster.places(), &unprinted)?;
        if unprinted.is_empty() {
            exit::note(format_args!("No recent events {}.", cluster.whereabouts()));
        }
        session.board.gaps().iter().for_each(exit::note);
        ensure!(!session.board.has_failed(), "some events may be missing");
        return Ok(());
    }

    let mut table = Table::new(cluster.places().header::<Entry>(false));
    let mut gaps = Vec::new();
    loop {
        for entry in &unprinted {
            match options.output {
                TextFormat::Text => table.push(cluster.places().cells(entry, false)),
                TextFormat::Json => out.encoded(Encoding::Json, entry)?,
                TextFormat::Yaml => out.document(entry)?,
            }
        }
        if options.output == TextFormat::Text && !unprinted.is_empty() {
            out.table(&mut table)?;
        }
        let before = mem::replace(&mut gaps, session.board.gaps());
        gaps.iter().filter(|gap| !before.contains(gap)).for_each(exit::note);
        if gaps.is_empty() && !before.is_empty() {
            exit::note("every source answers again");
        }
        unprinted = Vec::from_iter(session.advance().await.map(place));
    }
}
