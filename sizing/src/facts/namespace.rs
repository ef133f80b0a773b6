//! A namespace's LimitRanges, quotas and disruption budgets.

use std::sync::Arc;

use headroom_model::{Allotment, Amount, Bytes, Millicores, Name, Size, SmallMap};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamespaceFacts {
    pub frozen: bool,
    /// The tightest bounds of all its LimitRanges, for each container and for a pod's totals.
    pub container_range: Ranges,
    pub pod_range: Ranges,
    /// The defaults that its LimitRanges give a container that lacks a value, even on a resize.
    pub container_defaults: Size,
    pub quotas: Arc<[Quota]>,
    pub disruption_budgets: Arc<[DisruptionBudget]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ranges {
    pub cpu: Range<Millicores>,
    pub memory: Range<Bytes>,
}

/// A LimitRange's bounds on one resource. A fractional bound is rounded inwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Range<A> {
    pub min: Option<A>,
    pub max: Option<A>,
    pub max_ratio: Option<LimitRatio>,
}

/// A LimitRange's `maxLimitRequestRatio`, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LimitRatio(pub u64);

impl LimitRatio {
    /// Checks the ratio in floating point, as the API server does: 110 over 100 is more than 1.1.
    pub(crate) fn allows<A: Amount>(self, size: Allotment<A>) -> bool {
        size.request.zip(size.limit).is_some_and(|(request, limit)| {
            limit.get() as f64 / request.get() as f64 * 1000.0 <= self.0 as f64
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    /// The scopes, all of which a pod must match for the quota to cover it.
    pub scopes: Vec<QuotaScope>,
    /// What the quota has left. It does not bound a value that is not set.
    pub room: Size,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QuotaScope {
    Terminating(bool),
    BestEffort(bool),
    CrossNamespaceAffinity,
    PriorityClass(Requirement),
}

/// The properties of a pod, apart from its QoS class, that decide which quotas cover it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodScopes {
    /// Whether the pod has `activeDeadlineSeconds`.
    pub terminating: bool,
    pub cross_namespace_affinity: bool,
    pub priority_class: Option<Name>,
}

/// A selector's test of one value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Requirement {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
}

impl Requirement {
    pub(crate) fn is_met_by(&self, value: Option<&str>) -> bool {
        let is_among = |values: &[String]| values.iter().any(|one| Some(one.as_str()) == value);
        match self {
            Self::In(values) => is_among(values),
            Self::NotIn(values) => !is_among(values),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
        }
    }
}

pub type Labels = SmallMap<Name, Name>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DisruptionBudget {
    pub name: Name,
    pub selector: Selector,
    pub allows_disruption: bool,
    /// The fewest replicas of which it lets one be evicted.
    pub least_replicas: u32,
}

/// Requirements that must all be met, each with its label's key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<(String, Requirement)>);

impl Selector {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.0.iter().all(|(key, test)| test.is_met_by(labels.get(key.as_str()).map(Name::as_str)))
    }
}
