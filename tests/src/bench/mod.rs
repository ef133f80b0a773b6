//! The benchmarks that need a cluster. `cargo xtask bench` runs them inside the lab's network,
//! where the addresses of the node and its pods can be reached directly.

mod api;
mod arrivals;
mod cast;
mod hold;
mod kills;
mod latency;
mod programs;
mod reaction;
mod report;
mod rescue;
mod samples;
mod silence;
mod throttling;

use anyhow::Result;

pub use self::{report::Report, samples::Samples};
use crate::{install::Registry, kubectl::Kubectl, node, stage::Stage, workload::Workload};

/// On the node, for the benchmarks that run it outside any pod.
const WORKLOAD: &str = "/root/headroom-workload";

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
    Benchmark { name: "hold", title: "how long memory.high holds", run: hold::run },
    Benchmark { name: "rescue", title: "growth past the memory limit", run: rescue::run },
    Benchmark { name: "programs", title: "real programs under Auto", run: programs::run },
    // Last, since the node takes a while to recover from it.
    Benchmark { name: "silence", title: "false events", run: silence::run },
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

    fn put_workload_on_the_node(&self) -> Result<()> {
        self.on_stage(|stage| {
            let [pod] = stage.deploy(Workload::SMALL)?;
            let program = format!("/proc/$(head -n 1 {}/cgroup.procs)/exe", pod.cgroup()?);
            node::shell(&format!("cp {program} {WORKLOAD}")).map(drop)
        })
    }
}
