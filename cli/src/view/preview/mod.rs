//! What the next planned change does to each pod.
//!
//! A [`Previewer`] reads the policies, pods and [`Facts`] once. For each workload it gives those to a
//! new engine, and returns a [`Preview`]. `explain` shows one whole, and [`read`] lists their rows.

mod reason;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::Result;
use headroom_api::{
    HOLD_ANNOTATION, PolicyError, Resolved, SizingPolicy, WorkloadRef, WorkloadSizing,
    WorkloadSizingStatus, resolve, spec::UpdateType, status::Resources,
};
use headroom_model::Timestamp;
use headroom_sizing::{
    facts::{PodFacts, WorkloadId},
    settings::{Mode, Settings},
};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Event;
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use super::{
    Located, Reason,
    facts::{Facts, Wanted},
};
use crate::cluster::{Cluster, Layers, Selection, UNMANAGED, is_unmanaged};

#[derive(Serialize)]
pub(crate) struct PodPreview {
    pub(crate) pod: String,
    pub(crate) node: Option<String>,
    #[serde(flatten)]
    pub(crate) reason: Reason,
    pub(crate) containers: Vec<ContainerPreview>,
}

#[derive(Clone, Serialize)]
pub(crate) struct ContainerPreview {
    pub(crate) container: String,
    /// The pod's spec.
    pub(crate) current: Resources,
    /// What the next planned change gives it or, if all of it is held, asks for it.
    pub(crate) next: Resources,
}

/// One container of one pod.
#[derive(Serialize)]
pub(crate) struct PreviewRow {
    pub(crate) workload: WorkloadRef,
    pub(crate) pod: String,
    pub(crate) node: Option<String>,
    #[serde(flatten)]
    pub(crate) sizes: ContainerPreview,
    #[serde(flatten)]
    pub(crate) reason: Reason,
}

pub(crate) async fn read(
    cluster: &Cluster,
    selection: &Selection,
) -> Result<Vec<Located<PreviewRow>>> {
    let sizings = selection.read(cluster).await?;
    let previewer = Previewer::new(cluster, &sizings).await?;
    let mut rows = Vec::new();
    for sizing in &sizings {
        for PodPreview { pod, node, reason, containers } in previewer.preview(sizing).await?.pods {
            rows.extend(containers.into_iter().map(|sizes| {
                let (workload, reason) = (sizing.spec.workload_ref.clone(), reason.clone());
                let row =
                    PreviewRow { workload, pod: pod.clone(), node: node.clone(), sizes, reason };
                Located::new(cluster, sizing.namespace(), row)
            }));
        }
    }
    Ok(rows)
}

/// What is read once for all the workloads of a command.
pub(crate) struct Previewer {
    cluster: Cluster,
    pub(crate) layers: Layers,
    pods: BTreeMap<WorkloadId, Vec<PodFacts>>,
    /// The reasons of each pod's `ResizeHeld` Events, by its UID.
    holds: HashMap<String, Vec<String>>,
    facts: Facts,
}

pub(crate) struct Preview {
    pub(crate) policy: Option<SizingPolicy>,
    pub(crate) resolved: Option<Result<Resolved, PolicyError>>,
    pub(crate) mode: Option<UpdateType>,
    pub(crate) pods: Vec<PodPreview>,
}

impl Previewer {
    pub(crate) async fn new(cluster: &Cluster, sizings: &[WorkloadSizing]) -> Result<Self> {
        let wanted = Wanted::for_sizings(sizings);
        let (layers, pods, facts) = tokio::join!(
            Layers::read(cluster),
            cluster.pods_by_workload(None),
            Box::pin(Facts::read(cluster, &wanted))
        );
        let (layers, pods, facts) = (layers?, pods?, facts?);

        // The status counts the pods that each reason holds. Only Events say which they are.
        let mut statuses = sizings.iter().filter_map(|sizing| sizing.status.as_ref());
        let mut events = None;
        if statuses.any(|status| status.held.iter().any(|held| held.count < status.pods.running)) {
            let held =
                cluster.list_matching::<Event>(ListParams::default().fields("reason=ResizeHeld"));
            events = cluster.optional(held.await, "it is not known which pods are held")?;
        }
        let holds = events.into_iter().flatten().filter_map(|event| {
            let reason = event.annotations().get(HOLD_ANNOTATION)?.clone();
            Some((event.involved_object.uid?, reason))
        });
        Ok(Self { cluster: cluster.clone(), layers, pods, holds: holds.into_group_map(), facts })
    }

    pub(crate) async fn preview(&self, sizing: &WorkloadSizing) -> Result<Preview> {
        let policy = self.layers.policy(&self.cluster, sizing).await?;
        // The controller's word comes first, since it may know of limits that no object shows.
        let published = policy.as_ref().and_then(|policy| policy.status.as_ref()?.r#type);
        let defaults = self.layers.defaults(sizing);
        let resolved = policy.as_ref().map(|policy| resolve(policy, defaults));
        let mut settings =
            resolved.iter().flatten().next().map(|resolved| Arc::clone(&resolved.settings));
        if let Some(settings) = settings.as_mut().map(Arc::make_mut) {
            settings.mode = match published {
                Some(UpdateType::Recommend) => Mode::Recommend,
                Some(UpdateType::Observe) => Mode::Observe,
                _ => settings.mode,
            };
        }
        let mode = published.or(settings.as_ref().map(|settings| settings.mode.into()));
        let unknown = if is_unmanaged(sizing) {
            Reason::new(UNMANAGED, "no policy covers its workload")
        } else {
            Reason::new("Unknown", "its policy is not valid, or you may not read it")
        };
        let pods = self.pods(sizing, settings, &unknown).unwrap_or_default();
        Ok(Preview { policy, resolved, mode, pods })
    }

    /// Asks the engine what status the workload would have under these settings.
    pub(super) fn advise(
        &self,
        sizing: &WorkloadSizing,
        settings: Arc<Settings>,
        now: Timestamp,
    ) -> Option<WorkloadSizingStatus> {
        let id = sizing.workload()?;
        let pods = self.pods.get(&id).cloned().unwrap_or_default();
        let status = self.facts.engine(&id, sizing, settings, pods, now).advise(&id, now)?;
        Some(sizing.next_status(&status, None, now))
    }

    /// Asks the engine about the pods. Without `settings` it cannot answer, and each gets the
    /// reason `unknown`.
    fn pods(
        &self,
        sizing: &WorkloadSizing,
        settings: Option<Arc<Settings>>,
        unknown: &Reason,
    ) -> Option<Vec<PodPreview>> {
        let (id, status) = (sizing.workload()?, sizing.status.clone().unwrap_or_default());
        let pods = self.pods.get(&id)?.clone();
        let now = jiff::Timestamp::now().into();
        let engine =
            settings.map(|settings| self.facts.engine(&id, sizing, settings, pods.clone(), now));
        let previews =
            engine.unwrap_or_default().preview(&id, &status.next_sizes(), now).into_iter();
        let previews: BTreeMap<_, _> =
            previews.map(|preview| (preview.pod.clone(), preview)).collect();

        let of_pod = |PodFacts { id, node, containers, .. }| {
            let preview = previews.get(&id.uid);
            let reported = self.holds.get(id.uid.as_str()).map_or(&[][..], Vec::as_slice);
            let containers =
                containers.iter().enumerate().filter(|(_, it)| !it.role.is_init()).map(
                    |(index, container)| ContainerPreview {
                        container: container.name.to_string(),
                        current: container.spec.into(),
                        next: preview.map_or(container.spec, |preview| preview.next[index]).into(),
                    },
                );
            PodPreview {
                pod: id.name.to_string(),
                node: Some(node.to_string()).filter(|name| !name.is_empty()),
                reason: preview.map_or(unknown.clone(), |preview| {
                    reason::pod_reason(&preview.reason, &status, reported)
                }),
                containers: containers.collect(),
            }
        };
        Some(pods.into_iter().map(of_pod).collect())
    }
}
