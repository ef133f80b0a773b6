//! `kubectl headroom`, the kubectl plugin.

mod agent;
mod backtest;
mod cluster;
mod control;
mod diff;
mod doctor;
mod exit;
mod explain;
mod grammar;
mod import;
mod installation;
mod listing;
mod live;
mod manifest;
mod outlook;
mod output;
mod pods;
mod preview;
mod report;
mod schema;
mod trace;
mod version;
mod wizard;
mod workload;

use std::{env, io::Write, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use grammar::{completion, reference};
use listing::{export, history, recommendations, savings, status};
use output::Output;

/// Keeps Kubernetes containers the right size while they run.
#[derive(Parser)]
#[command(version, bin_name = "kubectl headroom", after_help = exit::CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Status(status::Options),
    Recommendations(recommendations::Options),
    Savings(savings::Options),
    Preview(preview::Options),
    Explain(explain::Options),
    History(history::Options),
    Export(export::Options),
    Diff(diff::Options),
    Report(report::Options),
    Wizard(wizard::Options),
    Import(import::Options),
    Backtest(backtest::Options),
    /// Check everything that Headroom depends on, and name the fix for each fault
    Doctor(doctor::Options),
    /// Watch usage, throttling, pressure and events, second by second
    Top(live::top::Options),
    /// List the harm that agents saw, and what the controller did
    Events(live::events::Options),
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

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let (words, out) = (env::args_os().collect::<Vec<_>>(), &mut Output::new());
    if completion::is_kubectl_hook(&words) {
        return exit::code(completion::answer(Cli::command(), words, out).await);
    }
    let cli = Cli::parse_from(grammar::command_first(&Cli::command(), words));
    exit::code(run(cli.command, out).await)
}

async fn run(command: Command, out: &mut Output) -> anyhow::Result<()> {
    match command {
        Command::Status(options) => status::run(&options, out).await?,
        Command::Recommendations(options) => recommendations::run(&options, out).await?,
        Command::Savings(options) => savings::run(&options, out).await?,
        Command::Preview(options) => preview::run(&options, out).await?,
        Command::Explain(options) => explain::run(&options, out).await?,
        Command::History(options) => history::run(&options, out).await?,
        Command::Export(options) => export::run(&options, out).await?,
        Command::Diff(options) => diff::run(&options, out).await?,
        Command::Report(options) => report::run(&options, out).await?,
        Command::Wizard(options) => wizard::run(&options, out).await?,
        Command::Import(options) => import::run(&options, out).await?,
        Command::Backtest(options) => backtest::run(&options, out)?,
        Command::Doctor(options) => doctor::run(&options, out).await?,
        Command::Top(options) => live::top::run(&options).await?,
        Command::Events(options) => live::events::run(&options, out).await?,
        Command::Promote(options) => control::promote::run(&options, out).await?,
        Command::Pause(options) => control::pause::pause(&options, out).await?,
        Command::Resume(options) => control::pause::resume(&options, out).await?,
        Command::Revert(options) => control::revert::run(&options, out).await?,
        Command::Restore(options) => control::restore::run(&options, out).await?,
        Command::Version(options) => version::run(&options, out).await?,
        Command::Completion(options) => completion::script(&options, Cli::command(), out)?,
        Command::Reference => reference::write(Cli::command(), out)?,
    }
    Ok(out.flush()?)
}
