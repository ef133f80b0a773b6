//! What a `ClusterSizingDefaults` enforces.

use headroom_model::{Bytes, Millicores};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Bound, UpdateType};

/// No policy overrides these, and they count on every ClusterSizingDefaults, not only the first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Controls {
    /// Stops planned changes and raises in the whole cluster. Harmful changes are still reverted.
    pub paused: bool,
    /// Takes every pod in the cluster back to its original size, a few at a time, whether or not a
    /// policy covers it.
    pub restore: bool,
    /// The most that any container's request or limit is raised to, whatever a policy allows.
    pub ceilings: Amounts,
    /// How much requests may grow in a minute, over the whole cluster.
    pub budget: Amounts,
    /// Which of OneShot, Canary and Auto policies may use; any other acts as Recommend. Observe,
    /// Recommend and Restore are always allowed.
    #[schemars(length(max = 6))]
    pub allowed_modes: Option<Vec<UpdateType>>,
    /// Namespaces that are never enrolled, and whose policies act as Observe.
    #[schemars(
        length(max = 256),
        inner(length(max = 63), pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))
    )]
    pub excluded_namespaces: Vec<String>,
    /// Publishes recommendations for every workload that no policy covers. It changes no pod.
    pub enrol_all: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
pub struct Amounts {
    /// A quantity of CPU.
    pub cpu: Option<Bound<Millicores>>,
    /// A quantity of memory.
    pub memory: Option<Bound<Bytes>>,
}
