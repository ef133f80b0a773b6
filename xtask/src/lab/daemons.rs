//! The lab's long-lived processes. Each has a `NAME.pid` and a `NAME.log` in the lab's directory.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, ensure};
use headroom_tests::wait;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::Lab;

pub(super) struct Daemon {
    pub name: String,
    /// `None` once it has ended.
    pub pid: Option<Pid>,
}

impl Lab {
    pub(super) fn start(&self, name: &str, command: &mut Command) -> Result<()> {
        let log = File::create(self.directory.join(format!("{name}.log")))?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        // In its own process group, it outlives a Ctrl-C that is meant for a later command.
        command.current_dir(&self.directory).process_group(0);
        let pid = command.spawn().with_context(|| format!("starting {name}"))?.id();
        fs::write(self.directory.join(format!("{name}.pid")), pid.to_string())?;
        wait::until(&format!("{name} to start"), || {
            let ended = fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.is_empty());
            let entered = self.network.processes()?.contains(&Pid::from_raw(pid.cast_signed()));
            ensure!(entered || ended, "it has not entered the lab's network");
            Ok(())
        })
    }

    pub(super) fn daemons(&self) -> Result<Vec<Daemon>> {
        // A recorded id that is no longer in the lab's network may be someone else's by now.
        let alive = if self.network.exists() { self.network.processes()? } else { Vec::new() };
        let mut daemons = Vec::new();
        for file in self.directory.read_dir().into_iter().flatten() {
            let file = file?;
            if let Some(name) = file.file_name().to_string_lossy().strip_suffix(".pid") {
                let pid = fs::read_to_string(file.path())?.parse().ok().map(Pid::from_raw);
                daemons
                    .push(Daemon { name: name.into(), pid: pid.filter(|id| alive.contains(id)) });
            }
        }
        daemons.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(daemons)
    }

    pub(super) fn stop_daemons(&self) -> Result<()> {
        wait::until("the lab's processes to end", || {
            let running: Vec<_> = self.daemons()?.iter().filter_map(|daemon| daemon.pid).collect();
            for &pid in &running {
                // It can only have ended by itself since we looked.
                let _ = kill(pid, Signal::SIGKILL);
            }
            ensure!(running.is_empty(), "still running: {running:?}");
            Ok(())
        })
    }

    /// Waits for an outcome, but not once a daemon has died.
    pub(super) fn wait_for<T>(&self, outcome: &str, attempt: impl Fn() -> Result<T>) -> Result<T> {
        wait::until(outcome, || match self.daemons()?.iter().find(|daemon| daemon.pid.is_none()) {
            Some(Daemon { name, .. }) => Ok(Err(anyhow!("{name} ended:\n{}", self.log_tail(name)))),
            None => attempt().map(Ok),
        })?
    }

    pub(super) fn log_tail(&self, daemon: &str) -> String {
        let log = fs::read(self.directory.join(format!("{daemon}.log"))).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}
