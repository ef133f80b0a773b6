//! The benchmarks, each beside its baseline. docs/performance.md gives their methods.

mod agent;
mod failover;
mod scale;

use std::{env, fs, process::Command};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use headroom_tests::{
    bench::{Bench, IN_THE_LAB, Report},
    install::{self, Registry},
    kubectl::Kubectl,
    node::XTASK_VARIABLE,
    process::Run,
};

use crate::{
    lab::{self, Lab},
    programs, progress, rehearsal, workspace,
};

type Native = (&'static str, &'static str, fn() -> Result<Report>);
type OnAnApiServer = (&'static str, &'static str, fn(&lab::Options) -> Result<Report>);

/// These need no lab, and so no root.
const NATIVE: [Native; 5] = [
    ("size", "the programs and the image", agent::size),
    ("parse", "one sweep of 500 plain folders", agent::parse),
    ("footprint", "the agent on a full node", agent::footprint),
    ("streams-tenth", "the controller with 500 nodes", scale::streams::<500>),
    ("streams", "the controller with 5,000 nodes", scale::streams::<5000>),
];
/// These start a lab of their own, with no node.
const ON_AN_API_SERVER: [OnAnApiServer; 2] = [
    ("writes-tenth", "1,020 pods on a real API server", scale::api_writes::<34>),
    ("writes", "10,020 pods on a real API server", scale::api_writes::<334>),
];
const CHURN: &str = "churn";
const SWEEP: &str = "sweep";
/// It starts a control plane of its own.
const FAILOVER: &str = "failover";

#[derive(clap::Args)]
#[command(mut_arg("release", |flag| flag.hide(true).default_value("true")))]
pub(crate) struct Arguments {
    /// Run only these
    #[arg(value_name = "NAME", value_parser = names())]
    names: Vec<String>,
    /// Make at most this many tries of each that uses pods, for a quick look
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    tries: Option<u16>,
    /// Measure the images and the Headroom that this lab already has
    #[arg(long, requires = "lab")]
    installed: bool,
    #[command(flatten)]
    rehearsal: rehearsal::Arguments,
}

/// One benchmark, in a process that is inside the lab.
#[derive(clap::Args)]
pub(crate) struct Measurement {
    name: String,
    most_tries: Option<usize>,
}

fn names() -> PossibleValuesParser {
    let native = NATIVE.map(|(name, ..)| name).into_iter();
    let on_an_api_server = ON_AN_API_SERVER.map(|(name, ..)| name);
    PossibleValuesParser::new(
        native.chain(on_an_api_server).chain([FAILOVER]).chain(names_in_the_lab()),
    )
}

fn names_in_the_lab() -> impl Iterator<Item = &'static str> {
    [SWEEP, CHURN].into_iter().chain(IN_THE_LAB.iter().map(|benchmark| benchmark.name))
}

/// A benchmark that breaks does not cost the others their turn.
pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let mut broken = Vec::new();
    let mut attempt = |name: &'static str, measure: &dyn Fn() -> Result<()>| {
        progress(format_args!("measuring {name}"));
        if let Err(error) = measure() {
            eprintln!("{error:#}");
            broken.push(name);
        }
    };
    for (name, title, measure) in NATIVE.into_iter().filter(|(name, ..)| arguments.selects(name)) {
        attempt(name, &|| publish(name, title, &measure()?));
    }
    for (name, title, measure) in ON_AN_API_SERVER {
        if arguments.selects(name) {
            attempt(name, &|| publish(name, title, &measure(&arguments.rehearsal.options)?));
        }
    }
    if arguments.selects(FAILOVER) {
        let measure = || failover::run(&arguments.rehearsal.options, arguments.tries);
        attempt(FAILOVER, &|| publish(FAILOVER, "until pods are guarded again", &measure()?));
    }
    let chosen: Vec<_> = names_in_the_lab().filter(|name| arguments.selects(name)).collect();
    if !chosen.is_empty() {
        arguments.with_lab(|lab| {
            for name in chosen {
                attempt(name, &|| arguments.run_in(lab, name));
            }
        })?;
    }
    ensure!(broken.is_empty(), "these did not run to their end: {}", broken.join(", "));
    Ok(())
}

impl Arguments {
    fn selects(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|chosen| chosen == name)
    }

    fn with_lab(&self, work: impl FnOnce(&Lab)) -> Result<()> {
        if let (true, Some(name)) = (self.installed, &self.rehearsal.lab) {
            return Lab::running(name).map(|lab| work(&lab));
        }
        let programs: &[_] = if self.selects("programs") { &programs::ALL } else { &[] };
        let rehearsal = self.rehearsal.prepare("bench", programs)?;
        let kubectl = rehearsal.lab.kubectl();
        progress("applying daemonset.yaml");
        install::afresh(&kubectl, &Registry::default())
            .with_context(|| install::diagnosis(&kubectl))?;
        work(&rehearsal.lab);
        Ok(())
    }

    fn run_in(&self, lab: &Lab, name: &str) -> Result<()> {
        if name == SWEEP {
            return publish(name, "one sweep of 500 real cgroups", &agent::sweep(lab)?);
        }
        if name == CHURN {
            return publish(name, "10,000 real cgroups come and go", &agent::churn(lab)?);
        }
        let xtask = env::current_exe()?;
        let mut measure = lab.command(&xtask);
        measure.args(["measure", name]).args(self.tries.map(|tries| tries.to_string()));
        measure.env(XTASK_VARIABLE, &xtask).run()
    }
}

pub(crate) fn measure(Measurement { name, most_tries }: &Measurement) -> Result<()> {
    let benchmark = IN_THE_LAB.iter().find(|benchmark| benchmark.name == name);
    let benchmark = benchmark.with_context(|| format!("there is no benchmark {name}"))?;
    let kubectl = Kubectl::new(|| Command::new("kubectl"));
    publish(name, benchmark.title, &(benchmark.run)(&Bench { kubectl, most_tries: *most_tries })?)
}

/// Prints the report, and keeps it with all its samples in target/bench.
fn publish(name: &str, title: &str, report: &Report) -> Result<()> {
    println!("\n## {name}: {title}\n\n{report}");
    let directory = workspace::target_directory()?.join("bench");
    fs::create_dir_all(&directory)?;
    Ok(fs::write(directory.join(format!("{name}.json")), serde_json::to_vec(report)?)?)
}
