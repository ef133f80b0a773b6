use std::process::ExitCode;

use clap::Parser;
use headroom_controller::Options;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// With glibc's, the short-lived pages of lists leave holes between the objects that are kept, and
/// the largest cluster takes half as much memory again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let options = Options::parse();
    options.log_format.install();
    if let Err(error) = allow_all_descriptors() {
        tracing::warn!(%error, "cannot raise the limit on open files; each agent needs one");
    }
    match headroom_controller::run_until_signal(options).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// Raises the soft limit on open files. containerd 2 sets 1,024, and each node takes a socket.
fn allow_all_descriptors() -> nix::Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)
}
