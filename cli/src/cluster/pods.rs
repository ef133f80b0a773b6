//! Which pods belong to which workload.

use std::collections::BTreeMap;

use headroom_api::native::{ObjectKey, kind, owner};
use headroom_sizing::facts::{WorkloadId, WorkloadKind};
use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    batch::v1::Job,
    core::v1::{Pod, ReplicationController},
};
use kube::api::{ListParams, PartialObjectMeta};

use super::{Cluster, Object};
use crate::problem::Problem;

pub(crate) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

impl Cluster {
    /// Lists the pods that have not finished and are not being deleted, by the top of their owner
    /// chain.
    pub(crate) async fn pods_by_workload(&self) -> Result<BTreeMap<WorkloadId, Vec<Pod>>, Problem> {
        let unfinished = ListParams::default().fields(UNFINISHED);
        let pods = self.list_matching::<Pod>(unfinished).await?;
        let pods = pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let owned: Vec<_> = pods.filter_map(|pod| Some((owner(&pod.metadata)?, pod))).collect();

        let mut tops = self.owners::<ReplicaSet>(&owned).await?;
        tops.extend(self.owners::<ReplicationController>(&owned).await?);
        // A Job that an operator made is a workload of its own.
        let of_jobs = self.owners::<Job>(&owned).await?.into_iter();
        tops.extend(of_jobs.filter(|(_, top)| top.kind == WorkloadKind::CronJob));

        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        for (direct, pod) in owned {
            workloads.entry(tops.get(&direct).cloned().unwrap_or(direct)).or_default().push(pod);
        }
        Ok(workloads)
    }

    /// Maps each object of a kind to its owner. The kind is listed only if it owns one of the pods,
    /// since the user may have no right to it.
    async fn owners<K: Object>(
        &self,
        pods: &[(WorkloadId, Pod)],
    ) -> Result<BTreeMap<WorkloadId, WorkloadId>, Problem> {
        let kind = kind(&K::api_version(&()), &K::kind(&()));
        let Some(kind) = kind.filter(|kind| pods.iter().any(|(owner, _)| owner.kind == *kind))
        else {
            return Ok(BTreeMap::new());
        };
        let pair = |object: &PartialObjectMeta<K>| {
            Some((ObjectKey::of(object).workload(kind.clone()), owner(&object.metadata)?))
        };
        Ok(self.list().await?.iter().filter_map(pair).collect())
    }
}
