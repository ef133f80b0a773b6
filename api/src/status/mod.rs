//! What the controller writes. Equal inputs give an equal status, so an unchanged one needs no write.
//!
//! The engine's status of a workload becomes a [`WorkloadSizingStatus`], with a [`Recommendation`]
//! for each container and their [`Savings`]. A [`PolicyStatus`] sums those of a policy's workloads.
//! Each condition starts as a `ConditionDraft`, to which [`Conditions`] adds its transition time.

mod advice;
mod autoscaler;
mod conditions;
mod export;
mod policy;
mod rights;
mod savings;
mod source;
mod workload;

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

pub use advice::{Amounts, Explanation, MemoryUse, OutOfReach, Recommendation, Resources, Summary};
pub use autoscaler::Autoscaler;
pub use conditions::Conditions;
pub use export::ExportState;
pub use policy::{PolicyShare, PolicyStatus, WorkloadCounts};
pub use rights::{Right, Withheld};
pub use savings::{Money, Savings};
pub use source::{SourceProblem, SourceState};
pub use workload::{HeldPods, PodCounts, WorkloadSizingStatus};

/// Deserializes an invalid value as the default. The field is worked out anew on each write, so it
/// is no reason to fail a watch.
fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    Ok(T::deserialize(serde_json::Value::deserialize(deserializer)?).unwrap_or_default())
}
