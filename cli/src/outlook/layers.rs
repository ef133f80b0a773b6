//! The policies and defaults from which a workload's settings come.

use std::collections::BTreeMap;

use anyhow::Result;
use headroom_api::{
    ClusterSizingDefaults, Defaults, SizingDefaults, SizingPolicy, WorkloadSizing, enrolled_policy,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt, api::ListParams};

use super::optional;
use crate::cluster::Cluster;

pub(crate) struct Layers {
    policies: Vec<SizingPolicy>,
    namespace: Vec<SizingDefaults>,
    cluster: Vec<ClusterSizingDefaults>,
    /// False if the user may not read some defaults, and built-in values stand in for them.
    pub(crate) complete: bool,
}

impl Layers {
    pub(crate) async fn read(cluster: &Cluster) -> Result<Self> {
        let (namespaced, global) = (cluster.api(), Api::all(cluster.client.clone()));
        let (policies, namespace, global) = tokio::join!(
            cluster.policies(),
            cluster.list(&namespaced, ListParams::default()),
            cluster.list(&global, ListParams::default()),
        );
        let policies = policies?;
        let namespace = optional(namespace, "settings from SizingDefaults are not known")?;
        let global = optional(global, "settings from ClusterSizingDefaults are not known")?;
        Ok(Self {
            policies,
            complete: namespace.is_some() && global.is_some(),
            namespace: namespace.unwrap_or_default(),
            cluster: global.unwrap_or_default(),
        })
    }

    pub(crate) fn defaults(&self, namespace: &str) -> Defaults<'_> {
        let own = self.namespace.iter().filter(|it| it.namespace().as_deref() == Some(namespace));
        Defaults::choose(own, &self.cluster)
    }

    /// The policy that the controller names, or what stands in for one in an enrolled namespace.
    pub(crate) async fn policy(
        &self,
        cluster: &Cluster,
        sizing: &WorkloadSizing,
    ) -> Result<Option<SizingPolicy>> {
        let named = |it: &&SizingPolicy| {
            it.namespace() == sizing.namespace() && it.name_any() == sizing.spec.policy
        };
        if let Some(policy) = self.policies.iter().find(named) {
            return Ok(Some(policy.clone()));
        }
        let name = sizing.namespace().unwrap_or_default();
        let namespaces = Api::<Namespace>::all(cluster.client.clone());
        let namespace = cluster.ask(namespaces.get(&name)).await;
        let namespace = optional(namespace, "it is not known whether the namespace is enrolled")?;
        let labels: BTreeMap<_, _> =
            namespace.and_then(|it| it.metadata.labels).unwrap_or_default();
        let stand_in = enrolled_policy(&name.into(), &labels, &self.cluster);
        Ok(stand_in.filter(|it| it.name_any() == sizing.spec.policy))
    }
}
