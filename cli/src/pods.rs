//! Which pods belong to which workload.

use std::collections::BTreeMap;

use headroom_api::native::owner;
use headroom_sizing::facts::{WorkloadId, WorkloadKind};
use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    batch::v1::Job,
    core::v1::{Pod, ReplicationController},
};
use kube::{
    Resource, ResourceExt,
    api::{ListParams, PartialObjectMeta},
    core::NamespaceResourceScope,
};

use crate::cluster::{Cluster, RequestError};

pub(crate) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

impl Cluster {
    /// Pods that have not finished and are not being deleted, by the top of their owner chain.
    pub(crate) async fn pods_by_workload(
        &self,
    ) -> Result<BTreeMap<WorkloadId, Vec<Pod>>, RequestError> {
        let unfinished = ListParams::default().fields(UNFINISHED);
        let pods = self.list(&self.api::<Pod>(), unfinished).await?;
        let pods = pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let owned: Vec<_> = pods.filter_map(|pod| Some((owner(&pod.metadata)?, pod))).collect();

        // A kind is asked for only where it owns a pod, since the user may have no right to it.
        let owns = |kind: &WorkloadKind| owned.iter().any(|(owner, _)| owner.kind == *kind);
        let mut tops = BTreeMap::new();
        if owns(&WorkloadKind::ReplicaSet) {
            tops.extend(self.links::<ReplicaSet>(WorkloadKind::ReplicaSet).await?);
        }
        if owns(&WorkloadKind::ReplicationController) {
            let kind = WorkloadKind::ReplicationController;
            tops.extend(self.links::<ReplicationController>(kind).await?);
        }
        if owns(&WorkloadKind::Job) {
            // A Job that an operator made is a workload of its own.
            let links = self.links::<Job>(WorkloadKind::Job).await?.into_iter();
            tops.extend(links.filter(|(_, top)| top.kind == WorkloadKind::CronJob));
        }

        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        for (direct, pod) in owned {
            workloads.entry(tops.get(&direct).cloned().unwrap_or(direct)).or_default().push(pod);
        }
        Ok(workloads)
    }

    /// Each object of a kind that has an owner, with that owner.
    async fn links<K>(
        &self,
        kind: WorkloadKind,
    ) -> Result<Vec<(WorkloadId, WorkloadId)>, RequestError>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        let links = self.list(&self.api::<PartialObjectMeta<K>>(), ListParams::default()).await?;
        let pair = |link: &PartialObjectMeta<K>| {
            let (namespace, name) = (link.namespace()?.into(), link.name_any().into());
            Some((WorkloadId { namespace, kind: kind.clone(), name }, owner(&link.metadata)?))
        };
        Ok(links.iter().filter_map(pair).collect())
    }
}
