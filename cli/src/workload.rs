//! Naming a workload on the command line.

use std::{fmt, str::FromStr};

use anyhow::{Result, bail, ensure};
use headroom_api::{WorkloadRef, WorkloadSizing};
use kube::ResourceExt;

use crate::cluster::Cluster;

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
#[derive(Clone, Debug, PartialEq, Eq)]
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
            SHORT_NAMES.iter().find(|(short, _)| *short == kind).map_or(kind, |it| it.1.into())
        });
        Ok(Self { kind, name: name.into() })
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Some(kind) => write!(f, "{kind}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl WorkloadName {
    pub(crate) fn matches(&self, workload: &WorkloadRef) -> bool {
        let kind = workload.kind.to_lowercase();
        let is_kind = |it: &String| matches!(it.strip_prefix(&kind), Some("" | "s" | "es"));
        self.name == workload.name && self.kind.as_ref().is_none_or(is_kind)
    }

    fn unknown(&self, cluster: &Cluster) -> String {
        format!(
            "Headroom knows no workload {self} {}; `kubectl headroom status -A` lists those that \
             it does",
            cluster.whereabouts()
        )
    }
}

/// As in `deployment/api`, which kubectl and this plugin both take as an argument.
pub(crate) fn label(workload: &WorkloadRef) -> String {
    format!("{}/{}", workload.kind.to_lowercase(), workload.name)
}

impl Cluster {
    /// Those that `name` matches, which must be some, or with no name all.
    pub(crate) async fn sizings_of(
        &self,
        name: Option<&WorkloadName>,
    ) -> Result<Vec<WorkloadSizing>> {
        let mut sizings = self.sizings().await?;
        // A copy under another name is not the controller's, and says nothing of today.
        sizings.retain(|it| it.workload().is_some());
        if let Some(name) = name {
            sizings.retain(|it| name.matches(&it.spec.workload_ref));
            ensure!(!sizings.is_empty(), name.unknown(self));
        }
        Ok(sizings)
    }

    /// The only one that `name` matches.
    pub(crate) async fn sizing(&self, name: &WorkloadName) -> Result<WorkloadSizing> {
        match <[_; 1]>::try_from(self.sizings_of(Some(name)).await?) {
            Ok([only]) => Ok(only),
            Err(several) => {
                let spelled = several.iter().map(|it| {
                    let namespace = it.namespace().unwrap_or_default();
                    format!("`{} -n {namespace}`", label(&it.spec.workload_ref))
                });
                bail!("{name} is ambiguous; write {}", spelled.collect::<Vec<_>>().join(" or "))
            }
        }
    }
}
