//! Which workloads a policy covers.

use std::collections::BTreeMap;

use headroom_model::Namespace;
use headroom_sizing::facts::{WorkloadId, WorkloadKind};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::{Selector, SelectorExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{PolicyError, schema::rule};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(transform = rule("has(self.name) != has(self.selector)", "set either name or selector"))]
pub struct TargetRef {
    /// The kind at the top of the pods' owner chain: a Deployment, not its ReplicaSet.
    pub kind: Kind,
    /// One workload in the policy's namespace.
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// Every workload of this kind in the policy's namespace whose own labels match.
    selector: Option<Labels>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    ReplicationController,
    Job,
    CronJob,
}

impl From<Kind> for WorkloadKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Deployment => Self::Deployment,
            Kind::StatefulSet => Self::StatefulSet,
            Kind::DaemonSet => Self::DaemonSet,
            Kind::ReplicaSet => Self::ReplicaSet,
            Kind::ReplicationController => Self::ReplicationController,
            Kind::Job => Self::Job,
            Kind::CronJob => Self::CronJob,
        }
    }
}

/// A label selector, with the checks that the stock schema lacks.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "(has(self.matchLabels) && size(self.matchLabels) > 0) \
     || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
    "an empty selector would match everything; add matchLabels or matchExpressions",
))]
struct Labels {
    /// Labels that a workload must have.
    #[schemars(extend("maxProperties" = 64))]
    match_labels: Option<BTreeMap<String, String>>,
    /// Requirements that a workload's labels must all meet.
    #[serde(default)]
    #[schemars(length(max = 64))]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(transform = rule(
    "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "give values for In and NotIn, and none for Exists and DoesNotExist",
))]
struct Requirement {
    /// The label's name.
    #[schemars(length(min = 1, max = 317))]
    key: String,
    /// How the label is tested.
    #[schemars(extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    operator: String,
    /// The values, for In and NotIn.
    values: Option<Vec<String>>,
}

impl From<Labels> for LabelSelector {
    fn from(Labels { match_labels, match_expressions }: Labels) -> Self {
        let requirements =
            match_expressions.into_iter().map(|Requirement { key, operator, values }| {
                LabelSelectorRequirement { key, operator, values }
            });
        Self { match_labels, match_expressions: Some(requirements.collect()) }
    }
}

/// A `targetRef`, ready for matching.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    namespace: Namespace,
    kind: WorkloadKind,
    which: Which,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Which {
    Named(String),
    Selected(Selector),
}

impl Target {
    pub(super) fn new(namespace: Namespace, written: &TargetRef) -> Result<Self, PolicyError> {
        let which = match (&written.name, &written.selector) {
            (Some(name), None) => Which::Named(name.clone()),
            (None, Some(labels)) => match Selector::try_from(LabelSelector::from(labels.clone())) {
                Ok(selector) if selector.selects_all() => return Err(PolicyError::NoTarget),
                Ok(selector) => Which::Selected(selector),
                Err(error) => return Err(PolicyError::Selector(error.0)),
            },
            _ => return Err(PolicyError::NoTarget),
        };
        Ok(Self { namespace, kind: written.kind.into(), which })
    }

    /// `labels` are the workload's own, not its pods'.
    pub fn covers(&self, workload: &WorkloadId, labels: &BTreeMap<String, String>) -> bool {
        workload.namespace == self.namespace
            && workload.kind == self.kind
            && match &self.which {
                Which::Named(name) => *workload.name == **name,
                Which::Selected(selector) => selector.matches(labels),
            }
    }
}
