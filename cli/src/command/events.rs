//! `events`: what the agents saw and what the controller did, in one list.

use std::mem;

use anyhow::{Result, ensure};

use super::flags::Live;
use crate::{
    render::{LocationColumns, Output, Printer, TextFormat, note},
    view::{
        Located,
        live::{Detail, EventRow},
    },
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
    pods: Live,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let mut session = options.pods.start(Detail::Events, out).await?;
    let mut entries = Vec::new();
    while !session.state.has_caught_up() {
        entries.extend(session.advance().await);
    }
    entries.sort();
    let cluster = session.cluster.clone();
    let place = |entry: EventRow| Located::new(&cluster, Some(entry.namespace.clone()), entry);
    let location = LocationColumns::of(std::slice::from_ref(&cluster));
    let mut printer = Printer::new(options.output.into(), location);
    let mut unprinted: Vec<_> = entries.into_iter().map(place).collect();

    if !options.watch {
        printer.all(&unprinted, out)?;
        if unprinted.is_empty() {
            note(format!("No recent events {}.", cluster.scope_text()));
        }
        session.state.gaps().iter().for_each(note);
        ensure!(!session.state.has_failed(), "some events may be missing");
        return Ok(());
    }

    let mut gaps = Vec::new();
    loop {
        printer.more(&unprinted, out)?;
        let before = mem::replace(&mut gaps, session.state.gaps());
        gaps.iter().filter(|gap| !before.contains(gap)).for_each(note);
        if gaps.is_empty() && !before.is_empty() {
            note("every source answers again");
        }
        unprinted = Vec::from_iter(session.advance().await.map(place));
    }
}
