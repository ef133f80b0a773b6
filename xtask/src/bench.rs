//! Builds what each benchmark of `headroom-bench` measures, and runs it where it belongs.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    process::Command,
};

use anyhow::{Result, ensure};
use clap::{ArgAction, builder::PossibleValuesParser};
use headroom_testkit::Run;

use crate::{
    image::compile_static,
    lab::{Lab, Node, Parts},
    prepared_lab, programs, progress, tools, workspace,
};

const BENCH: &str = "headroom-bench";
/// They are built into one folder, where `headroom-bench` finds the others beside itself.
const PROGRAMS: [&str; 4] = [BENCH, "headroom-agent", "headroom-workload", "headroom-controller"];
/// The baseline of `sweep`, which has a workspace of its own.
const CGROUPFS: &str = "cgroupfs-sweep";

#[derive(Clone, Copy)]
enum Place {
    /// This needs no lab, and so no root.
    Host,
    /// In a lab of its own with no node, so that nothing but Headroom acts on the pods.
    OwnLab(Parts),
    /// On the host, in the network of a lab that has Headroom installed.
    Cluster,
    /// On that lab's node.
    Node,
}

/// In the order in which they run. `silence` is last, since the node takes a while to recover from it.
const BENCHMARKS: [(Place, &[&str]); 5] = [
    (Place::Host, &["size", "parse", "footprint", "streams-tenth", "streams", "nodes", "fleet"]),
    (Place::OwnLab(Parts::ApiServer), &["writes-tenth", "writes", "scan", "dashboard"]),
    (Place::OwnLab(Parts::ControlPlane), &["failover"]),
    (
        Place::Cluster,
        &["throttling", "kills", "reaction", "latency", "rescue", "programs", "prediction"],
    ),
    (Place::Node, &["sweep", "footprint-real", "churn", "hold", "silence"]),
];

fn all() -> impl Iterator<Item = (&'static str, Place)> {
    BENCHMARKS.into_iter().flat_map(|(place, names)| names.iter().map(move |&name| (name, place)))
}

#[derive(clap::Args)]
#[command(mut_arg("release", |flag| {
    flag.long("debug").action(ArgAction::SetFalse).help("Try it out on the unoptimised build")
}))]
pub(crate) struct Arguments {
    /// Run only these
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(all().map(|(name, _)| name)))]
    names: Vec<String>,
    /// Make at most this many tries of each that uses pods, for a quick look
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    tries: Option<u16>,
    /// Run only the parts of `programs` whose names have this text, such as nginx
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// The folder of usage traces that `fleet` needs, each a week or more at five-minute steps
    #[arg(long, value_name = "FOLDER", required_if_eq("names", "fleet"))]
    traces: Option<PathBuf>,
    /// Measure the images and the Headroom that this lab already has
    #[arg(long, requires = "lab")]
    installed: bool,
    #[command(flatten)]
    setup: prepared_lab::Arguments,
}

/// Runs the chosen benchmarks. One that breaks does not cost the others their turn.
pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let chosen = all().filter(|(name, _)| arguments.selects(name));
    let (with_node, others): (Vec<_>, Vec<_>) =
        chosen.partition(|(_, place)| matches!(place, Place::Cluster | Place::Node));
    let mut broken = Vec::new();
    let mut attempt = |benchmarks: &[(&'static str, Place)], lab: Option<&Lab>| {
        for &(name, place) in benchmarks {
            progress(format_args!("measuring {name}"));
            if let Err(error) = arguments.measure(name, place, lab) {
                eprintln!("{error:#}");
                broken.push(name);
            }
        }
    };
    attempt(&others, None);
    if !with_node.is_empty() {
        arguments.with_lab(|lab| attempt(&with_node, Some(lab)))?;
    }
    ensure!(broken.is_empty(), "these did not run to their end: {}", broken.join(", "));
    Ok(())
}

impl Arguments {
    fn selects(&self, name: &str) -> bool {
        let by_default = self.names.is_empty() && (name != "fleet" || self.traces.is_some());
        by_default || self.names.iter().any(|chosen| chosen == name)
    }

    fn with_lab(&self, work: impl FnOnce(&Lab)) -> Result<()> {
        if let (true, Some(name)) = (self.installed, &self.setup.lab) {
            return Lab::running(name).map(|lab| work(&lab));
        }
        let programs: &[_] = if self.selects("programs") || self.selects("prediction") {
            &programs::ALL
        } else {
            &[]
        };
        self.setup.prepare("bench", programs).map(|prepared| work(&prepared.lab))
    }

    /// Prints the report, and keeps it with all its samples in target/bench.
    fn measure(&self, name: &str, place: Place, lab: Option<&Lab>) -> Result<()> {
        match name {
            "scan" => tools::require_system(&[("prometheus", "prometheus")])?,
            "dashboard" => tools::require_browser()?,
            _ => {}
        }
        let build = self.setup.build();
        let folder = build.compile(match name {
            "fleet" => &[BENCH],
            "nodes" | "scan" | "dashboard" => &[BENCH, "kubectl-headroom"],
            _ => &PROGRAMS,
        })?;
        let reports = workspace::target_directory()?.join("bench");
        fs::create_dir_all(&reports)?;
        let report = reports.join(format!("{name}.json"));
        let tries = self.tries.map(|tries| format!("--tries={tries}"));

        if let (Place::Node, Some(lab)) = (place, lab) {
            for program in PROGRAMS.iter().filter(|program| !program.ends_with("controller")) {
                lab.put(&folder.join(program), &format!("/root/{program}"))?;
            }
            if name == "sweep" {
                let folder = compile_static(["--manifest-path", "bench/cgroupfs/Cargo.toml"])?;
                lab.put(&folder.join(CGROUPFS), &format!("/root/{CGROUPFS}"))?;
            }
            let line =
                format!("/root/{BENCH} {name} /root/report.json {}", tries.unwrap_or_default());
            ensure!(
                lab.shell(Node::FIRST, &line, &[], &mut io::stdout())? == 0,
                "it failed on the node"
            );
            return lab
                .shell(Node::FIRST, "cat /root/report.json", &[], &mut File::create(report)?)
                .map(drop);
        }
        let (mut lab, mut _guard) = (lab.cloned(), None);
        if let Place::OwnLab(parts) = place {
            let own = lab.insert(Lab::named(&format!("bench-{name}"))?);
            _guard = Some(own.up(parts, &self.setup.options)?);
        }
        let bench = folder.join(BENCH);
        let mut command = lab.map_or_else(|| Command::new(&bench), |lab| lab.command(&bench));
        if name == "size" {
            command.arg("--image").arg(&build.images()?[0]);
        }
        if let Some(traces) = &self.traces {
            command.arg("--traces").arg(traces);
        }
        command.args(self.only.iter().map(|only| format!("--only={only}")));
        command.arg(name).arg(report).args(tries).run()
    }
}
