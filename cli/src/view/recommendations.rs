//! Each container's current and recommended size.

use headroom_api::{
    SizingPolicy, WorkloadRef, WorkloadSizing,
    status::{Conditions, Money, OutOfReach, Recommendation, Resources},
};
use kube::ResourceExt;
use serde::Serialize;

use super::listing::Listed;
use crate::cluster::{condition, label};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RecommendationRow {
    pub(crate) workload: WorkloadRef,
    pub(crate) policy: String,
    pub(crate) container: String,
    pub(crate) node_class: Option<String>,
    pub(crate) ordinal: Option<u16>,
    pub(crate) replicas: u32,
    pub(crate) original: Resources,
    pub(crate) current: Resources,
    pub(crate) recommended: Resources,
    pub(crate) reachable: Option<Resources>,
    pub(crate) out_of_reach: Vec<OutOfReach>,
    pub(crate) next: Resources,
    pub(crate) grade: String,
    pub(crate) confidence_percent: u32,
    pub(crate) provisional: bool,
    pub(crate) estimated_monthly_savings: Money,
}

impl Listed for RecommendationRow {
    fn of_workload(sizing: &WorkloadSizing, _: Option<&SizingPolicy>) -> Vec<Self> {
        let ready = condition(sizing, Conditions::READY);
        let row = |advice: &Recommendation| Self {
            workload: sizing.spec.workload_ref.clone(),
            policy: sizing.spec.policy.clone(),
            container: advice.container.clone(),
            node_class: advice.node_class.clone(),
            ordinal: advice.ordinal,
            replicas: advice.replicas,
            original: advice.original,
            current: advice.current,
            recommended: advice.recommended,
            reachable: advice.reachable,
            out_of_reach: advice.out_of_reach.clone(),
            next: advice.next,
            grade: advice.grade.clone(),
            confidence_percent: advice.confidence_percent,
            provisional: ready.is_some_and(|ready| ready.reason == "InsufficientData"),
            estimated_monthly_savings: advice.estimated_monthly_savings,
        };
        of_containers(sizing).map(row).collect()
    }

    fn caveats(sizing: &WorkloadSizing) -> Vec<String> {
        let namespace = sizing.namespace().unwrap_or_default();
        out_of_reach(&namespace, &sizing.spec.workload_ref, of_containers(sizing))
    }
}

/// What Auto cannot do for a workload as things are set, one line for each request.
pub(crate) fn out_of_reach<'a>(
    namespace: &str,
    workload: &WorkloadRef,
    containers: impl Iterator<Item = &'a Recommendation>,
) -> Vec<String> {
    let mut lines = Vec::new();
    for advice in containers {
        let line =
            |rest| format!("{namespace}/{}, container {}: {rest}", label(workload), advice.slot());
        lines.extend(advice.out_of_reach.iter().map(line));
    }
    lines
}

pub(super) fn of_containers(sizing: &WorkloadSizing) -> impl Iterator<Item = &Recommendation> {
    sizing.status.iter().flat_map(|status| &status.recommendations)
}
