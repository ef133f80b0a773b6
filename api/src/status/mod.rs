//! What the controller writes. Equal inputs give an equal status, so an unchanged one needs no write.

mod advice;
mod conditions;
mod export;
mod policy;
mod rights;
mod savings;
mod source;
mod workload;

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

pub use advice::{Amounts, Explanation, MemoryUse, OutOfReach, Recommendation, Resources, Summary};
pub use conditions::Conditions;
pub use export::ExportState;
pub use policy::{PolicyStatus, WorkloadCounts};
pub use rights::{Right, Withheld};
pub use savings::{Money, Savings};
pub use source::{SourceProblem, SourceState};
pub use workload::{HeldPods, PodCounts, WorkloadSizingStatus};

/// For a field that is worked out anew on each write: an odd value is no reason to fail a watch.
fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    Ok(T::deserialize(serde_json::Value::deserialize(deserializer)?).unwrap_or_default())
}
