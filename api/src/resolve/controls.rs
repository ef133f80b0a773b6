//! The cluster's controls, taken over all its `ClusterSizingDefaults`: the strictest wins.
//!
//! Otherwise a new object with an early name would switch them off, and a stop in one with a late
//! name would be ignored.

use std::collections::BTreeMap;

use headroom_model::Namespace;
use headroom_sizing::settings::{Allowance, Mode};

use crate::{
    ClusterSizingDefaults, ENROL_LABEL, SizingPolicy,
    spec::{self, Amounts, Controls, Enrolment, UpdateType},
};

/// Why a policy does not act as its `updateStrategy.type` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Overruled {
    #[error("a ClusterSizingDefaults sets restore, so pods go back to their original sizes")]
    ClusterRestore,
    #[error("a ClusterSizingDefaults lists this namespace in excludedNamespaces")]
    NamespaceExcluded,
    #[error("{0:?} is not among the allowedModes of a ClusterSizingDefaults")]
    ModeNotAllowed(UpdateType),
    #[error(
        "Headroom is installed to recommend only, and may not change pods; upgrade its chart with recommendOnly=false"
    )]
    RecommendOnly,
}

impl Overruled {
    pub(super) fn of(
        mode: Mode,
        namespace: &str,
        all: &[&Controls],
        recommend_only: bool,
    ) -> Option<Self> {
        let overruled = Self::by_controls(mode, namespace, all);
        let changes_pods = overruled.map_or(mode, Self::mode).changes_pods();
        if recommend_only && changes_pods { Some(Self::RecommendOnly) } else { overruled }
    }

    fn by_controls(mode: Mode, namespace: &str, all: &[&Controls]) -> Option<Self> {
        let wanted = UpdateType::from(mode);
        let forbids =
            |it: &&Controls| it.allowed_modes.as_ref().is_some_and(|it| !it.contains(&wanted));
        if mode == Mode::Restore {
            None
        } else if all.iter().any(|it| it.restore == Some(true)) {
            Some(Self::ClusterRestore)
        } else if all.iter().any(|it| it.excludes(namespace)) {
            Some(Self::NamespaceExcluded)
        } else {
            (mode.changes_pods() && all.iter().any(forbids)).then_some(Self::ModeNotAllowed(wanted))
        }
    }

    pub(super) const fn mode(self) -> Mode {
        match self {
            Self::ClusterRestore => Mode::Restore,
            Self::NamespaceExcluded => Mode::Observe,
            Self::ModeNotAllowed(_) | Self::RecommendOnly => Mode::Recommend,
        }
    }

    pub(crate) const fn reason(self) -> &'static str {
        match self {
            Self::ClusterRestore => "ClusterRestore",
            Self::NamespaceExcluded => "NamespaceExcluded",
            Self::ModeNotAllowed(_) => "ModeNotAllowed",
            Self::RecommendOnly => "RecommendOnly",
        }
    }
}

impl Controls {
    fn excludes(&self, namespace: &str) -> bool {
        self.excluded_namespaces.iter().any(|it| it == namespace)
    }
}

/// A stop must work even if the rest of its object cannot be read.
pub fn cluster_paused<'a>(objects: impl IntoIterator<Item = &'a ClusterSizingDefaults>) -> bool {
    objects.into_iter().any(|it| it.spec.0.raw()["paused"] == true)
}

/// How much requests may grow in a minute, over all policies.
pub fn cluster_budget<'a>(
    objects: impl IntoIterator<Item = &'a ClusterSizingDefaults>,
) -> Allowance {
    tightest(readable(objects).map(|it| it.budget))
}

/// What stands in for a policy in an enrolled namespace, which has these `labels`.
pub fn enrolled_policy<'a>(
    namespace: &Namespace,
    labels: &BTreeMap<String, String>,
    objects: impl IntoIterator<Item = &'a ClusterSizingDefaults>,
) -> Option<SizingPolicy> {
    let all: Vec<_> = readable(objects).collect();
    let enrolment = match labels.get(ENROL_LABEL).map(String::as_str) {
        // A pod may have been resized under a policy that is gone.
        _ if all.iter().any(|it| it.restore == Some(true)) => Enrolment::AsDefaultsSay,
        _ if all.iter().any(|it| it.excludes(namespace.as_str())) => return None,
        Some("true") => Enrolment::AsDefaultsSay,
        None if all.iter().any(|it| it.enrol_all == Some(true)) => Enrolment::RecommendOnly,
        _ => return None,
    };
    Some(SizingPolicy::stand_in(namespace, enrolment))
}

pub(super) fn tightest(all: impl Iterator<Item = Amounts> + Clone) -> Allowance {
    let all = all.map(Allowance::from);
    Allowance {
        cpu: all.clone().filter_map(|it| it.cpu).min(),
        memory: all.filter_map(|it| it.memory).min(),
    }
}

/// An object that cannot be read makes every policy invalid, which says so and pauses it.
pub(super) fn readable<'a>(
    objects: impl IntoIterator<Item = &'a ClusterSizingDefaults>,
) -> std::vec::IntoIter<Controls> {
    let read = objects.into_iter().filter_map(|it| spec::read(it.spec.0.raw().clone()).ok());
    read.collect::<Vec<_>>().into_iter()
}
