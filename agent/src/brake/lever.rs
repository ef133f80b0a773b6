//! Carries out the sampler's orders, and shows the watchdog that the sampler runs.
//!
//! Lowering `memory.high` makes the writer reclaim the excess, which can take seconds. So it has
//! a thread of its own, and the sampler never waits for it.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{Receiver, Sender, channel},
    },
    thread::{self, JoinHandle},
};

use headroom_model::Bytes;
use nix::{
    libc,
    unistd::{AccessFlags, access},
};

use super::watchdog::Pulse;
use crate::{Root, cgroup::high};

/// A cgroup's directory, and its level or none.
type Order = (Arc<Path>, Option<Bytes>);

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot brake, because {0} cannot be written: {1}. The agent needs user 0 and a writable cgroup mount, which the chart's agent.brake.enabled gives it"
)]
pub struct LeverError(PathBuf, io::Error);

/// Dropping it waits until every order has been carried out.
#[derive(Debug)]
pub struct Lever {
    worker: Option<(Sender<Order>, JoinHandle<()>)>,
    pub(crate) pulse: Pulse,
}

impl Lever {
    pub fn new(root: &Root) -> Result<Self, LeverError> {
        // The kernel's root directory is read-only even to those who may write what is in it.
        let probe = root.path().join(if root.is_kernel() { "cgroup.procs" } else { "" });
        let (orders, inbox) = channel();
        let start = || {
            access(&probe, AccessFlags::W_OK)?;
            let pulse = Pulse::new(root.path())?;
            let thread = thread::Builder::new().name("brake".into()).spawn(move || work(&inbox))?;
            Ok(Self { worker: Some((orders, thread)), pulse })
        };
        start().map_err(|cause| LeverError(probe, cause))
    }

    pub(super) fn set(&self, dir: &Arc<Path>, level: Option<Bytes>) {
        if let Some((orders, _)) = &self.worker {
            orders.send((Arc::clone(dir), level)).ok();
        }
    }
}

impl Drop for Lever {
    fn drop(&mut self) {
        if let Some((orders, thread)) = self.worker.take() {
            drop(orders);
            thread.join().ok();
        }
    }
}

fn work(inbox: &Receiver<Order>) {
    let mut warned = false;
    while let Ok(order) = inbox.recv() {
        let mut pending = HashMap::from([order]);
        while let Some((dir, level)) = most_urgent(&mut pending) {
            if let Err(cause) = high::set(&dir, level)
                && !is_gone(&cause)
                && !std::mem::replace(&mut warned, true)
            {
                tracing::error!(cgroup = %dir.display(), %cause, "cannot set memory.high; is SELinux or AppArmor in the way?");
            }
            pending.extend(inbox.try_iter());
        }
    }
}

fn is_gone(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ENODEV))
}

/// Letting go takes no time, and someone may be waiting for it.
fn most_urgent(pending: &mut HashMap<Arc<Path>, Option<Bytes>>) -> Option<Order> {
    let (dir, _) = pending.iter().min_by_key(|(_, level)| level.is_some())?;
    pending.remove_entry(&Arc::clone(dir))
}
