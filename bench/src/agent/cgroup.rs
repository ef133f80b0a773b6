//! Real cgroups, which cgroups-rs creates and limits. They can be made only on the lab's node.

use std::{
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use cgroups_rs::{
    MaxValue,
    cpu::CpuController,
    hierarchies::{V2, is_cgroup2_unified_mode},
    memory::{MemController, SetMemory},
};
use headroom_model::{Bytes, Millicores};
use headroom_testkit::process::{Process, after_shell};

const PERIOD_USEC: u64 = 100_000;

/// Dropping it kills its process, and removes it with its children.
pub(super) struct Cgroup {
    inner: cgroups_rs::Cgroup,
    pub children: Vec<Self>,
    pub process: Option<Process>,
}

/// Only the lab boots a kernel into this target.
fn is_lab_node(is_v2: bool, kernel_arguments: &str) -> bool {
    is_v2 && kernel_arguments.split_whitespace().any(|word| word == "systemd.unit=lab.target")
}

impl Cgroup {
    /// Creates a cgroup just below the root. Every other cgroup descends from such a one.
    pub(super) fn new(name: &str) -> Result<Self> {
        ensure!(
            is_lab_node(is_cgroup2_unified_mode(), &fs::read_to_string("/proc/cmdline")?),
            "real cgroups are made only on the lab's cgroup v2 node; use `cargo xtask bench`"
        );
        Self::create(name)
    }

    fn create(path: &str) -> Result<Self> {
        let (root, controllers) = (Box::new(V2::new()), Some(vec!["cpu".into(), "memory".into()]));
        let inner = cgroups_rs::Cgroup::new_with_specified_controllers(root, path, controllers);
        let inner = inner.with_context(|| format!("making the cgroup {path}"))?;
        Ok(Self { inner, children: Vec::new(), process: None })
    }

    pub(super) fn add_child(&mut self, name: &str) -> Result<&mut Self> {
        let child = Self::create(&format!("{}/{name}", self.inner.path()))?;
        Ok(self.children.push_mut(child))
    }

    pub(super) fn dir(&self) -> PathBuf {
        Path::new("/sys/fs/cgroup").join(self.inner.path())
    }

    pub(super) fn limit_cpu(&mut self, limit: Millicores) -> Result<&mut Self> {
        let cpu: &CpuController = self.inner.controller_of().context("no cpu controller")?;
        let quota = (limit.0 * PERIOD_USEC / 1000).cast_signed();
        cpu.set_cfs_quota_and_period(Some(quota), Some(PERIOD_USEC))?;
        Ok(self)
    }

    pub(super) fn limit_memory(&mut self, max: Bytes, high: Option<Bytes>) -> Result<&mut Self> {
        let memory: &MemController = self.inner.controller_of().context("no memory controller")?;
        let [max, high] = [Some(max), high].map(|set| Some(MaxValue::Value(set?.0.cast_signed())));
        memory.set_mem(SetMemory { max, high, ..SetMemory::default() })?;
        Ok(self)
    }

    /// Starts a program here. A shell holds it back until it has been moved, so that all its memory
    /// is charged to this cgroup.
    pub(super) fn run(
        &mut self,
        program: &Path,
        arguments: &str,
        output: Stdio,
    ) -> Result<&mut Process> {
        let mut command = after_shell("read _", program);
        command.args(arguments.split_whitespace()).stdin(Stdio::piped()).stdout(output);
        let process = self.process.insert(Process::spawn(&mut command));
        self.inner.add_task_by_tgid((&process.child).into())?;
        process.child.stdin.as_mut().context("it has no input")?.write_all(b"\n")?;
        Ok(process)
    }

    /// Makes the `cat` in it run. The kernel does less for a read of a cgroup in which nothing has
    /// run, and the agent reads less of it.
    pub(super) fn wake(&mut self) -> Result<()> {
        let cat = &mut self.process.as_mut().context("nothing runs in it")?.child;
        cat.stdin.as_mut().context("cat has no input")?.write_all(b".")?;
        Ok(cat.stdout.as_mut().context("cat has no output")?.read_exact(&mut [0])?)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        (self.process, self.children) = (None, Vec::new());
        if let Err(error) = self.inner.delete() {
            eprintln!("cannot remove {}: {error}", self.dir().display());
        }
    }
}

#[test]
fn only_a_cgroup_v2_node_of_the_lab_may_get_cgroups() {
    let lab = "root=/dev/vda systemd.unit=lab.target\n";
    assert!(is_lab_node(true, lab));
    assert!(!is_lab_node(false, lab) && !is_lab_node(true, "root=/dev/sda1 quiet\n"));
}
