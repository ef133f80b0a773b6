//! Headroom's custom resources, `headroom.dev/v1alpha1`, and the formats that it stores.

#![expect(
    clippy::doc_markdown,
    reason = "doc comments are the text of `kubectl explain`, which has no markup"
)]
#![expect(clippy::duplicated_attributes, reason = "printer columns share their types")]

mod export;
pub mod names;
pub mod native;
mod resolve;
mod schema;
pub mod spec;
pub mod status;
mod stored;
mod warnings;
mod workload;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, core::ObjectMeta};

pub use export::TemplateSize;
pub use resolve::{
    Credential, Defaults, Guardrails, Install, KNOWN_SIDECARS, Layer, Location, Origins, Overruled,
    PolicyError, PrometheusSource, Resolved, Setting, Source, SourceRefusal, built_in_settings,
    cluster_budget, cluster_paused, enrolled_policy, resolve, reverts_only, settings_of,
};
pub use spec::{ClusterSizingDefaults, SizingDefaults, SizingPolicy, Target};
pub use status::{ExportState, PolicyStatus, SourceProblem, SourceState, WorkloadSizingStatus};
pub use stored::{Checkpoints, Record, Recordings, pod_record};
pub use warnings::warnings;
pub use workload::{Requests, WorkloadRef, WorkloadSizing, WorkloadSizingSpec};

/// `"true"` on a pod or a workload: Headroom leaves it alone.
pub const SKIP_ANNOTATION: &str = "headroom.dev/skip";
/// `"true"` on a namespace: nothing in it is changed, but for reverts.
pub const FREEZE_ANNOTATION: &str = "headroom.dev/freeze";
/// A change's ID on a `WorkloadSizing`: that canary may go to every pod.
pub const PROMOTE_ANNOTATION: &str = "headroom.dev/promote";
/// Two times with a slash between, on a `WorkloadSizing`: those reductions are taken back.
pub const REVERT_ANNOTATION: &str = "headroom.dev/revert";
/// `"true"` on a policy: as `spec.paused`, but in no repository.
pub const PAUSE_ANNOTATION: &str = "headroom.dev/pause";
/// Reasons, with commas between them, on a policy: its warnings and Events that are not wanted.
pub const SUPPRESS_ANNOTATION: &str = "headroom.dev/suppress-warnings";
/// On a `ResizeHeld` Event: the reason of the hold.
pub const HOLD_ANNOTATION: &str = "headroom.dev/hold";
/// `"true"` on a namespace: its workloads need no policy. `"false"` keeps it out of `enrolAll`.
pub const ENROL_LABEL: &str = "headroom.dev/enrol";

/// Whether a skip, freeze or pause annotation is on. For safety, only `false` is off.
pub fn is_switched_on(metadata: &ObjectMeta, annotation: &str) -> bool {
    let value = metadata.annotations.as_ref().and_then(|all| all.get(annotation));
    value.is_some_and(|value| !value.eq_ignore_ascii_case("false"))
}

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        SizingPolicy::crd(),
        SizingDefaults::crd(),
        ClusterSizingDefaults::crd(),
        WorkloadSizing::crd(),
    ]
}
