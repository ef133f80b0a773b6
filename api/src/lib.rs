//! Headroom's custom resources, `headroom.dev/v1alpha1`, and the formats that it stores.

#![expect(
    clippy::doc_markdown,
    reason = "doc comments are the text of `kubectl explain`, which has no markup"
)]
#![expect(clippy::duplicated_attributes, reason = "printer columns share their types")]

mod export;
pub mod native;
mod resolve;
mod schema;
pub mod spec;
pub mod status;
mod stored;
mod warnings;
mod workload;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use resolve::{
    Credential, Defaults, Guardrails, Layer, Location, Origins, Overruled, PolicyError,
    PrometheusSource, Resolved, Setting, Source, SourceRefusal, cluster_budget, cluster_paused,
    enrolled_policy, resolve,
};
pub use spec::{ClusterSizingDefaults, SizingDefaults, SizingPolicy, Target};
pub use status::{ExportState, PolicyStatus, SourceProblem, SourceState, WorkloadSizingStatus};
pub use stored::{Checkpoints, Record, pod_record};
pub use warnings::warnings;
pub use workload::{WorkloadRef, WorkloadSizing, WorkloadSizingSpec};

/// `"true"` on a pod or a workload: Headroom leaves it alone.
pub const SKIP_ANNOTATION: &str = "headroom.dev/skip";
/// `"true"` on a namespace: nothing in it is changed, but for reverts.
pub const FREEZE_ANNOTATION: &str = "headroom.dev/freeze";
/// A change's ID on a `WorkloadSizing`: that canary may go to every pod.
pub const PROMOTE_ANNOTATION: &str = "headroom.dev/promote";
/// Reasons, with commas between them, on a policy: its warnings and Events that are not wanted.
pub const SUPPRESS_ANNOTATION: &str = "headroom.dev/suppress-warnings";
/// `"true"` on a namespace: its workloads need no policy. `"false"` keeps it out of `enrolAll`.
pub const ENROL_LABEL: &str = "headroom.dev/enrol";

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        SizingPolicy::crd(),
        SizingDefaults::crd(),
        ClusterSizingDefaults::crd(),
        WorkloadSizing::crd(),
    ]
}
