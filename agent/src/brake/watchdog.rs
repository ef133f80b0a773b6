//! `headroom-agent watchdog`: releases the brakes when the agent cannot.
//!
//! The kernel puts no deadline on `memory.high`. So a second container, which outlives a killed or
//! frozen agent, listens for the sampler's heartbeat on a socket in the pod's network
//! namespace. It starts before the agent, and stops after it.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    path::Path,
    time::Duration,
};

use tokio::time::timeout;

use crate::{
    Scope,
    cgroup::{Change, Discovery, Role, high},
};

const SWEEPS_PER_BEAT: u64 = 5;
const LISTEN_FOR: Duration = Duration::from_secs(1);
/// Missed heartbeats before the brakes are released. They are counted one by one, so that a pause of
/// the whole machine is not taken for the agent's.
const MOST_MISSES: u32 = 5;

/// The socket on which the sampler tells the watchdog that it still runs.
#[derive(Debug)]
pub(crate) struct Heartbeat {
    socket: UnixDatagram,
    watchdog: SocketAddr,
}

impl Heartbeat {
    pub(super) fn new(root: &Path) -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, watchdog: address(root)? })
    }

    pub(crate) fn note_sweep(&self, number: u64) {
        if number.is_multiple_of(SWEEPS_PER_BEAT) {
            // This fails while no watchdog listens.
            self.socket.send_to_addr(&[0], &self.watchdog).ok();
        }
    }
}

/// Names the socket after the root, so that the two find each other with no flag and no volume.
fn address(root: &Path) -> io::Result<SocketAddr> {
    let mut hasher = DefaultHasher::new();
    root.canonicalize()?.hash(&mut hasher);
    SocketAddr::from_abstract_name(format!("headroom-watchdog-{:016x}", hasher.finish()))
}

/// Runs until `shutdown` completes, and leaves no brake set.
pub(crate) async fn run(root: &Path, shutdown: impl Future<Output = ()>) -> io::Result<()> {
    let socket = listen(root).map_err(|cause| {
        let advice = "Give it the agent's --cgroup-root, and run only one";
        let text = format!("cannot be the watchdog of {}: {cause}. {advice}", root.display());
        io::Error::new(cause.kind(), text)
    })?;
    let mut shutdown = std::pin::pin!(shutdown);
    loop {
        let is_last = tokio::select! {
            () = silence(&socket) => false,
            () = &mut shutdown => true,
        };
        release_all(root);
        if is_last {
            return Ok(());
        }
    }
}

fn listen(root: &Path) -> io::Result<tokio::net::UnixDatagram> {
    let socket = UnixDatagram::bind_addr(&address(root)?)?;
    socket.set_nonblocking(true)?;
    socket.try_into()
}

async fn silence(socket: &tokio::net::UnixDatagram) {
    let mut misses = 0;
    while misses < MOST_MISSES {
        let heard = matches!(timeout(LISTEN_FOR, socket.recv(&mut [0])).await, Ok(Ok(_)));
        misses = if heard { 0 } else { misses + 1 };
    }
}

fn release_all(root: &Path) {
    for change in Discovery::new(root, Scope::Pods).rescan() {
        if let Change::Appeared(node) = change
            && matches!(node.role, Role::Container(_) | Role::Stray(..))
            && high::set(&node.path, None).is_ok_and(|wrote| wrote)
        {
            tracing::warn!(cgroup = %node.path.display(), "the agent has stopped, so its brake is let go");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::{Access, BrakeWriter, Root, Sampler};

    #[test]
    fn a_sampler_that_can_brake_is_heard_by_the_watchdog_of_its_root() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("cgroup.controllers"), "cpu memory").unwrap();
        let watchdog = UnixDatagram::bind_addr(&address(folder.path()).unwrap()).unwrap();
        watchdog.set_nonblocking(true).unwrap();

        let (root, now) = (Root::open(folder.path()).unwrap(), Instant::now());
        let access =
            Access { brake_writer: Some(BrakeWriter::new(&root).unwrap()), ..Access::default() };
        let mut sampler = Sampler::new(&root, Scope::Pods, (), access, now).unwrap();
        (0..SWEEPS_PER_BEAT).for_each(|_| sampler.step(now).unwrap());
        assert_eq!(watchdog.recv(&mut [0]).unwrap(), 1);
    }
}
