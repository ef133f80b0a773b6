//! Where sizes come from: the controller's statuses, or a saved scan.

use std::path::Path;

use anyhow::{Context, Result};
use headroom_api::{WorkloadRef, status::Recommendation};
use itertools::Itertools;
use serde::Deserialize;

use super::advice::Advice;
use crate::{
    cluster::{Cluster, WorkloadName, is_unmanaged},
    manifest,
    problem::{problem, require},
    view::{Reason, scan},
};

pub(crate) enum Source {
    Controller,
    Scan(Vec<Advice>),
}

/// What is read of a scan.
#[derive(Deserialize)]
struct Scan {
    workloads: Vec<Scanned>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scanned {
    context: String,
    namespace: String,
    workload: WorkloadRef,
    containers: Vec<Recommendation>,
    no_size: Option<Reason>,
}

impl Source {
    pub(crate) fn scan(path: &Path, cluster: &Cluster) -> Result<Self> {
        let manifests = manifest::read_all(&[path.into()], false)?;
        let objects = manifests.iter().flat_map(|manifest| manifest.objects());
        let scans = objects.map(|(_, object)| object).filter(|object| object["kind"] == scan::KIND);
        let (name, fix) = (path.display(), "save one with `kubectl headroom scan -o json`");
        let scan =
            scans.exactly_one().map_err(|_| problem!("{name} does not hold one scan", "{fix}"))?;
        let Scan { workloads } = Scan::deserialize(scan)
            .map_err(|cause| problem!("the scan is damaged: {cause}", "{fix}"))
            .with_context(|| format!("cannot read {name}"))?;
        // Sizes from staging must not pass for those of production.
        let other = workloads.iter().map(|it| &it.context).find(|&it| *it != cluster.context);
        require!(
            other.is_none(),
            format!("{name} is a scan of the context {}", other.map_or("", String::as_str)),
            "pass that with --context"
        );
        let advice = |Scanned { namespace, workload, containers, no_size, .. }| {
            Advice::scanned(namespace, workload, &containers, no_size)
        };
        Ok(Self::Scan(workloads.into_iter().map(advice).collect()))
    }

    /// Lists what is advised in the cluster's namespace, for all workloads or for one that must exist.
    pub(crate) async fn advice(
        &self,
        cluster: &Cluster,
        name: Option<&WorkloadName>,
    ) -> Result<Vec<Advice>> {
        let Self::Scan(all) = self else {
            let sizings = cluster.sizings(name).await?;
            return Ok(sizings.iter().filter(|it| !is_unmanaged(it)).map(Advice::of).collect());
        };
        let is_chosen = |advice: &&Advice| {
            cluster.namespace.as_ref().is_none_or(|namespace| *namespace == advice.namespace)
                && name.is_none_or(|name| name.matches(&advice.workload))
        };
        let chosen = all.iter().filter(is_chosen).cloned().collect_vec();
        if let Some(name) = name {
            let place = cluster.scope_text();
            require!(!chosen.is_empty(), "the scan has no workload {name} {place}", "check -n");
        }
        Ok(chosen)
    }

    /// What a workload that has sizes is, as in "api is not covered by a policy".
    pub(crate) const fn coverage(&self) -> &'static str {
        match self {
            Self::Controller => "covered by a policy in this cluster",
            Self::Scan(_) => "in the scan",
        }
    }
}
