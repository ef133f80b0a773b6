//! Every test that `cargo test` ignores for want of a cluster.

use std::process::Command;

use anyhow::{Result, ensure};
use headroom_testkit::Run;

use crate::{
    lab::{Lab, Parts},
    prepared_lab, programs, tools, workspace,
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
    setup: prepared_lab::Arguments,
}

/// The arguments of `cargo test` that select each suite.
const API_SERVER: &[&str] = &["--tests", "--", "--skip", ON_A_NODE, "--skip", UNDER_FAULT];
const FAULTS: &[&str] = &["--test", "faults", "--"];
const NODE: &[&str] = &["--test", "lab", "--"];

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let api_lab = Lab::named("test-api")?;
    // A lab has no way out, so whatever cargo must fetch is fetched now.
    workspace::cargo().args(["test", "--workspace", "--tests", "--no-run"]).run()?;
    let api = arguments.selects(API_SERVER)? || arguments.selects(FAULTS)?;
    let node = arguments.selects(NODE)?;
    ensure!(api || node, "no lab test matches the filter");

    // These tests play the controller's part, so they get a cluster that has none.
    let api_outcome = if api { arguments.test_api_server(&api_lab) } else { Ok(()) };
    if node {
        arguments.test_node()?;
    }
    api_outcome
}

impl Arguments {
    fn test_api_server(&self, lab: &Lab) -> Result<()> {
        tools::require_system(&[("prometheus", "prometheus"), ("promtool", "prometheus")])?;
        tools::require_system(&[("faketime", "faketime")])?;
        let _guard = lab.up(Parts::ControlPlane, &self.setup.options)?;
        lab.add_program(&tools::helm()?, "helm")?;
        let outcome = self.cargo_test(lab.command("cargo"), API_SERVER).run();
        let mut faults = self.cargo_test(lab.command("cargo"), FAULTS);
        outcome.and(faults.arg("--test-threads=64").run())
    }

    fn test_node(&self) -> Result<()> {
        let prepared = self
            .setup
            .prepare("test", if self.slow { &programs::ALL } else { &[programs::NGINX] })?;
        let lab = &prepared.lab;
        lab.add_program(&tools::helm()?, "helm")?;
        // The node has two cores, and the kubelet needs much of one.
        self.cargo_test(lab.command("cargo"), NODE)
            .arg("--test-threads=2")
            .run()
            .inspect_err(|_| lab.show_logs())
    }

    fn selects(&self, suite: &[&str]) -> Result<bool> {
        let list = self.cargo_test(Command::new("cargo"), suite).arg("--list").read()?;
        Ok(list.lines().any(|line| line.ends_with(": test")))
    }

    fn cargo_test(&self, mut cargo: Command, suite: &[&str]) -> Command {
        workspace::leave_cargo_run(&mut cargo);
        cargo.args(["test", "--offline", "--workspace", "--no-fail-fast"]).args(suite);
        if !self.slow {
            cargo.args(["--skip", SLOW]);
        }
        cargo.arg("--ignored").args(&self.filter);
        cargo
    }
}
