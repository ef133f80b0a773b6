//! The project's own chores: the lab, the image, the manifests, the demo and the benchmarks.

mod api_reference;
mod archive;
mod bench;
mod cache;
mod chart;
mod dashboard;
mod demo;
mod image;
mod lab;
mod lab_test;
mod manifests;
mod mutants;
mod other_builds;
mod prepared_lab;
mod programs;
mod release;
mod tools;
mod workspace;

use std::{ffi::OsString, fmt::Display, process::ExitCode, sync::LazyLock, time::Instant};

use anyhow::Result;
use clap::Parser;
use headroom_testkit::Run;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure Headroom beside its baselines
    Bench(bench::Arguments),
    /// Open the dashboard on made-up workloads, with no root and no node
    Dashboard(dashboard::Arguments),
    /// Watch Headroom resize and revert pods on a real node
    Demo(demo::Arguments),
    /// Write target/image/headroom.tar, and the demo's workload.tar
    Image,
    /// Run a real cluster of one or two nodes on this machine
    Lab(lab::cli::Arguments),
    /// Run the tests that need a cluster
    LabTest(lab_test::Arguments),
    /// Generate the chart's CRDs, daemonset.yaml and the API reference
    Manifests(manifests::Arguments),
    /// Write a release's chart, daemonset.yaml, OLM bundle and krew manifest
    Release(release::Arguments),

    #[command(hide = true)]
    Pgbench { arguments: Vec<OsString> },
    /// Break three rules in a copy, and see the simulation catch each
    Mutants,
    /// Run a linter, installing it if need be
    Tool {
        #[arg(value_parser = ["actionlint", "biome", "buf", "cargo-deny", "shellcheck", "tsc"])]
        linter: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

fn main() -> Result<ExitCode> {
    LazyLock::force(&STARTED);
    match Task::parse() {
        Task::Bench(arguments) => bench::run(&arguments)?,
        Task::Dashboard(arguments) => dashboard::run(&arguments)?,
        Task::Demo(arguments) => demo::run(arguments)?,
        Task::Image => {
            for archive in image::Build::Release.images()? {
                println!("{}", archive.display());
            }
        }
        Task::Lab(arguments) => return lab::cli::run(arguments),
        Task::LabTest(arguments) => lab_test::run(&arguments)?,
        Task::Manifests(arguments) => manifests::run(&arguments)?,

        Task::Pgbench { arguments } => programs::pgbench(&arguments)?,
        Task::Release(arguments) => release::run(&arguments)?,
        Task::Mutants => mutants::run()?,
        Task::Tool { linter, arguments } => tools::linter(&linter)?.args(arguments).run()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn progress(step: impl Display) {
    let seconds = STARTED.elapsed().as_secs();
    eprintln!("[{:2}:{:02}] {step}", seconds / 60, seconds % 60);
}
