//! The policies and defaults from which a workload's settings come.

use headroom_api::{
    ClusterSizingDefaults, Defaults, SizingDefaults, SizingPolicy, WorkloadSizing, enrolled_policy,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use super::{Cluster, is_unmanaged};
use crate::problem::Problem;

pub(crate) struct Layers {
    policies: Vec<SizingPolicy>,
    namespace: Vec<SizingDefaults>,
    cluster: Vec<ClusterSizingDefaults>,
    /// False if the user may not read some defaults, and built-in values stand in for them.
    pub(crate) complete: bool,
}

impl Layers {
    pub(crate) async fn read(cluster: &Cluster) -> Result<Self, Problem> {
        let (policies, namespace, global) =
            tokio::join!(cluster.list(), cluster.list(), cluster.list());
        let policies = policies?;
        let namespace =
            cluster.optional(namespace, "settings from SizingDefaults are not known")?;
        let global =
            cluster.optional(global, "settings from ClusterSizingDefaults are not known")?;
        Ok(Self {
            policies,
            complete: namespace.is_some() && global.is_some(),
            namespace: namespace.unwrap_or_default(),
            cluster: global.unwrap_or_default(),
        })
    }

    pub(crate) fn defaults(&self, sizing: &WorkloadSizing) -> Defaults<'_> {
        let own = self.namespace.iter().filter(|own| own.namespace() == sizing.namespace());
        Defaults::choose(own, &self.cluster)
    }

    /// Finds the policy that covers a workload, or what stands in for one in an enrolled namespace.
    pub(crate) async fn policy(
        &self,
        cluster: &Cluster,
        sizing: &WorkloadSizing,
    ) -> Result<Option<SizingPolicy>, Problem> {
        let is_named = |policy: &SizingPolicy| policy.name_any() == sizing.spec.policy;
        let mut nearby =
            self.policies.iter().filter(|policy| policy.namespace() == sizing.namespace());
        if is_unmanaged(sizing) {
            return Ok(None);
        }
        if let Some(policy) = nearby.find(|policy| is_named(policy)) {
            return Ok(Some(policy.clone()));
        }
        let name = sizing.namespace().unwrap_or_default();
        let namespace = cluster.get::<Namespace>(&name).await;
        let namespace =
            cluster.optional(namespace, "it is not known whether the namespace is enrolled")?;
        Ok(enrolled_policy(&name.into(), namespace.unwrap_or_default().labels(), &self.cluster)
            .filter(is_named))
    }
}
