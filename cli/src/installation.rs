//! Where Headroom itself runs.

use headroom_api::names::CONTROLLER;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::Api;

use crate::cluster::{Cluster, object_name};

const USUAL_NAMESPACE: &str = "headroom-system";

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Installation {
    /// Where Headroom runs [default: as its role binding says, or else headroom-system]
    #[arg(long, value_name = "NAME", value_parser = object_name, help_heading = "Cluster options")]
    headroom_namespace: Option<String>,
}

impl Installation {
    /// The cluster, within Headroom's own namespace. That is not looked for by labels, since any
    /// tenant could put those on a pod of their own.
    pub(crate) async fn home(&self, cluster: &Cluster) -> Cluster {
        if let Some(namespace) = &self.headroom_namespace {
            return cluster.within(Some(namespace));
        }
        let bindings = Api::<ClusterRoleBinding>::all(cluster.client.clone());
        let subjects = cluster.ask(bindings.get(CONTROLLER)).await.ok().and_then(|it| it.subjects);
        let bound = subjects.into_iter().flatten().find(|it| it.name == CONTROLLER);
        let namespace = bound.and_then(|it| it.namespace);
        cluster.within(Some(namespace.as_deref().unwrap_or(USUAL_NAMESPACE)))
    }
}
