//! Finds workloads' `WorkloadSizing`s by the names that users give them.

use std::str::FromStr;

use anyhow::Result;
use headroom_api::{SizingPolicy, WorkloadRef, WorkloadSizing, names, spec::workload_kind};
use headroom_sizing::facts::WorkloadKind;
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    ResourceExt,
    api::{ApiResource, GroupVersionKind},
};
use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::problem::{Problem, problem, require};

/// The state of a workload that is gone or has no policy, and whose history is kept.
pub(crate) const UNMANAGED: &str = "Unmanaged";

const SHORT_NAMES: [(&str, &str); 6] = [
    ("cj", "cronjob"),
    ("deploy", "deployment"),
    ("ds", "daemonset"),
    ("rc", "replicationcontroller"),
    ("rs", "replicaset"),
    ("sts", "statefulset"),
];

/// `NAME` or `KIND/NAME`, with the kind in any of kubectl's spellings.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{}", kind.iter().chain([name]).join("/"))]
pub(crate) struct WorkloadName {
    /// In lower case, and perhaps plural.
    kind: Option<String>,
    name: String,
}

impl FromStr for WorkloadName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(k, name)| (Some(k), name));
        if name.is_empty() || name.contains('/') || kind == Some("") {
            return Err("write NAME or KIND/NAME, such as deployment/api");
        }
        let kind = kind.map(|kind| {
            let kind = kind.split_once('.').map_or(kind, |(kind, _group)| kind).to_lowercase();
            SHORT_NAMES
                .iter()
                .find(|(short, _)| *short == kind)
                .map_or(kind, |names| names.1.into())
        });
        Ok(Self { kind, name: name.into() })
    }
}

impl WorkloadName {
    pub(crate) fn matches(&self, workload: &WorkloadRef) -> bool {
        let kind = workload.kind.to_lowercase();
        let is_kind = |given: &String| matches!(given.strip_prefix(&kind), Some("" | "s" | "es"));
        self.name == workload.name && self.kind.as_ref().is_none_or(is_kind)
    }
}

/// An object's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Key {
    pub(crate) fn of(object: &impl ResourceExt) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }
}

/// Which workloads of the namespaces a command is about.
#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) workload: Option<WorkloadName>,
    pub(crate) policy: Option<String>,
}

impl Selection {
    pub(crate) fn admits(&self, sizing: &WorkloadSizing) -> bool {
        sizing.workload().is_some()
            && self.workload.as_ref().is_none_or(|name| name.matches(&sizing.spec.workload_ref))
            && self.policy.as_ref().is_none_or(|name| *name == sizing.spec.policy)
    }

    /// Lists the selected workloads. A name that matches nothing is a slip, and so an error.
    pub(crate) async fn read(&self, cluster: &Cluster) -> Result<Vec<WorkloadSizing>> {
        let mut sizings = cluster.sizings(self.workload.as_ref()).await?;
        sizings.retain(|sizing| self.admits(sizing));
        if let Some(name) = self.policy.as_ref().filter(|_| sizings.is_empty()) {
            require!(
                cluster
                    .list::<SizingPolicy>()
                    .await?
                    .iter()
                    .any(|policy| policy.name_any() == *name),
                format!("there is no policy {name} {}", cluster.scope_text()),
                "`kubectl get sizingpolicies -A` lists them"
            );
        }
        Ok(sizings)
    }
}

/// The API of a built-in kind. It is `None` for another controller's, whose group only its pods know.
pub(crate) fn workload_resource(kind: &str) -> Option<ApiResource> {
    let group = match workload_kind(kind) {
        WorkloadKind::Other(_) => return None,
        WorkloadKind::ReplicationController => "",
        WorkloadKind::Job | WorkloadKind::CronJob => "batch",
        _ => "apps",
    };
    Some(ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)))
}

pub(crate) fn is_unmanaged(sizing: &WorkloadSizing) -> bool {
    sizing.status.as_ref().is_some_and(|status| status.state == UNMANAGED)
}

pub(crate) fn condition<'a>(sizing: &'a WorkloadSizing, kind: &str) -> Option<&'a Condition> {
    sizing.status.as_ref()?.conditions.get(kind)
}

/// Names an object as in `shop/api`.
pub(crate) fn full_name(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

/// Names a workload as in `deployment/api`, which kubectl and this plugin both take as an argument.
pub(crate) fn label(workload: &WorkloadRef) -> String {
    format!("{}/{}", workload.kind.to_lowercase(), workload.name)
}

impl Cluster {
    /// Lists every workload, or those that `name` matches, which must be some.
    pub(crate) async fn sizings(&self, name: Option<&WorkloadName>) -> Result<Vec<WorkloadSizing>> {
        let mut sizings = self.list::<WorkloadSizing>().await?;
        // A copy under another name is not the controller's, and says nothing of today.
        sizings.retain(|sizing| sizing.workload().is_some());
        if let Some(name) = name {
            sizings.retain(|sizing| name.matches(&sizing.spec.workload_ref));
            require!(
                !sizings.is_empty(),
                format!("Headroom knows no workload {name} {}", self.scope_text()),
                "`kubectl headroom status -A` lists those that it does"
            );
        }
        Ok(sizings)
    }

    /// Reads a `WorkloadSizing` of this scope by its own name, and narrows the scope to its namespace.
    pub(crate) async fn sizing_at(&self, key: &Key) -> Result<(Self, WorkloadSizing), Problem> {
        let Key { namespace, name } = key;
        let unknown = problem!(
            format!("Headroom knows no workload {namespace}/{name} {}", self.scope_text()),
            "the overview lists those that it does"
        );
        let unknown = Problem { code: Some(404), ..unknown };
        // Both become part of a URL on the API server.
        let is_in_scope = self.namespace.as_ref().is_none_or(|own| own == namespace);
        if !(is_in_scope && names::is_valid(namespace) && names::is_valid(name)) {
            return Err(unknown);
        }
        let cluster = self.within(Some(namespace));
        let sizing = cluster.get(name).await;
        Ok((cluster, sizing.map_err(|error| if error.is_not_found() { unknown } else { error })?))
    }

    /// Finds the only workload that `name` matches.
    pub(crate) async fn sizing(&self, name: &WorkloadName) -> Result<WorkloadSizing> {
        let spelled = |sizing: WorkloadSizing| {
            let namespace = sizing.namespace().unwrap_or_default();
            format!("`{} -n {namespace}`", label(&sizing.spec.workload_ref))
        };
        self.sizings(Some(name)).await?.into_iter().exactly_one().map_err(|several| {
            problem!("{name} is ambiguous", "write {}", several.map(spelled).join(" or ")).into()
        })
    }
}
