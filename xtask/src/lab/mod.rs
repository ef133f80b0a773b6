//! A real Kubernetes cluster that needs no container engine, registry or cgroup v2 of its host.

mod adapter;
mod addresses;
pub(crate) mod cli;
mod control_plane;
mod daemons;
mod disk;
mod guard;
mod machine;
mod metrics;
mod network;
mod node;
pub(crate) mod pki;
mod shell;

use std::{
    env,
    ffi::OsStr,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::{DirBuilderExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use headroom_tests::{install, kubectl::Kubectl, node::XTASK_VARIABLE};
use nix::unistd::geteuid;

pub(crate) use self::{
    addresses::{IpFamily, Node},
    disk::DEBIAN,
    guard::LabGuard,
};
use self::{network::Network, pki::Authority};
use crate::{cache, progress, tools};

pub(crate) const KUBERNETES: &str = "1.34.3";

#[derive(Clone, clap::Args)]
pub(crate) struct Options {
    /// The Kubernetes release to run
    #[arg(long, value_name = "VERSION", default_value = KUBERNETES)]
    pub kubernetes: String,
    /// Who manages the node's cgroups
    #[arg(long, value_enum, default_value_t = CgroupDriver::Systemd)]
    pub cgroup_driver: CgroupDriver,
    /// More for the node's kernel command line, such as psi=0
    #[arg(long, value_name = "TEXT", default_value = "")]
    pub kernel_arguments: String,
    /// How many nodes share the two CPUs
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=2))]
    pub nodes: u8,
    /// The addresses that pods and Services have
    #[arg(long, value_enum, default_value_t = IpFamily::Ipv4)]
    pub ip_family: IpFamily,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum CgroupDriver {
    Systemd,
    Cgroupfs,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Parts {
    /// With etcd, and with no scheduler or controller to act on what is stored.
    ApiServer,
    ControlPlane,
    ControlPlaneAndNode,
}

#[derive(Clone)]
pub(crate) struct Lab {
    name: String,
    directory: PathBuf,
    network: Network,
}

impl Lab {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
        ensure!(
            !name.is_empty() && name.chars().all(plain),
            "{name:?} cannot name a lab; use letters, digits and dashes"
        );
        ensure!(
            geteuid().is_root(),
            "the lab needs root, to make a network namespace and the node's disk; \
             run this as `sudo -E env \"PATH=$PATH:/usr/sbin\" cargo xtask ...`"
        );
        let directory = cache::directory("labs")?.join(name);
        Ok(Self { name: name.to_owned(), directory, network: Network::of_lab(name) })
    }

    pub(crate) fn running(name: &str) -> Result<Self> {
        let lab = Self::named(name)?;
        ensure!(lab.network.exists(), "lab {name} is down; run `cargo xtask lab --name {name} up`");
        Ok(lab)
    }

    /// Starts a fresh cluster, which lasts until the guard is dropped.
    pub(crate) fn up(&self, parts: Parts, options: &Options) -> Result<LabGuard> {
        let name = &self.name;
        ensure!(
            !self.network.exists(),
            "lab {name} is already up; end it with `cargo xtask lab --name {name} down`"
        );
        tools::require_system(&[("ip", "iproute2")])?;
        self.down()?;
        let guard = LabGuard::new(self.clone())?;
        DirBuilder::new().mode(0o700).create(&self.directory)?;
        self.network.create(options.ip_family)?;

        let authority = Authority::new("lab", (options.ip_family.host(), 6443).into())?;
        if parts == Parts::ControlPlaneAndNode {
            self.start_nodes(&authority, options)?;
        }
        self.start_api_server(&authority, options)?;
        if parts != Parts::ApiServer {
            self.start_controllers(&options.kubernetes)?;
        }
        if parts == Parts::ControlPlaneAndNode {
            self.start_adapter(&authority)?;
            self.nodes().try_for_each(|node| self.wait_for_node(node))?;
        }
        progress(format_args!("lab {name} is up"));
        Ok(guard)
    }

    pub(crate) fn down(&self) -> Result<()> {
        if self.network.exists() {
            // Their logs are about to go.
            eprint!("{}", self.crash_logs()?);
            self.stop_daemons(|_| true)?;
            self.network.delete()?;
        }
        if self.directory.exists() {
            fs::remove_dir_all(&self.directory)?;
        }
        Ok(())
    }

    /// A command that runs beside the control plane, with `kubectl` and `KUBECONFIG` at hand.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut path = self.programs().into_os_string();
        path.push(":");
        path.push(env::var_os("PATH").unwrap_or_default());
        let mut command = self.network.command(program);
        command.env("PATH", path).env("KUBECONFIG", self.kubeconfig());
        command.env("KUBECACHEDIR", self.directory.join("kubectl-cache"));
        command.env(cli::NAME_VARIABLE, &self.name);
        command.envs(env::current_exe().map(|xtask| (XTASK_VARIABLE, xtask)));
        command
    }

    /// Runs `work` where the addresses of pods can be reached.
    pub(crate) fn within<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.network.within(work)
    }

    /// Puts a program on the `PATH` of the lab's commands.
    pub(crate) fn add_program(&self, program: &Path, name: &str) -> Result<()> {
        let link = self.programs().join(name);
        if link.exists() { Ok(()) } else { Ok(symlink(program, link)?) }
    }

    pub(crate) fn kubectl(&self) -> Kubectl {
        let lab = self.clone();
        Kubectl::new(move || lab.command("kubectl"))
    }

    /// Prints the logs of Headroom and of the kubelets.
    pub(crate) fn show_logs(&self) {
        eprintln!("{}", install::diagnosis(&self.kubectl()));
        for node in self.nodes() {
            eprintln!("--- the kubelet of {node}");
            let tail = self.shell(node, "tail -n 40 /var/log/kubelet.log", &[], &mut io::stderr());
            tail.inspect_err(|error| eprintln!("{error:#}")).ok();
        }
    }

    fn kubeconfig(&self) -> PathBuf {
        self.directory.join("kubeconfig")
    }

    fn programs(&self) -> PathBuf {
        self.directory.join("bin")
    }
}
