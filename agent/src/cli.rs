//! The command line.

use std::{error::Error, io, path::PathBuf};

use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    Daemon, Options, Root,
    cgroup::remedy,
    watch::{Format, watch},
};

/// Reads cgroup v2 and reports throttling, pressure and OOM kills
#[derive(Debug, Parser)]
#[command(name = "headroom-agent", version)]
pub struct Cli {
    /// The cgroup v2 mount, or a plain folder of the same files
    #[arg(long, global = true, value_name = "DIR", default_value = "/sys/fs/cgroup")]
    cgroup_root: PathBuf,
    /// How to write the log, on standard error [default: json for run, text for watch]
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<Format>,
    #[command(subcommand)]
    mode: Mode,
}

#[derive(Debug, Subcommand)]
enum Mode {
    /// Watch this node's pods and report to the controller
    Run(Box<Options>),
    /// Print events for pods, containers and systemd services; needs no cluster
    Watch {
        /// Lines for people, or one JSON object a line
        #[arg(long, short, value_name = "FORMAT", default_value = "text")]
        output: Format,
    },
}

impl Cli {
    pub fn execute(self) -> Result<(), Box<dyn Error>> {
        let usual = if matches!(self.mode, Mode::Run(_)) { Format::Json } else { Format::Text };
        start_logging(self.log_format.unwrap_or(usual));
        let root = Root::open(&self.cgroup_root)?;
        for &lack in root.lacks() {
            tracing::warn!("{}", remedy(lack));
        }
        match self.mode {
            Mode::Watch { output } => watch(&root, output)?,
            Mode::Run(options) => run(root, *options)?,
        }
        Ok(())
    }
}

fn start_logging(format: Format) {
    // Its own errors would go to the same closed pipe, with a panic.
    let log = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    match format {
        Format::Text => log.with_target(false).init(),
        Format::Json => log.json().flatten_event(true).init(),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn run(root: Root, options: Options) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let shutdown = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    Daemon::bind(root, options).await?.run(shutdown).await
}
