//! Writes `memory.reclaim` on a thread of its own, since the writer does the reclaiming.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::{
        Arc, OnceLock,
        mpsc::{Receiver, Sender, channel},
    },
    thread,
};

use headroom_model::{Amount, Bytes};
use nix::libc;

use crate::{Root, cgroup::parse};

const FILE: &str = "memory.reclaim";

/// How a step ended.
#[derive(Clone, Copy, Debug)]
pub(super) enum Outcome {
    /// The kernel took this much, which may be more than was asked for.
    Took(Bytes),
    /// The kernel found less than was asked for.
    FellShort,
    Failed,
}

/// Where the thread leaves the outcome of one step.
pub(super) type Pending = Arc<OnceLock<Outcome>>;

type Request = (Arc<Path>, Bytes, Pending);

/// A handle of the thread, which ends when the last one is dropped.
#[derive(Clone, Debug)]
pub struct Reclaimer(Sender<Request>);

impl Reclaimer {
    /// Starts the thread, or returns `None` if the kernel has no `memory.reclaim`.
    pub fn start(root: &Root) -> io::Result<Option<Self>> {
        if !root.path().join(FILE).exists() {
            return Ok(None);
        }
        let (requests, inbox) = channel();
        thread::Builder::new().name("probe".into()).spawn(move || work(&inbox))?;
        Ok(Some(Self(requests)))
    }

    pub(super) fn reclaim(&self, dir: &Arc<Path>, amount: Bytes) -> Pending {
        let pending = Pending::default();
        self.0.send((Arc::clone(dir), amount, Arc::clone(&pending))).ok();
        pending
    }
}

fn work(inbox: &Receiver<Request>) {
    let mut warned = false;
    // A step that nobody waits for any more has lost its permit.
    for (dir, amount, pending) in
        inbox.iter().filter(|(.., pending)| Arc::strong_count(pending) > 1)
    {
        let outcome = reclaim(&dir, amount).unwrap_or_else(|cause| {
            let is_gone = matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ENODEV));
            if !is_gone && !std::mem::replace(&mut warned, true) {
                tracing::error!(cgroup = %dir.display(), %cause, "cannot probe page cache; a container that may swap needs Linux 6.11");
            }
            Outcome::Failed
        });
        pending.set(outcome).ok();
    }
}

fn reclaim(dir: &Path, amount: Bytes) -> io::Result<Outcome> {
    let read = |file| fs::read_to_string(dir.join(file));
    let current = || read("memory.current").map(|text| parse::bytes(&text).unwrap_or_default());
    // Only cache is to go, and kernels that can be told so are newer than those that can reclaim.
    let may_swap = !read("memory.swap.max").is_ok_and(|max| max.trim() == "0");
    let text = format!("{}{}", amount.get(), if may_swap { " swappiness=0" } else { "" });
    let before = current()?;
    let mut file =
        File::options().write(true).custom_flags(libc::O_NOFOLLOW).open(dir.join(FILE))?;
    match file.write_all(text.as_bytes()) {
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(Outcome::FellShort),
        written => written.and_then(|()| current()).map(|after| Outcome::Took(before - after)),
    }
}
