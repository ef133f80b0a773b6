//! The benchmarks, each beside its baseline. docs/performance.md gives their methods.
//!
//! `cargo xtask bench` builds the programs that one measures into this program's folder, and runs
//! it where it belongs. Each returns a [`Report`] of its samples, and its targets met or missed.

mod agent;
mod cluster;
mod failover;
mod fleet;
mod scale;

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use headroom_testkit::{Report, process::program};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// A name, a title, and what measures it.
type Benchmark = (&'static str, &'static str, fn(&Options) -> Result<Report>);

const BENCHMARKS: [Benchmark; 24] = [
    ("size", "the programs and the image", size),
    ("parse", "one sweep of 500 plain folders", |_| agent::sweep::of_folders()),
    ("footprint", "the agent on a full node", |_| agent::footprint::of_folders()),
    ("streams-tenth", "the controller with 500 nodes", |_| scale::streams::run(500)),
    ("streams", "the controller with 5,000 nodes", |_| scale::streams::run(5000)),
    ("nodes", "packing 150,000 pods", scale::nodes::run),
    ("fleet", "a simulated week of 300 workloads", |options| {
        fleet::run(
            options.traces.as_deref().context("give a folder of usage traces with --traces")?,
        )
    }),
    ("writes-tenth", "1,020 pods on a real API server", |_| scale::writes::run(34)),
    ("writes", "10,020 pods on a real API server", |_| scale::writes::run(334)),
    ("scan", "a week of 1,000 workloads", scale::scan::run),
    ("dashboard", "5,000 workloads in Chromium", scale::dashboard::run),
    ("failover", "until pods are guarded again", failover::run),
    ("sweep", "one sweep of 500 real cgroups", |_| agent::sweep::of_cgroups()),
    ("footprint-real", "the agent over 330 real containers", |_| agent::footprint::of_cgroups()),
    ("churn", "10,000 real cgroups come and go", |_| agent::churn::run()),
    ("throttling", "from its start", cluster::throttling::run),
    ("kills", "from an OOM kill", cluster::kills::run),
    ("reaction", "to the new limit in the cgroup", cluster::reaction::run),
    ("latency", "a bursty HTTP service", cluster::latency::run),
    ("hold", "how long memory.high holds", |_| agent::hold::run()),
    ("rescue", "growth past the memory limit", cluster::rescue::run),
    ("programs", "real programs under Auto", cluster::programs::run),
    ("prediction", "of throttling, beside the kernel's count", cluster::programs::prediction),
    ("silence", "false events", agent::silence::run),
];

#[derive(Parser)]
struct Options {
    name: String,
    /// Where to keep the report with all its samples, as JSON
    output: PathBuf,
    /// Make at most this many tries
    #[arg(long)]
    tries: Option<usize>,
    /// Run only the parts of `programs` whose names have this text
    #[arg(long)]
    only: Option<String>,
    /// The archive that `size` measures
    #[arg(long, required_if_eq("name", "size"))]
    image: Option<PathBuf>,
    /// The folder of usage traces for `fleet`
    #[arg(long)]
    traces: Option<PathBuf>,
}

impl Options {
    /// Returns `usual`, unless fewer tries were asked for.
    fn tries(&self, usual: usize) -> usize {
        self.tries.map_or(usual, |most| most.min(usual))
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let benchmark = BENCHMARKS.into_iter().find(|(name, ..)| *name == options.name);
    let (name, title, measure) = benchmark.context("there is no such benchmark")?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let report = measure(&options)?;
    println!("\n## {name}: {title}\n\n{report}");
    Ok(fs::write(options.output, serde_json::to_vec(&report)?)?)
}

fn size(options: &Options) -> Result<Report> {
    let mut report = Report::default();
    for path in ["headroom-agent", "headroom-controller"].map(program).iter().chain(&options.image)
    {
        let packed = Command::new("gzip").arg("--stdout").arg(path).output()?;
        ensure!(packed.status.success(), "gzip cannot read {}", path.display());
        let [plain, packed] = [fs::metadata(path)?.len(), packed.stdout.len() as u64]
            .map(|bytes| bytes as f64 / f64::from(1 << 20));
        let name = path.file_name().unwrap_or_default().display();
        report.note(format_args!("{name}: {plain:.1} MiB, or {packed:.1} MiB with gzip"));
    }
    Ok(report)
}
