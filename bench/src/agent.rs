//! The shipped agent, in a process of its own.

use std::{
    fs,
    path::Path,
    process::{Child, Command},
    time::Duration,
};

use anyhow::{Context, Result};
use nix::{time::ClockId, unistd::Pid};
use procfs::process::Process;

use crate::feed::{self, Receiver};

pub(crate) struct Agent {
    child: Child,
    pub(crate) process: Process,
}

impl Agent {
    /// Its certificate and token go in `files`.
    pub(crate) fn start(
        program: &Path,
        root: &Path,
        files: &Path,
        receiver: &Receiver,
    ) -> Result<Self> {
        let [ca, token] = ["ca.crt", "token"].map(|name| files.join(name));
        fs::write(&ca, &receiver.certificate)?;
        fs::write(&token, "any")?;
        let mut agent = Command::new(program);
        agent.args(["run", "--debug-address=127.0.0.1:0", "--health-address=127.0.0.1:0"]);
        agent.args(["--controller", &receiver.address.to_string(), "--server-name", feed::NAME]);
        agent
            .arg("--cgroup-root")
            .arg(root)
            .arg("--ca-file")
            .arg(ca)
            .arg("--token-file")
            .arg(token);
        let child = agent.spawn().with_context(|| format!("starting {}", program.display()))?;
        Ok(Self { process: Process::new(child.id().try_into()?)?, child })
    }

    /// Of all its threads, in the kernel too.
    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        let pid = Pid::from_raw(self.process.pid);
        Ok(ClockId::pid_cpu_clock_id(pid)?.now()?.into())
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // This fails only if it has ended already.
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
