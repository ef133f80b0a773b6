//! Stories that put Headroom to work on a real cluster. The lab tests and the demo both tell them.

mod autoscaled;
pub mod bench;
pub mod cue;
pub mod install;
pub mod journal;
pub mod kubectl;
pub mod node;
mod pod;
mod policy;
pub mod process;
pub mod programs;
pub mod stage;
pub mod stories;
pub mod wait;
mod workload;

pub use workload::Kind;
