//! The parts that it plays in benchmarks, in place of its usual load.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;

use crate::{habits, lunge::Lunge, puppet, service};

#[derive(clap::Subcommand)]
pub(crate) enum Role {
    /// Wait for a benchmark's cues on port 8080
    Puppet,
    /// Serve HTTP on port 8080, at this much CPU time for each request
    Service { millis: u64 },
    /// Spin for a moment every few seconds
    Burst,
    /// Make this file, and read through it
    Scan { file: PathBuf },
    /// Append to this file
    Log { file: PathBuf },
    /// Run into memory.high in a cgroup of its own, and print how long that held it
    Lunge(Lunge),
}

impl Role {
    pub(crate) fn play(self) -> Result<()> {
        match self {
            Self::Puppet => puppet::run(),
            Self::Service { millis } => service::run(Duration::from_millis(millis)),
            Self::Lunge(lunge) => lunge.run(),
            Self::Burst => habits::burst(),
            Self::Scan { file } => habits::scan(&file),
            Self::Log { file } => habits::log(&file),
        }
    }
}
