//! What lies ahead for each pod, worked out from what the controller has published.
//!
//! `preview` lists it, and `explain` gives it with the reasons.

mod layers;
mod sizes;
mod verdict;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use headroom_api::{
    PolicyError, Resolved, SizingPolicy, WorkloadSizing, WorkloadSizingStatus, native::node_class,
    resolve, spec::UpdateType, status::Resources,
};
use headroom_sizing::{facts::WorkloadId, record::WorkloadRecord, settings::Settings};
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::{Api, ResourceExt, api::ListParams};
use serde::Serialize;

pub(crate) use layers::Layers;
pub(crate) use verdict::Verdict;

use crate::{
    cluster::{Cluster, RequestError},
    exit,
    workload::UNMANAGED,
};

#[derive(Serialize)]
pub(crate) struct PodOutlook {
    pub(crate) pod: String,
    pub(crate) node: Option<String>,
    #[serde(flatten)]
    pub(crate) verdict: Verdict,
    pub(crate) containers: Vec<ContainerOutlook>,
}

#[derive(Serialize)]
pub(crate) struct ContainerOutlook {
    pub(crate) container: String,
    /// The pod's spec.
    pub(crate) current: Resources,
    /// What the next planned change asks for.
    pub(crate) next: Resources,
}

/// What is read once for all the workloads of a command.
pub(crate) struct Survey<'a> {
    cluster: &'a Cluster,
    pub(crate) layers: Layers,
    pods: BTreeMap<WorkloadId, Vec<Pod>>,
    /// The messages of each pod's `ResizeHeld` Events, by its UID.
    holds: BTreeMap<String, Vec<String>>,
    node_classes: BTreeMap<String, Arc<str>>,
}

pub(crate) struct Outlook {
    pub(crate) policy: Option<SizingPolicy>,
    pub(crate) resolved: Option<Result<Resolved, PolicyError>>,
    pub(crate) mode: Option<UpdateType>,
    pub(crate) pods: Vec<PodOutlook>,
}

/// One workload, as its pods' sizes and verdicts need it.
struct Workload<'a> {
    id: &'a WorkloadId,
    status: &'a WorkloadSizingStatus,
    record: &'a WorkloadRecord,
    settings: &'a Settings,
    mode: Option<UpdateType>,
}

impl<'a> Survey<'a> {
    pub(crate) async fn take(cluster: &'a Cluster, sizings: &[WorkloadSizing]) -> Result<Self> {
        let (layers, pods) = tokio::join!(Layers::read(cluster), cluster.pods_by_workload());
        let (holds, node_classes) = Default::default();
        let mut survey = Self { cluster, layers: layers?, pods: pods?, holds, node_classes };
        let statuses = || sizings.iter().filter_map(|it| it.status.as_ref());

        // The status counts the pods that each reason holds. Only Events say which they are.
        if statuses().any(|it| it.held.iter().any(|held| held.count < it.pods.running)) {
            let held = ListParams::default().fields("reason=ResizeHeld");
            let events = cluster.list(&cluster.api::<Event>(), held).await;
            for event in
                optional(events, "it is not known which pods are held")?.unwrap_or_default()
            {
                let pod = event.involved_object.uid.unwrap_or_default();
                survey.holds.entry(pod).or_default().extend(event.message);
            }
        }
        if statuses().any(|it| sizes::classes(it).len() > 1) {
            let all = Api::<Node>::all(cluster.client.clone());
            let nodes = cluster.list(&all, ListParams::default()).await;
            let nodes = optional(nodes, "the sizes of DaemonSets' pods are not known")?;
            let classes =
                nodes.iter().flatten().filter_map(|it| Some((it.name_any(), node_class(it)?)));
            survey.node_classes = classes.collect();
        }
        Ok(survey)
    }

    pub(crate) async fn outlook(&self, sizing: &WorkloadSizing) -> Result<Outlook> {
        let (blank, built_in) = (WorkloadSizingStatus::default(), Settings::default());
        let status = sizing.status.as_ref().unwrap_or(&blank);
        let policy = match status.state.as_str() {
            UNMANAGED => None,
            _ => self.layers.policy(self.cluster, sizing).await?,
        };
        let defaults = self.layers.defaults(&sizing.namespace().unwrap_or_default());
        let resolved = policy.as_ref().map(|policy| resolve(policy, defaults));
        let settings = resolved.as_ref().and_then(|it| it.as_ref().ok()).map(|it| &*it.settings);
        // The controller's word comes first, since it may know of limits that no object shows.
        let published = policy.as_ref().and_then(|it| it.status.as_ref()?.r#type);
        let mode = published.or(settings.map(|it| it.mode.into()));

        let mut pods = Vec::new();
        if let Some((id, own)) = sizing.workload().and_then(|id| self.pods.get_key_value(&id)) {
            let (record, settings) = (&sizing.stored().record, settings.unwrap_or(&built_in));
            let workload = Workload { id, status, record, settings, mode };
            pods.extend(own.iter().map(|pod| self.of_pod(&workload, pod)));
        }
        Ok(Outlook { policy, resolved, mode, pods })
    }

    fn of_pod(&self, workload: &Workload<'_>, pod: &Pod) -> PodOutlook {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
        let class = node.as_ref().and_then(|node| self.node_classes.get(node));
        let sized = workload.size(pod, class.map(|it| &**it));
        let events = pod.uid().and_then(|uid| self.holds.get(&uid)).map_or(&[][..], Vec::as_slice);
        let containers = sized.containers.iter().map(|it| ContainerOutlook {
            container: it.name.to_string(),
            current: it.spec.into(),
            next: it.next.into(),
        });
        PodOutlook {
            pod: pod.name_any(),
            node,
            containers: containers.collect(),
            verdict: workload.judge(pod, &sized, events),
        }
    }
}

/// For what a user who has only one namespace is often not allowed to read.
fn optional<T>(answer: Result<T, RequestError>, loss: &str) -> Result<Option<T>, RequestError> {
    match answer {
        Err(refusal) if refusal.code == Some(403) => {
            exit::note(format!("warning: {loss}: {refusal}"));
            Ok(None)
        }
        answer => answer.map(Some),
    }
}
