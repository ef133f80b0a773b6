//! The types that Headroom's crates share: units, sizes, names, and an agent's messages.

pub mod brake;
mod directive;
mod histogram;
mod ids;
mod quantity;
mod report;
pub mod runtime;
mod samples;
mod signal;
mod size;
mod small_map;
mod time;
mod units;

pub use directive::{Directive, PodDirective, Thresholds};
pub use histogram::CpuHistogram;
pub use ids::{ContainerId, ContainerName, Name, Namespace, NodeName, PodUid, intern};
pub use quantity::{Quantity, QuantityError};
pub use report::{
    ContainerState, CpuUsage, MemorySplit, MemoryUsage, NodeState, Report, Summary, Usage,
};
pub use runtime::{Runtime, RuntimeKind};
pub use samples::{Sample, Samples};
pub use signal::{CROWDED, Event, Evidence, Harm, OomScope, Phase, QuotaLevel};
pub use size::{Allotment, Capacity, Enforced, Limit, Limits, Size};
pub use small_map::SmallMap;
pub use time::Timestamp;
pub use units::{Amount, Bytes, Millicores, Ratio, Resource};
