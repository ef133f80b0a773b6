//! The cgroup v2 file system: where it is, what its names mean, and what its files say.
//!
//! [`Discovery`] walks a [`Root`], gives each directory a [`Role`], and reports each [`Change`].
//! A [`Cgroup`] reads one directory's files through the shared [`Reader`], and [`parse`] types them.

mod discovery;
mod file;
mod group;
pub(crate) mod high;
mod layout;
pub mod parse;
mod root;

pub(crate) use discovery::{Change, Discovery, Node};
pub(crate) use file::Reader;
pub(crate) use group::{Cgroup, Settings};
pub use layout::{Role, Scope};
pub(crate) use parse::{CpuMax, CpuStat, MemoryEvents, MemoryStat, Throttling};
pub(crate) use root::remedy;
pub use root::{Root, RootError};
