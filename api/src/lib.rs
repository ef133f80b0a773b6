//! Headroom's custom resources, `headroom.dev/v1alpha1`, and the formats that it stores.

#![expect(
    clippy::doc_markdown,
    reason = "doc comments are the text of `kubectl explain`, which has no markup"
)]
#![expect(clippy::duplicated_attributes, reason = "printer columns share their types")]

mod resolve;
mod schema;
pub mod spec;
pub mod status;
mod stored;
mod workload;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use resolve::{
    Credential, Defaults, Layer, Location, Origins, PolicyError, PrometheusSource, Resolved,
    Setting, Source, SourceRefusal, cluster_paused, resolve,
};
pub use spec::{ClusterSizingDefaults, SizingDefaults, SizingPolicy, Target};
pub use status::{PolicyStatus, SourceProblem, SourceState, WorkloadSizingStatus};
pub use stored::{Checkpoints, Record, pod_record};
pub use workload::{WorkloadRef, WorkloadSizing, WorkloadSizingSpec};

/// `"true"` on a pod or a workload: Headroom leaves it alone.
pub const SKIP_ANNOTATION: &str = "headroom.dev/skip";
/// `"true"` on a namespace: nothing in it is changed, but for reverts.
pub const FREEZE_ANNOTATION: &str = "headroom.dev/freeze";
/// A change's ID on a `WorkloadSizing`: that canary may go to every pod.
pub const PROMOTE_ANNOTATION: &str = "headroom.dev/promote";

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        SizingPolicy::crd(),
        SizingDefaults::crd(),
        ClusterSizingDefaults::crd(),
        WorkloadSizing::crd(),
    ]
}
