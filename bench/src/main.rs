//! The benchmarks of the agent alone. `cargo xtask bench` runs them, and reads the report as JSON.

mod agent;
mod churn;
mod feed;
mod folder;
mod footprint;
mod sweep;
mod tenants;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Benchmark {
    /// Sweep real cgroups, and then plain folders; run this as root in the lab's node
    Sweep {
        /// The program of bench/cgroupfs
        rival: PathBuf,
    },
    /// Sweep plain folders
    Parse,
    /// Run this agent over a full node's worth of plain folders, and over ten times that
    Footprint { agent: PathBuf },
    /// Make and remove 10,000 real cgroups under this agent; run this as root in the lab's node
    Churn { agent: PathBuf },
}

fn main() -> Result<()> {
    let report = match Benchmark::parse() {
        Benchmark::Sweep { rival } => sweep::of_cgroups(&rival)?,
        Benchmark::Parse => sweep::of_folders()?,
        Benchmark::Footprint { agent } => footprint::run(&agent)?,
        Benchmark::Churn { agent } => churn::run(&agent)?,
    };
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}
