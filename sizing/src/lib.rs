//! Every sizing decision, as a state machine with no I/O.

mod apply;
mod autoscaler;
mod boost;
mod cluster;
mod effect;
mod enrol;
pub mod facts;
mod guard;
mod hold;
mod input;
mod node;
pub mod notice;
mod plan;
mod pod;
pub mod profile;
pub mod reach;
pub mod recommend;
pub mod record;
mod resource;
mod revert;
pub mod schedule;
pub mod settings;
mod small_map;
pub mod status;
mod workload;

pub use cluster::{Admission, Cluster, step};
pub use effect::{ContainerResize, Effect, PodWrite};
pub use hold::Hold;
pub use input::{Input, Rejection, RejectionKind, Verdict, WriteOutcome};
pub use revert::Revert;
pub use small_map::SmallMap;
