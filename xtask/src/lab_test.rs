//! Every test that `cargo test` ignores for want of a cluster.

use std::{env, io, process::Command};

use anyhow::{Result, ensure};
use headroom_tests::{
    install::{self, Registry},
    kubectl::Kubectl,
    node::XTASK_VARIABLE,
    process::Run,
};

use crate::{
    lab::{Lab, Parts},
    programs, progress, rehearsal, tools, workspace,
};

/// The module of the tests that need a node. The others need only an API server.
const ON_A_NODE: &str = "on_a_node::";
/// The module of the fault tests, which mostly sleep and so run all at once.
const UNDER_FAULT: &str = "under_fault::";
/// The module within either of the tests that take too long for CI.
const SLOW: &str = "::slow::";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Run only the tests whose names contain this
    filter: Option<String>,
    /// Also run the slow suite, which has most of the stories and the longer faults
    #[arg(long)]
    slow: bool,
    #[command(flatten)]
    rehearsal: rehearsal::Arguments,
}

#[derive(Clone, Copy)]
enum Suite {
    ApiServer,
    Faults,
    Node,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let api_lab = Lab::named("test-api")?;
    // A lab has no way out, so whatever cargo must fetch is fetched now.
    workspace::cargo().args(["test", "--workspace", "--tests", "--no-run"]).run()?;
    let api = arguments.selects(Suite::ApiServer)? || arguments.selects(Suite::Faults)?;
    let node = arguments.selects(Suite::Node)?;
    ensure!(api || node, "no lab test matches the filter");

    // These tests play the controller's part, so they get a cluster that has none.
    let api_verdict = if api { arguments.test_api_server(&api_lab) } else { Ok(()) };
    if node {
        arguments.test_node()?;
    }
    api_verdict
}

impl Arguments {
    fn test_api_server(&self, lab: &Lab) -> Result<()> {
        tools::require_system(&[("prometheus", "prometheus"), ("promtool", "prometheus")])?;
        tools::require_system(&[("faketime", "faketime")])?;
        let _lease = lab.up(Parts::ControlPlane, &self.rehearsal.options)?;
        lab.add_program(&tools::helm()?, "helm")?;
        let verdict = self
            .cargo_test(lab.command("cargo"), Suite::ApiServer)
            .env(XTASK_VARIABLE, env::current_exe()?)
            .run();
        let mut faults = self.cargo_test(lab.command("cargo"), Suite::Faults);
        verdict.and(faults.arg("--test-threads=64").run())
    }

    fn test_node(&self) -> Result<()> {
        let rehearsal = self
            .rehearsal
            .prepare("test", if self.slow { &programs::ALL } else { &[programs::NGINX] })?;
        let lab = &rehearsal.lab;
        let kubectl = lab.kubectl();
        progress("applying daemonset.yaml");
        let verdict = install::afresh(&kubectl, &Registry::default()).and_then(|()| {
            // The node has two cores, and the kubelet needs much of one.
            self.cargo_test(lab.command("cargo"), Suite::Node)
                .arg("--test-threads=2")
                .env(XTASK_VARIABLE, env::current_exe()?)
                .run()
        });
        if verdict.is_err() {
            show_logs(lab, &kubectl);
        }
        verdict
    }

    fn selects(&self, suite: Suite) -> Result<bool> {
        let list = self.cargo_test(Command::new("cargo"), suite).arg("--list").read()?;
        Ok(list.lines().any(|line| line.ends_with(": test")))
    }

    fn cargo_test(&self, mut cargo: Command, suite: Suite) -> Command {
        workspace::leave_cargo_run(&mut cargo);
        cargo.args(["test", "--offline", "--workspace", "--no-fail-fast"]);
        match suite {
            Suite::ApiServer => {
                cargo.args(["--tests", "--", "--skip", ON_A_NODE, "--skip", UNDER_FAULT])
            }
            Suite::Faults => cargo.args(["--test", "faults", "--"]),
            Suite::Node => cargo.args(["--test", "lab", "--"]),
        };
        if !self.slow {
            cargo.args(["--skip", SLOW]);
        }
        cargo.arg("--ignored").args(&self.filter);
        cargo
    }
}

fn show_logs(lab: &Lab, kubectl: &Kubectl) {
    eprintln!("{}\n--- kubelet", install::diagnosis(kubectl));
    if let Err(error) = lab.shell("tail -n 40 /var/log/kubelet.log", &[], &mut io::stderr()) {
        eprintln!("{error:#}");
    }
}
