//! What users write: a policy and two kinds of defaults.
//!
//! Doc comments on fields are the text of `kubectl explain`. No field has a schema default, which
//! would hide the layers under it. Ranges are the schema's to check.

mod defaults;
mod guard;
mod policy;
mod resources;
mod source;
mod strategy;
mod target;
mod values;

pub use defaults::{
    AllowedAddress, ClusterDefaults, ClusterSizingDefaults, ClusterSizingDefaultsSpec, CostPricing,
    Inherited, NamespaceDefaults, PrometheusAccess, SizingDefaults, SizingDefaultsSpec,
};
pub use guard::{Guard, Reaction, Reactions, Thresholds};
pub use policy::{ContainerOverride, Policy, RuntimeProfile, SizingPolicy, SizingPolicySpec};
pub use resources::{ControlledValues, Cpu, Memory, Sizing};
pub use source::{MetricsSource, Prometheus, SecretKey, Tls, Vpa};
pub use strategy::{Canary, Day, Schedule, UpdateStrategy, UpdateType, Window};
pub use target::{Kind, Target, TargetRef};
pub use values::{Bound, ClockTime, Decimal, Period, Written};
