//! Reads and writes `memory.high`, and tells the brake's values from other writers'.
//!
//! Our values are one page over a whole MiB, and each is noted in an extended attribute of the
//! cgroup before it is written. The note lasts as long as the cgroup, so a later process knows what
//! a killed agent left behind, even if the limit has changed since.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use headroom_model::{Amount, Bytes, Limit, brake};
use nix::{NixPath, libc};
use rustix::{
    fs::{XattrFlags, getxattr, setxattr},
    io::Errno,
};

use super::parse::memory_limit;

pub(super) const FILE: &str = "memory.high";
/// Two levels: the one in force and the next, since the agent may die between noting and writing.
const NOTE: &str = "user.headroom.brake";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum High {
    Off,
    /// At this level, in whole MiB.
    Ours(Bytes),
    /// Set by someone else, such as the kubelet's `MemoryQoS`.
    Foreign,
}

impl High {
    /// Classifies the `memory.high` of the cgroup at `dir`, whose `memory.max` is `limit`.
    pub(super) fn of(value: Limit<Bytes>, dir: &Path, limit: Option<Limit<Bytes>>) -> Self {
        let Limit::At(value) = value else { return Self::Off };
        let level = value.round_down_to(Bytes::mib(1));
        let is_ours = value == level + mark()
            && (limit.and_then(Limit::amount).map(brake::level) == Some(level)
                || may_be_noted(dir, level));
        if is_ours { Self::Ours(level) } else { Self::Foreign }
    }

    pub(crate) fn at(level: Option<Bytes>) -> Self {
        level.map_or(Self::Off, Self::Ours)
    }
}

/// Sets or releases the brake, unless the value is someone else's. Returns whether it wrote.
pub(crate) fn set(dir: &Path, level: Option<Bytes>) -> io::Result<bool> {
    let read = |file| fs::read_to_string(dir.join(file)).map(|text| memory_limit(&text));
    let limit = read("memory.max").ok().flatten();
    let found = read(FILE)?.map_or(High::Foreign, |value| High::of(value, dir, limit));
    if found == High::Foreign || found == High::at(level) {
        return Ok(false);
    }
    if let Some(next) = level {
        note(dir, [if let High::Ours(last) = found { last } else { next }, next])?;
    }
    let text =
        level.map_or_else(|| "max\n".into(), |level| format!("{}\n", (level + mark()).get()));
    // Since Linux 6.15, O_NONBLOCK leaves the reclaiming to the container.
    let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
    let file = File::options().write(true).truncate(true).custom_flags(flags).open(dir.join(FILE));
    file?.write_all(text.as_bytes()).map(|()| true)
}

fn mark() -> Bytes {
    Bytes(procfs::page_size())
}

fn note(dir: &Path, levels: [Bytes; 2]) -> io::Result<()> {
    let levels = levels.map(|level| level.get().to_le_bytes());
    match setxattr(dir, NOTE, levels.as_flattened(), XattrFlags::empty()) {
        Err(Errno::NOTSUP) => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Returns whether the note names `level`, or no note can be kept, as before Linux 5.7.
fn may_be_noted(dir: &Path, level: Bytes) -> bool {
    let mut levels = [[0; 8]; 2];
    // rustix would put a path as long as a container's on the heap.
    match dir.with_nix_path(|dir| getxattr(dir, NOTE, levels.as_flattened_mut())) {
        Ok(Ok(_)) => levels.contains(&level.get().to_le_bytes()),
        outcome => outcome == Ok(Err(Errno::NOTSUP)),
    }
}
