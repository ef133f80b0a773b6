//! Every test that `cargo test` ignores for want of a cluster.

use std::process::Command;

use anyhow::{Result, ensure};
use headroom_testkit::Run;
use headroom_tests::release::{FROM_GIT_VARIABLE, RELEASED_VARIABLE};

use crate::{
    image::Build,
    lab::{IpFamily, Lab, Options, Parts},
    other_builds, prepared_lab,
    programs::{self, Recipe},
    progress, tools, workspace,
};

/// The modules of the tests that need nodes. The others need only an API server.
const ON_A_NODE: &str = "on_a_node::";
const ON_TWO_NODES: &str = "on_two_nodes::";
/// The module of the fault tests, which mostly sleep and so run all at once.
const UNDER_FAULT: &str = "under_fault::";
/// The module within any of those of the tests that take too long for CI.
const SLOW: &str = "::slow::";
/// The oldest release that conda-forge has a kubelet of.
const OLDEST_KUBERNETES: &str = "1.33.4";
const PLUGIN: &str = "kubectl-headroom";

#[derive(Clone, clap::Args)]
pub(crate) struct Arguments {
    /// Run only the tests whose names contain this
    filter: Option<String>,
    /// Also run the slow suite: most of the stories, the longer faults and two nodes. With no
    /// filter, it then repeats the main stories on the oldest Kubernetes and over IPv6
    #[arg(long)]
    slow: bool,
    #[command(flatten)]
    setup: prepared_lab::Arguments,
}

/// The arguments of `cargo test` that select each suite.
const API_SERVER: &[&str] =
    &["--tests", "--", "--skip", ON_A_NODE, "--skip", ON_TWO_NODES, "--skip", UNDER_FAULT];
const FAULTS: &[&str] = &["--test", "faults", "--"];
const ONE_NODE: &[&str] = &["--test", "lab", "--", "--skip", ON_TWO_NODES];
const TWO_NODES: &[&str] = &["--test", "lab", "--", "--skip", ON_A_NODE];

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let api_lab = Lab::named("test-api")?;
    // A lab has no way out, so whatever cargo must fetch is fetched now.
    workspace::cargo().args(["test", "--workspace", "--tests", "--no-run"]).run()?;
    let selects = |suite| arguments.selected(suite).map(|tests| !tests.is_empty());

    let mut outcomes = Vec::new();
    if selects(API_SERVER)? || selects(FAULTS)? {
        // These tests play the controller's part, so they get a cluster that has none.
        outcomes.push(arguments.test_api_server(&api_lab));
    }
    if selects(ONE_NODE)? {
        outcomes.push(arguments.test_nodes(ONE_NODE));
    }
    if selects(TWO_NODES)? {
        let two = arguments.on(|lab| (lab.nodes, lab.ip_family) = (2, IpFamily::Dual));
        outcomes.push(two.test_nodes(TWO_NODES));
    }
    if arguments.slow && arguments.filter.is_none() && arguments.setup.lab.is_none() {
        let main_stories = Arguments { slow: false, ..arguments.clone() };
        let oldest = main_stories.on(|lab| {
            (lab.kubernetes, lab.kernel_arguments) =
                (OLDEST_KUBERNETES.into(), "ipv6.disable=1".into());
        });
        let over_ipv6 = main_stories.on(|lab| lab.ip_family = IpFamily::Ipv6);
        outcomes.extend([oldest, over_ipv6].map(|variant| variant.test_nodes(ONE_NODE)));
    }
    ensure!(!outcomes.is_empty(), "no lab test matches the filter");
    outcomes.into_iter().collect()
}

impl Arguments {
    fn on(&self, change: impl FnOnce(&mut Options)) -> Self {
        let mut changed = self.clone();
        change(&mut changed.setup.options);
        changed
    }

    fn test_api_server(&self, lab: &Lab) -> Result<()> {
        tools::require_system(&[("prometheus", "prometheus"), ("promtool", "prometheus")])?;
        tools::require_system(&[
            ("faketime", "faketime"),
            ("victoria-metrics", "victoria-metrics"),
        ])?;
        tools::require_browser()?;
        let _guard = lab.up(Parts::ControlPlane, &self.setup.options)?;
        lab.add_program(&tools::helm_4()?, "helm")?;
        let outcome = self.cargo_test(lab.command("cargo"), API_SERVER).run();
        let mut faults = self.cargo_test(lab.command("cargo"), FAULTS);
        outcome.and(faults.arg("--test-threads=64").run())
    }

    fn test_nodes(&self, suite: &[&str]) -> Result<()> {
        let tests = self.selected(suite)?;
        let needs = |word| tests.iter().any(|test| test.contains(word));
        if needs("dashboard") {
            tools::require_browser()?;
        }
        let mut builds = Vec::new();
        if needs("::releases::an_upgrade") {
            builds.push((RELEASED_VARIABLE, other_builds::released()?));
        }
        if needs("::releases::the_packaged") {
            builds.push((FROM_GIT_VARIABLE, other_builds::from_git()?));
        }
        let prepared = self.setup.prepare("test", self.programs(suite))?;
        let lab = &prepared.lab;
        builds.iter().try_for_each(|(_, build)| lab.load(&build.join("image.tar")))?;
        lab.add_program(&tools::helm_4()?, "helm")?;
        lab.add_program(&Build::Debug.compile(&[PLUGIN])?.join(PLUGIN), PLUGIN)?;
        progress("running the stories");
        // The nodes have two cores, and a kubelet needs much of one.
        let mut cargo = self.cargo_test(lab.command("cargo"), suite);
        cargo.arg("--test-threads=2").envs(builds).run().inspect_err(|_| lab.show_logs())
    }

    fn programs(&self, suite: &[&str]) -> &'static [Recipe] {
        let is_of_releases = self.filter.as_ref().is_some_and(|it| it.contains("releases::"));
        match suite {
            _ if suite == TWO_NODES || is_of_releases => &[],
            _ if self.slow => &programs::ALL,
            _ => &[programs::NGINX],
        }
    }

    fn selected(&self, suite: &[&str]) -> Result<Vec<String>> {
        let list = self.cargo_test(Command::new("cargo"), suite).arg("--list").read()?;
        Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(Into::into).collect())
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
