//! The benchmarks of the controller in a large cluster. `cargo xtask bench` runs them, and reads
//! the report as JSON. docs/performance.md gives their methods.

mod agents;
mod api;
mod api_writes;
mod controller;
mod population;
mod rig;
mod simulated;
mod streams;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

#[derive(Parser)]
struct Arguments {
    benchmark: Benchmark,
    /// The program to measure
    controller: PathBuf,
    /// The size of the cluster; each node has 30 pods
    nodes: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Benchmark {
    /// Usage, harm and a failover, with the API server simulated
    Streams,
    /// Start-up and steady state, on the empty API server that KUBECONFIG names
    ApiWrites,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { benchmark, controller, nodes } = Arguments::parse();
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let report = match benchmark {
        Benchmark::Streams => streams::run(&controller, nodes).await?,
        Benchmark::ApiWrites => api_writes::run(&controller, nodes).await?,
    };
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}
