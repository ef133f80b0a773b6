//! What users write: a policy and two kinds of defaults.
//!
//! Doc comments on fields are the text of `kubectl explain`. No field has a schema default, which
//! would hide the layers under it. Ranges are the schema's to check.

mod controls;
mod defaults;
mod guard;
mod guardrail;
mod policy;
mod query;
mod resources;
mod source;
mod strategy;
mod target;
mod values;
mod written;

pub use controls::{Amounts, Controls};
pub use defaults::{
    AllowedAddress, ClusterDefaults, ClusterSizingDefaults, ClusterSizingDefaultsSpec, CostPricing,
    Inherited, NamespaceDefaults, PrometheusAccess, SizingDefaults, SizingDefaultsSpec,
};
pub use guard::{Guard, Reaction, Reactions, Thresholds};
pub use guardrail::{Comparison, Guardrail};
pub(crate) use policy::Enrolment;
pub use policy::{ContainerOverride, Policy, RuntimeProfile, SizingPolicy, SizingPolicySpec};
pub use query::Query;
pub use resources::{ControlledValues, Cpu, Memory, Sizing, StartupBoost};
pub use source::{MetricsSource, Prometheus, SecretKey, Tls, Vpa};
pub use strategy::{
    Canary, Day, Export, ResizeMethod, Schedule, TemplatePersistence, UpdateStrategy, UpdateType,
    Window,
};
pub use target::{Target, TargetRef, workload_kind};
pub use values::{Bound, ClockTime, Decimal, Period, Signed};
pub use written::Written;
