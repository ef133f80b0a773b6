//! Which workloads a policy covers.

use std::collections::BTreeMap;

use headroom_model::Namespace;
use headroom_sizing::facts::{self, WorkloadId, WorkloadKind};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::Selector;
use schemars::{JsonSchema, transform::Transform};
use serde::Deserialize;

use crate::{PolicyError, native, schema::rule};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(
    transform = rule("has(self.name) != has(self.selector)", "set either name or selector"),
    transform = rule(
        format!("!has(self.selector) || self.kind in {:?}", BUILT_IN.each_ref().map(WorkloadKind::name)),
        "give a name; a selector works only for the workload kinds of Kubernetes itself",
    ),
)]
pub struct TargetRef {
    /// The kind at the top of the pods' owner chain: a Deployment, not its ReplicaSet. It may be
    /// another controller's, such as Rollout.
    #[schemars(length(max = 63), transform = kind_rule())]
    pub kind: String,
    /// One workload in the policy's namespace.
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// Every workload of this kind in the policy's namespace whose own labels match.
    selector: Option<Labels>,
}

static BUILT_IN: [WorkloadKind; 7] = [
    WorkloadKind::Deployment,
    WorkloadKind::StatefulSet,
    WorkloadKind::DaemonSet,
    WorkloadKind::ReplicaSet,
    WorkloadKind::ReplicationController,
    WorkloadKind::Job,
    WorkloadKind::CronJob,
];

pub fn workload_kind(name: &str) -> WorkloadKind {
    let built_in = BUILT_IN.iter().find(|kind| kind.name() == name);
    built_in.cloned().unwrap_or_else(|| WorkloadKind::Other(name.into()))
}

/// The CEL rule for `kind`. Any name may be some controller's kind, but one such as `Statefulset`
/// or `Jobs` is a typo.
fn kind_rule() -> impl Transform {
    let names = BUILT_IN.each_ref().map(WorkloadKind::name);
    rule(
        format!(
            "self in {names:?} \
             || self.matches('^[A-Z][A-Za-z0-9]*$') && !self.matches('^(?i)(Pod|{})s?$')",
            names.join("|"),
        ),
        format!("write the kind that owns the pods: {}, or another controller's", names.join(", ")),
    )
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
    scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Scope {
    Named(WorkloadKind, String),
    Selected(WorkloadKind, facts::Selector),
    All,
}

impl Target {
    pub(super) fn new(namespace: Namespace, written: &TargetRef) -> Result<Self, PolicyError> {
        let kind = workload_kind(&written.kind);
        let scope = match (&written.name, &written.selector) {
            (Some(name), None) => Scope::Named(kind, name.clone()),
            (None, Some(labels)) => {
                let written = LabelSelector::from(labels.clone());
                Selector::try_from(written.clone()).map_err(|why| PolicyError::Selector(why.0))?;
                let selector = native::selector(&written).filter(|it| !it.0.is_empty());
                Scope::Selected(kind, selector.ok_or(PolicyError::NoTarget)?)
            }
            _ => return Err(PolicyError::NoTarget),
        };
        Ok(Self { namespace, scope })
    }

    pub(super) const fn whole_namespace(namespace: Namespace) -> Self {
        Self { namespace, scope: Scope::All }
    }

    /// The kind that it covers, or `None` for every kind.
    pub const fn kind(&self) -> Option<&WorkloadKind> {
        match &self.scope {
            Scope::Named(kind, _) | Scope::Selected(kind, _) => Some(kind),
            Scope::All => None,
        }
    }

    /// Whether it matches this workload. `labels` are the workload's own, not its pods'.
    pub fn covers(&self, workload: &WorkloadId, labels: &facts::Labels) -> bool {
        workload.namespace == self.namespace
            && self.kind().is_none_or(|kind| *kind == workload.kind)
            && match &self.scope {
                Scope::Named(_, name) => *workload.name == **name,
                Scope::Selected(_, selector) => selector.selects(labels),
                Scope::All => true,
            }
    }
}
