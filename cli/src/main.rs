//! `kubectl headroom`, the kubectl plugin.

#![allow(dead_code, unused_imports, reason = "the commands that use the rest are being added")]

mod backtest;
mod cluster;
mod exit;
mod output;
mod pods;
mod trace;
mod workload;

use std::{io::Write, process::ExitCode};

use clap::{Parser, Subcommand};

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
    Backtest(backtest::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit::code(run(Cli::parse().command, &mut Output::new()).await)
}

#[allow(clippy::unused_async)]
async fn run(command: Command, out: &mut Output) -> anyhow::Result<()> {
    match command {
        Command::Backtest(options) => backtest::run(&options, out)?,
    }
    Ok(out.flush()?)
}
