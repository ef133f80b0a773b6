//! Which pods belong to which workload.

use std::collections::BTreeMap;

use headroom_api::native::{any_pod, kind, owner};
use headroom_sizing::facts::{PodFacts, WorkloadId, WorkloadKind};
use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    batch::v1::Job,
    core::v1::{Pod, ReplicationController},
};
use kube::api::{ListParams, ObjectMeta};
use serde::Deserialize;

use super::{Cluster, LeanMeta, Object};
use crate::problem::Problem;

pub(crate) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

impl Cluster {
    /// Lists the pods that have not finished and are not being deleted, by the top of their owner
    /// chain.
    pub(crate) async fn pods_by_workload(
        &self,
        labels: Option<&str>,
    ) -> Result<BTreeMap<WorkloadId, Vec<PodFacts>>, Problem> {
        let chosen = ListParams { label_selector: labels.map(Into::into), ..<_>::default() };
        let mut owned = Vec::new();
        let take = |pod: Pod| {
            let facts = any_pod(&pod).filter(|_| pod.metadata.deletion_timestamp.is_none());
            owned.extend(owner(&pod.metadata).zip(facts));
        };
        self.visit::<Pod, _>(chosen.fields(UNFINISHED), take).await?;

        let tops = self.tops(|kind| owned.iter().any(|(owner, _)| owner.kind == *kind)).await?;
        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        for (direct, pod) in owned {
            workloads.entry(tops.get(&direct).cloned().unwrap_or(direct)).or_default().push(pod);
        }
        Ok(workloads)
    }

    /// Maps the links of owner chains to their tops. Only the `wanted` kinds are listed, since the
    /// user may have no right to the others.
    pub(crate) async fn tops(
        &self,
        wanted: impl Fn(&WorkloadKind) -> bool,
    ) -> Result<BTreeMap<WorkloadId, WorkloadId>, Problem> {
        let mut tops = self.owners::<ReplicaSet>(&wanted).await?;
        tops.extend(self.owners::<ReplicationController>(&wanted).await?);
        // A Job that an operator made is a workload of its own.
        let of_jobs = self.owners::<Job>(&wanted).await?.into_iter();
        tops.extend(of_jobs.filter(|(_, top)| top.kind == WorkloadKind::CronJob));
        Ok(tops)
    }

    async fn owners<K: Object>(
        &self,
        wanted: impl Fn(&WorkloadKind) -> bool,
    ) -> Result<BTreeMap<WorkloadId, WorkloadId>, Problem> {
        #[derive(Deserialize)]
        struct Owned {
            metadata: LeanMeta,
        }
        let mut owners = BTreeMap::new();
        if let Some(kind) = kind(&K::api_version(&()), &K::kind(&())).filter(wanted) {
            let take = |Owned { metadata }| {
                let metadata = ObjectMeta::from(metadata);
                let name = metadata.name.as_deref().unwrap_or_default().into();
                owners.extend(
                    owner(&metadata)
                        .map(|top| (WorkloadId { kind: kind.clone(), name, ..top.clone() }, top)),
                );
            };
            self.visit::<K, _>(ListParams::default(), take).await?;
        }
        Ok(owners)
    }
}
