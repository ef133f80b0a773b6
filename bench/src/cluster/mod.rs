//! The benchmarks of an installed Headroom. They run inside the lab's network, where the addresses
//! of the node and its pods can be reached directly, and each leaves the lab as it found it.
//!
//! One sends requests to a [`pods::BenchPod`], and compares the replies' times with those of each
//! [`arrivals::Arrival`] in the controller's log, and of the changes that [`api::Pods`] watches.

mod api;
mod arrivals;
pub(crate) mod kills;
pub(crate) mod latency;
mod pods;
pub(crate) mod programs;
pub(crate) mod reaction;
pub(crate) mod rescue;
pub(crate) mod throttling;
