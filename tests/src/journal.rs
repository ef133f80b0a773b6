//! What a test workload saw from inside its container. One clock times it all, so the delay from
//! a change of load to a change of limit does not depend on how often anyone asks.

use std::time::Duration;

use headroom_model::{Bytes, Millicores};
use serde::{Deserialize, Serialize};

pub const PORT: u16 = 8080;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    Burning(Millicores),
    Holding(Bytes),
    Growing,
    Grown,
    /// It was told to pass its readiness probe.
    Ready,
    WorkerStarted,
    WorkerKilled,
    WorkerHolding(Bytes),
    /// The cgroup's `cpu.max`.
    CpuLimit(Millicores),
    /// The cgroup's `cpu.weight`, which follows the request.
    CpuWeight(u64),
    /// The cgroup's `memory.max`.
    MemoryLimit(Bytes),
    /// The cgroup's `memory.high`.
    Brake(Option<Bytes>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Since the container started.
    pub at: Duration,
    pub fact: Fact,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Journal(pub Vec<Entry>);

impl Journal {
    /// When the latest fact that `matches` came about.
    pub fn latest(&self, matches: impl Fn(Fact) -> bool) -> Option<Duration> {
        self.0.iter().rev().find(|entry| matches(entry.fact)).map(|entry| entry.at)
    }

    /// Every CPU limit that has been in force, and since when.
    pub fn cpu_limits(&self) -> impl Iterator<Item = (Duration, Millicores)> {
        self.0.iter().filter_map(|entry| match entry.fact {
            Fact::CpuLimit(limit) => Some((entry.at, limit)),
            _ => None,
        })
    }

    pub fn memory_limits(&self) -> impl Iterator<Item = (Duration, Bytes)> {
        self.0.iter().filter_map(|entry| match entry.fact {
            Fact::MemoryLimit(limit) => Some((entry.at, limit)),
            _ => None,
        })
    }

    /// Where `memory.high` stands now, if it is set.
    pub fn brake(&self) -> Option<Bytes> {
        self.0.iter().rev().find_map(|entry| match entry.fact {
            Fact::Brake(level) => Some(level),
            _ => None,
        })?
    }

    pub fn cpu_weights(&self) -> impl Iterator<Item = u64> {
        self.0.iter().filter_map(|entry| match entry.fact {
            Fact::CpuWeight(weight) => Some(weight),
            _ => None,
        })
    }

    /// Whether each of the cgroup's files has had one value only.
    pub fn never_resized(&self) -> bool {
        [self.cpu_limits().count(), self.memory_limits().count(), self.cpu_weights().count()]
            == [1; 3]
    }
}
