//! What the workload does in benchmarks, in place of its usual load.

use std::{num::NonZeroU8, path::PathBuf, time::Duration};

use anyhow::Result;
use headroom_model::Bytes;
use nix::sys::prctl;

use crate::{controlled, grow::grow, healthy, service};

#[derive(clap::Subcommand)]
pub(crate) enum Mode {
    /// Wait for a benchmark's requests on port 8080
    Controlled,
    /// Serve HTTP on port 8080, at this much CPU time for each request
    Service { millis: u64 },
    /// Spin for a moment every few seconds
    Burst,
    /// Make this file, and read through it
    Scan { file: PathBuf },
    /// Append to this file
    Log { file: PathBuf },
    /// Take NEAR, print a line, and then take MORE flat out
    Overshoot {
        near: Bytes,
        more: Bytes,
        threads: NonZeroU8,
        /// Do without transparent huge pages
        #[arg(long)]
        small_pages: bool,
    },
}

impl Mode {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Controlled => controlled::run(),
            Self::Service { millis } => service::run(Duration::from_millis(millis)),
            Self::Overshoot { near, more, threads, small_pages } => {
                prctl::set_thp_disable(small_pages)?;
                grow(near, NonZeroU8::MIN, Duration::ZERO);
                println!("near");
                grow(more, threads, Duration::ZERO);
                Ok(())
            }
            Self::Burst => healthy::burst(),
            Self::Scan { file } => healthy::scan(&file),
            Self::Log { file } => healthy::log(&file),
        }
    }
}
