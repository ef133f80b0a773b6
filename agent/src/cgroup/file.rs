//! Reading one file again and again, through a descriptor that stays open while there is room.
//!
//! The agent holds six descriptors for each container, and up to two for each pod.

use std::{
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use headroom_proto::KernelFeature;
use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sys::{
        epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
        resource::{Resource, getrlimit, setrlimit},
        stat::Mode,
        uio::pread,
    },
};

use super::Root;

/// Descriptors left for sockets, directory listings and files that are opened for one read.
const SPARE_DESCRIPTORS: usize = 96;
/// Failed sweeps before a file counts as broken. A cgroup that is being made or removed fails for one
/// or two, which is not worth a log line.
const FAILURES_UNTIL_BROKEN: u32 = 3;
/// How many sweeps a file that keeps failing is left alone.
const REST: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub(super) enum Keep {
    /// Opened for each read, since an open cgroup file pins a page of kernel memory.
    Closed,
    Open,
    /// Open, and waking the sampler with this token when it changes.
    Notifying(u64),
}

#[derive(Debug)]
pub(super) struct File<T> {
    name: &'static str,
    parse: fn(&str) -> Option<T>,
    keep: Keep,
    held: Option<Held>,
    failures: u32,
    /// The sweep of the last failure. Several in one sweep count once.
    failed_in: Option<u64>,
    logged: bool,
}

#[derive(Debug)]
struct Held {
    fd: OwnedFd,
    notifies: bool,
    _permit: Arc<()>,
}

impl<T> File<T> {
    pub(super) fn new(name: &'static str, parse: fn(&str) -> Option<T>, keep: Keep) -> Self {
        Self { name, parse, keep, held: None, failures: 0, failed_in: None, logged: false }
    }

    /// Marks a file whose absence is normal, and so is not logged.
    pub(super) fn optional(self) -> Self {
        Self { logged: true, ..self }
    }

    pub(super) fn read(&mut self, dir: &Path, reader: &mut Reader) -> Option<T> {
        if self.is_broken() && self.failed_in.is_some_and(|sweep| reader.sweeps < sweep + REST) {
            return None;
        }
        let cause = match self.try_read(dir, reader) {
            Ok(Some(value)) => {
                (self.failures, self.failed_in) = (0, None);
                return Some(value);
            }
            Ok(None) => "it is empty or not in the kernel's format",
            Err(errno) => errno.desc(),
        };
        // A removed cgroup's descriptor would wake epoll for ever.
        self.held = None;
        if self.failed_in.replace(reader.sweeps) != Some(reader.sweeps) {
            self.failures = self.failures.saturating_add(1);
        }
        if self.is_broken() && !self.logged && reader.expects(self.name) {
            self.logged = true;
            let file = dir.join(self.name);
            tracing::warn!(file = %file.display(), cause, "cannot read a file; going on without its signal");
        }
        None
    }

    fn try_read(&mut self, dir: &Path, reader: &mut Reader) -> nix::Result<Option<T>> {
        let length = if let Some(held) = &self.held {
            let length = pread(&held.fd, &mut reader.buffer, 0)?;
            self.held.take_if(|_| matches!(self.keep, Keep::Open) && reader.pool.is_short());
            length
        } else {
            let fd = reader.open(dir, self.name)?;
            let length = pread(&fd, &mut reader.buffer, 0)?;
            self.held = reader.hold(fd, self.keep);
            length
        };
        let whole = reader.buffer.get(..length).filter(|_| length < reader.buffer.len());
        Ok(whole.and_then(|bytes| str::from_utf8(bytes).ok()).and_then(self.parse))
    }

    pub(super) fn is_broken(&self) -> bool {
        self.failures >= FAILURES_UNTIL_BROKEN
    }

    /// The last read failed, and it is too early to say that the file is broken.
    pub(super) fn is_failing(&self) -> bool {
        self.failures > 0 && !self.is_broken()
    }

    pub(super) fn notifies(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.notifies)
    }

    /// Makes the next read go by the path again.
    pub(super) fn reopen(&mut self) {
        self.held = None;
        if self.is_broken() {
            self.failed_in = None;
        }
    }
}

/// The budget of open descriptors, counted by live permits. Files that catch OOM kills come first:
/// the others leave a reserve, and are closed as it is used.
#[derive(Debug)]
struct Pool {
    permits: Arc<()>,
    size: usize,
    reserve: usize,
}

impl Pool {
    fn new(size: usize) -> Self {
        Self { permits: Arc::new(()), size, reserve: (size / 8).min(256) }
    }

    fn free(&self) -> usize {
        self.size.saturating_sub(Arc::strong_count(&self.permits) - 1)
    }

    fn is_short(&self) -> bool {
        self.free() < self.reserve
    }

    fn take(&self, leaving: usize) -> Option<Arc<()>> {
        (self.free() > leaving).then(|| Arc::clone(&self.permits))
    }
}

/// The buffer, descriptor budget and epoll instance that all reads share.
#[derive(Debug)]
pub(crate) struct Reader {
    pub epoll: Epoll,
    /// How many sweeps have begun.
    pub sweeps: u64,
    buffer: Box<[u8]>,
    path: PathBuf,
    pool: Pool,
    lacks: Vec<KernelFeature>,
}

impl Reader {
    pub(crate) fn new(root: &Root) -> io::Result<Self> {
        let budget = raise_descriptor_limit()?.saturating_sub(SPARE_DESCRIPTORS);
        Ok(Self {
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            sweeps: 0,
            buffer: vec![0; 16 << 10].into(),
            path: PathBuf::with_capacity(1024),
            pool: Pool::new(budget),
            lacks: root.lacks().to_vec(),
        })
    }

    fn open(&mut self, dir: &Path, name: &str) -> Result<OwnedFd, Errno> {
        self.path.clear();
        self.path.extend([dir, Path::new(name)]);
        open(&self.path, OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK, Mode::empty())
    }

    fn hold(&self, fd: OwnedFd, keep: Keep) -> Option<Held> {
        let (permit, token) = match keep {
            Keep::Closed => return None,
            Keep::Open => (self.pool.take(self.pool.reserve)?, None),
            Keep::Notifying(token) => (self.pool.take(0)?, Some(token)),
        };
        // The file is always readable; a change is EPOLLPRI. Epoll refuses a plain file.
        let register = |token| self.epoll.add(&fd, EpollEvent::new(EpollFlags::EPOLLPRI, token));
        let notifies = token.is_some_and(|token| register(token).is_ok());
        Some(Held { fd, notifies, _permit: permit })
    }

    /// Returns whether this kernel should have the file. A missing feature is logged once, at the
    /// start.
    fn expects(&self, name: &str) -> bool {
        let needs = match name.split_once('.') {
            Some((_, "pressure")) => KernelFeature::Pressure,
            Some(("memory", _)) => KernelFeature::MemoryController,
            Some(("cpu", "max" | "weight")) => KernelFeature::CpuController,
            _ => return true,
        };
        !self.lacks.contains(&needs)
    }
}

/// Containers start with a soft limit of 1,024, which any process may raise to the hard limit.
fn raise_descriptor_limit() -> io::Result<usize> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let limit = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
    Ok(usize::try_from(limit).unwrap_or(usize::MAX))
}
