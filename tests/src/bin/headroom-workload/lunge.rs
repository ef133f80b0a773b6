//! Times how long `memory.high` keeps a process from its limit. It needs root on a node.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    num::NonZeroU8,
    path::{Path, PathBuf},
    process::{self, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use headroom_model::{Amount, Bytes};
use nix::sys::prctl;

use crate::grow::grow;

/// The agent would have let go by then.
const LONGEST: Duration = Duration::from_secs(15);
const RUN_UP: Bytes = Bytes::mib(4);

#[derive(clap::Args)]
pub(crate) struct Lunge {
    limit: Bytes,
    /// Between memory.high and the limit
    gap: Bytes,
    threads: NonZeroU8,
    /// Do without transparent huge pages
    #[arg(long)]
    small_pages: bool,
    /// Be the process that is timed, in this cgroup
    #[arg(long)]
    inside: Option<PathBuf>,
}

impl Lunge {
    /// Prints the seconds from just below `memory.high` to the kill.
    pub(crate) fn run(&self) -> Result<()> {
        if let Some(cgroup) = &self.inside {
            return self.lunge(cgroup);
        }
        let cgroup = PathBuf::from(format!("/sys/fs/cgroup/lunge-{}", process::id()));
        fs::create_dir(&cgroup)?;
        let held = self.time(&cgroup);
        fs::remove_dir(cgroup)?;
        println!("{}", held?.as_secs_f64());
        Ok(())
    }

    fn time(&self, cgroup: &Path) -> Result<Duration> {
        fs::write(cgroup.join("memory.max"), self.limit.get().to_string())?;
        fs::write(cgroup.join("memory.high"), (self.limit - self.gap).get().to_string())?;
        let mut child = Command::new(env::current_exe()?)
            .args(env::args_os().skip(1))
            .arg("--inside")
            .arg(cgroup)
            .stdout(Stdio::piped())
            .spawn()?;
        let output = child.stdout.take().context("it has no output")?;
        BufReader::new(output).lines().next().context("it died on its way to the brake")??;
        let began = Instant::now();
        while child.try_wait()?.is_none() && began.elapsed() < LONGEST {
            thread::sleep(Duration::from_millis(50));
        }
        let held = began.elapsed().min(LONGEST);
        child.kill()?;
        child.wait()?;
        Ok(held)
    }

    fn lunge(&self, cgroup: &Path) -> Result<()> {
        fs::write(cgroup.join("cgroup.procs"), "0")?;
        prctl::set_thp_disable(self.small_pages)?;
        grow(self.limit - self.gap - RUN_UP, NonZeroU8::MIN, Duration::ZERO);
        println!("near");
        grow(self.limit, self.threads, Duration::ZERO);
        Ok(())
    }
}
