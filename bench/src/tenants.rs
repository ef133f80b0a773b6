//! Real cgroups, each with a process that can be made to run. The kernel does less for a read of
//! a cgroup in which nothing has run, and the agent reads less of it.

use std::{
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};

pub(crate) const PARENT: &str = "/sys/fs/cgroup/headroom-bench";

pub(crate) struct Tenants {
    pub dirs: Vec<PathBuf>,
    processes: Vec<Child>,
}

impl Tenants {
    pub(crate) fn move_in(names: impl Iterator<Item = String>) -> Result<Self> {
        let parent = Path::new(PARENT);
        fs::create_dir(parent).with_context(|| format!("making {PARENT}"))?;
        let mut tenants = Self { dirs: Vec::new(), processes: Vec::new() };
        fs::write(parent.join("cgroup.subtree_control"), "+cpu +memory")?;
        for dir in names.map(|name| parent.join(name)) {
            fs::create_dir(&dir)?;
            tenants.dirs.push(dir.clone());
            fs::write(dir.join("cpu.max"), "100000 100000")?;
            fs::write(dir.join("memory.max"), "536870912")?;
            let cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            let id = cat.id();
            tenants.processes.push(cat);
            fs::write(dir.join("cgroup.procs"), id.to_string())?;
        }
        Ok(tenants)
    }

    /// Returns once each has run.
    pub(crate) fn stir(&mut self) -> Result<()> {
        for cat in &mut self.processes {
            cat.stdin.as_mut().context("cat has no input")?.write_all(b".")?;
            cat.stdout.as_mut().context("cat has no output")?.read_exact(&mut [0])?;
        }
        Ok(())
    }
}

impl Drop for Tenants {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        for cat in &mut self.processes {
            cat.wait().ok();
        }
        for dir in self.dirs.iter().map(PathBuf::as_path).chain([Path::new(PARENT)]) {
            if let Err(error) = fs::remove_dir(dir) {
                eprintln!("cannot remove {}: {error}", dir.display());
            }
        }
    }
}
