//! The project's own chores: the lab, the image, the manifests and the demo.

mod archive;
mod cache;
mod lab;
mod tools;

use std::{fmt::Display, process::ExitCode, sync::LazyLock, time::Instant};

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a real one-node cluster on this machine
    Lab(lab::cli::Arguments),
}

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

fn main() -> Result<ExitCode> {
    LazyLock::force(&STARTED);
    match Task::parse() {
        Task::Lab(arguments) => lab::cli::run(arguments),
    }
}

fn progress(step: impl Display) {
    let seconds = STARTED.elapsed().as_secs();
    eprintln!("[{:2}:{:02}] {step}", seconds / 60, seconds % 60);
}
