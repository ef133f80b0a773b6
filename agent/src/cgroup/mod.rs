//! The cgroup v2 file system: where it is, what its names mean, and what its files say.

mod discovery;
mod file;
mod group;
pub(crate) mod high;
mod layout;
mod parse;
mod root;

pub(crate) use discovery::{Change, Discovery, Node};
pub(crate) use file::Reader;
pub(crate) use group::{Cgroup, Settings};
pub(crate) use layout::Role;
pub use layout::Scope;
pub(crate) use parse::{CpuMax, CpuStat, MemoryEvents, MemoryStat, Throttling};
pub(crate) use root::remedy;
pub use root::{Root, RootError};
