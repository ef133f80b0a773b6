//! The benchmarks that need a cluster. `cargo xtask bench` runs them inside the lab's network,
//! where the addresses of the node and its pods can be reached directly.

mod api;
mod arrivals;
mod cast;
mod hold;
mod kills;
mod latency;
mod reaction;
mod report;
mod rescue;
mod samples;
mod silence;
mod throttling;

use anyhow::Result;

pub use self::{report::Report, samples::Samples};
use crate::{install::Registry, kubectl::Kubectl, stage::Stage};

pub struct Benchmark {
    pub name: &'static str,
    pub title: &'static str,
    pub run: fn(&Bench) -> Result<Report>,
}

/// In the order in which they run.
pub const IN_THE_LAB: &[Benchmark] = &[
    Benchmark { name: "throttling", title: "from its start", run: throttling::run },
    Benchmark { name: "kills", title: "from an OOM kill", run: kills::run },
    Benchmark { name: "reaction", title: "to the new limit in the cgroup", run: reaction::run },
    Benchmark { name: "latency", title: "a bursty HTTP service", run: latency::run },
    Benchmark { name: "silence", title: "false events", run: silence::run },
    Benchmark { name: "hold", title: "how long memory.high holds", run: hold::run },
    Benchmark { name: "rescue", title: "growth past the memory limit", run: rescue::run },
];

/// A lab with Headroom installed. A benchmark leaves it so.
pub struct Bench {
    pub kubectl: Kubectl,
    pub most_tries: Option<usize>,
}

impl Bench {
    /// `usual`, unless fewer were asked for.
    pub fn tries(&self, usual: usize) -> usize {
        self.most_tries.map_or(usual, |most| most.min(usual))
    }

    /// Measures in a namespace of its own, which is cleared afterwards.
    pub fn on_stage<T>(&self, measure: impl FnOnce(&Stage) -> Result<T>) -> Result<T> {
        Stage::perform(&self.kubectl, &Registry::default(), measure)
    }
}
