//! `backtest`.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use headroom_model::{Allotment, Bytes, Millicores, Size};

use crate::{
    backtest::{
        self,
        trace::{Hints, Trace},
    },
    render::note,
};

/// Show what Auto mode would have done to a container, given its past usage
///
/// It runs the controller's own decisions, with the built-in defaults and memory decreases on.
/// It needs no cluster.
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// A CSV file of time, CPU and memory, plain or gzip; - is standard input
    file: PathBuf,
    /// The CPU request that the container starts with
    #[arg(long, value_name = "AMOUNT", default_value = "1")]
    cpu_request: Millicores,
    /// The memory request that the container starts with
    #[arg(long, value_name = "AMOUNT", default_value = "1Gi")]
    memory_request: Bytes,
    #[arg(short, long, default_value = "summary")]
    output: BacktestFormat,
    #[command(flatten)]
    hints: Hints,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum BacktestFormat {
    /// Slack, shortfall and resizes, with a plot
    Summary,
    /// The requests in force at each row, in order of time
    Csv,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let trace = read(options).with_context(|| format!("cannot use {}", options.file.display()))?;
    note(&trace.account);
    let start = Size {
        cpu: Allotment::request_only(options.cpu_request),
        memory: Allotment::request_only(options.memory_request),
    };
    let rows = backtest::replay(&trace, start)?;
    match options.output {
        BacktestFormat::Summary => backtest::summary(&rows, out)?,
        BacktestFormat::Csv => backtest::csv(&rows, out)?,
    }
    Ok(())
}

fn read(options: &Options) -> Result<Trace> {
    if options.file.as_os_str() == "-" {
        return Trace::read(io::stdin().lock(), &options.hints);
    }
    Trace::read(File::open(&options.file)?, &options.hints)
}
