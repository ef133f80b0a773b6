//! What `memory.high` says, and who said it.
//!
//! Our values are one page over a whole MiB. So an agent knows what a killed predecessor left
//! behind from the value alone, even if the limit has changed since.

use headroom_model::{Amount, Bytes, Limit};

pub(crate) const FILE: &str = "memory.high";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum High {
    Off,
    /// At this level, in whole MiB.
    Ours(Bytes),
    /// Set by someone else, such as the kubelet's `MemoryQoS`.
    Foreign,
}

impl High {
    pub(crate) fn of(value: Limit<Bytes>) -> Self {
        match value {
            Limit::Unlimited => Self::Off,
            Limit::At(value) if value.0 % Bytes::mib(1).0 == mark().0 => Self::Ours(value - mark()),
            Limit::At(_) => Self::Foreign,
        }
    }

    pub(crate) fn at(level: Option<Bytes>) -> Self {
        level.map_or(Self::Off, Self::Ours)
    }
}

/// What to write for a level, or for none.
pub(crate) fn text(level: Option<Bytes>) -> String {
    level.map_or_else(|| "max\n".into(), |level| format!("{}\n", (level + mark()).get()))
}

fn mark() -> Bytes {
    Bytes(procfs::page_size())
}
