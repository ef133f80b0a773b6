//! The command line: flags, one function for each command, and exit codes.
//!
//! A command's `Options` hold its flags, most of which come from `flags`. Its function connects, loads
//! a view or does its work, and prints through [`Output`]. [`run`] turns what happened into a code.

mod backtest;
mod completion;
mod control;
mod dashboard;
mod diff;
mod doctor;
mod events;
mod explain;
mod export;
mod flags;
mod import;
mod listing;
mod nodes;
mod reference;
mod report;
mod scan;
mod top;
mod version;
mod wizard;
mod words;

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    command::control::pause::Switch,
    problem::Reporter,
    render::{Output, note},
};

const CODES: &str = "Exit codes:
  0  success
  1  something failed; what could be read or done is still printed
  2  the command line is wrong
  3  a command that checks something found a fault
`diff` has the codes of `kubectl diff` instead.";

/// Keeps Kubernetes containers the right size while they run.
#[derive(Parser)]
#[command(version, bin_name = "kubectl headroom", after_help = CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Scan(Box<scan::Options>),
    Dashboard(dashboard::Options),
    Status(listing::StatusOptions),
    Recommendations(listing::RecommendationsOptions),
    Savings(listing::SavingsOptions),
    Nodes(nodes::Options),
    /// Show what the next planned change would do to each pod
    ///
    /// Sizes are request/limit, as now -> next. In Recommend mode it is the change that Auto would
    /// make. A full node or a silent agent can still hold back some or all of it.
    Preview(listing::ListFlags),
    Explain(explain::Options),
    /// Show the latest resizes, raises and reverts, oldest first
    ///
    /// Sizes are request/limit. A workload keeps its last 20 changes, each once however many pods it
    /// touched.
    History(listing::WatchFlags),
    Export(export::Options),
    Diff(diff::Options),
    Report(report::Options),
    Wizard(wizard::Options),
    Import(import::Options),
    Backtest(backtest::Options),
    /// Check everything that Headroom depends on, and name the fix for each fault
    Doctor(doctor::Options),
    /// Watch usage, throttling, pressure and events, second by second
    Top(flags::Live),
    /// List the harm that agents saw, and what the controller did
    Events(events::Options),
    /// Let a canary's change go to the other pods
    Promote(control::promote::Options),
    /// Stop all changes but reverts, for a policy, a namespace or the cluster
    Pause(control::pause::Options),
    /// Lift a pause
    Resume(control::pause::Options),
    /// Take back recent reductions
    Revert(control::revert::Options),
    /// Take every pod in the cluster back to its original size
    Restore(control::restore::Options),
    Version(version::Options),
    Completion(completion::Options),
    /// Print docs/cli-reference.md
    #[command(hide = true)]
    Reference,
}

/// Runs a command line, which has the program's name first.
pub async fn run(words: Vec<OsString>) -> ExitCode {
    let failed = Arc::new(AtomicBool::new(false));
    let has_failed = Arc::clone(&failed);
    let out = &mut Output::new(Reporter(Arc::new(move |warning| {
        failed.fetch_or(warning.is_failure, Relaxed);
        note(warning.message);
    })));
    let (mut on_failure, mut on_finding) = (1, 3);
    let result = if completion::is_kubectl_hook(&words) {
        completion::answer(Cli::command(), words, out).await
    } else {
        let Cli { command } = Cli::parse_from(words::command_first(&Cli::command(), words));
        if let Command::Diff(_) = command {
            // As scripts expect of any diff.
            (on_failure, on_finding) = (2, 1);
        }
        dispatch(command, out).await
    };
    // A reader such as `head` has seen all that it wants.
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    if let Some(error) = result.err().filter(|error| !error.downcast_ref().is_some_and(is_closed)) {
        out.reporter.fail(error);
    }
    ExitCode::from(match (has_failed.load(Relaxed), out.found) {
        (true, _) => on_failure,
        (false, true) => on_finding,
        (false, false) => 0,
    })
}

async fn dispatch(command: Command, out: &mut Output) -> anyhow::Result<()> {
    match command {
        Command::Scan(options) => scan::run(&options, out).await?,
        Command::Dashboard(options) => dashboard::run(&options, out).await?,
        Command::Status(options) => listing::status(&options, out).await?,
        Command::Recommendations(options) => listing::recommendations(&options, out).await?,
        Command::Savings(options) => listing::savings(&options, out).await?,
        Command::Nodes(options) => nodes::run(&options, out).await?,
        Command::Preview(options) => listing::preview(&options, out).await?,
        Command::Explain(options) => explain::run(&options, out).await?,
        Command::History(options) => listing::history(&options, out).await?,
        Command::Export(options) => export::run(&options, out).await?,
        Command::Diff(options) => diff::run(&options, out).await?,
        Command::Report(options) => report::run(&options, out).await?,
        Command::Wizard(options) => wizard::run(&options, out).await?,
        Command::Import(options) => import::run(&options, out).await?,
        Command::Backtest(options) => backtest::run(&options, out)?,
        Command::Doctor(options) => doctor::run(&options, out).await?,
        Command::Top(options) => top::run(&options, out).await?,
        Command::Events(options) => events::run(&options, out).await?,
        Command::Promote(options) => control::promote::run(&options, out).await?,
        Command::Pause(options) => control::pause::run(Switch::Pause, &options, out).await?,
        Command::Resume(options) => control::pause::run(Switch::Resume, &options, out).await?,
        Command::Revert(options) => control::revert::run(&options, out).await?,
        Command::Restore(options) => control::restore::run(&options, out).await?,
        Command::Version(options) => version::run(&options, out).await?,
        Command::Completion(options) => completion::script(&options, Cli::command(), out)?,
        Command::Reference => reference::write(Cli::command(), out)?,
    }
    Ok(out.flush()?)
}
