//! The formats in which state outlives the controller.
//!
//! Each has a version, and types of its own so that a change in `sizing` cannot change it by
//! accident. `tests/samples` holds what earlier releases wrote, which must stay readable.
//!
//! [`pod_record`] is a pod's annotation. [`Record`], [`Checkpoints`] and [`Recordings`] are blocks
//! of a `WorkloadSizing`'s status. Each wraps a `Readable`, which keeps JSON that it cannot parse.

mod checkpoints;
mod hpa;
mod incident;
pub mod pod_record;
mod readable;
mod recordings;
mod spelling;
mod workload_record;

pub use checkpoints::Checkpoints;
pub use recordings::Recordings;
pub(crate) use spelling::parse_change_id;
pub use workload_record::Record;
