//! What lies ahead for each pod. The engine works it out from what the API server shows.
//!
//! `preview` lists it, and `explain` gives it with the reasons.

mod facts;
mod layers;
mod reason;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use headroom_api::{
    HOLD_ANNOTATION, PolicyError, Resolved, SizingPolicy, WorkloadSizing, native, resolve,
    spec::UpdateType, status::Resources,
};
use headroom_sizing::{
    engine::Engine,
    facts::{PodFacts, WorkloadId},
    settings::{Mode, Settings},
};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use facts::Facts;
pub(crate) use layers::Layers;
pub(crate) use reason::Reason;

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
    pub(crate) reason: Reason,
    pub(crate) containers: Vec<ContainerOutlook>,
}

#[derive(Serialize)]
pub(crate) struct ContainerOutlook {
    pub(crate) container: String,
    /// The pod's spec.
    pub(crate) current: Resources,
    /// What the next planned change gives it or, if all of it is held, asks for it.
    pub(crate) next: Resources,
}

/// What is read once for all the workloads of a command.
pub(crate) struct Survey<'a> {
    cluster: &'a Cluster,
    pub(crate) layers: Layers,
    pods: BTreeMap<WorkloadId, Vec<Pod>>,
    /// The reasons of each pod's `ResizeHeld` Events, by its UID.
    holds: BTreeMap<String, Vec<String>>,
    facts: Facts,
}

pub(crate) struct Outlook {
    pub(crate) policy: Option<SizingPolicy>,
    pub(crate) resolved: Option<Result<Resolved, PolicyError>>,
    pub(crate) mode: Option<UpdateType>,
    pub(crate) pods: Vec<PodOutlook>,
}

impl<'a> Survey<'a> {
    pub(crate) async fn take(cluster: &'a Cluster, sizings: &[WorkloadSizing]) -> Result<Self> {
        let (layers, pods, facts) = tokio::join!(
            Layers::read(cluster),
            cluster.pods_by_workload(),
            Box::pin(Facts::read(cluster, sizings))
        );
        let mut survey =
            Self { cluster, layers: layers?, pods: pods?, holds: BTreeMap::new(), facts: facts? };

        // The status counts the pods that each reason holds. Only Events say which they are.
        let mut statuses = sizings.iter().filter_map(|sizing| sizing.status.as_ref());
        if statuses.any(|status| status.held.iter().any(|held| held.count < status.pods.running)) {
            let held = ListParams::default().fields("reason=ResizeHeld");
            let events = cluster.list(&cluster.api::<Event>(), held).await;
            for event in
                optional(events, "it is not known which pods are held")?.unwrap_or_default()
            {
                let reason = event.annotations().get(HOLD_ANNOTATION).cloned();
                survey
                    .holds
                    .entry(event.involved_object.uid.unwrap_or_default())
                    .or_default()
                    .extend(reason);
            }
        }
        Ok(survey)
    }

    pub(crate) async fn outlook(&self, sizing: &WorkloadSizing) -> Result<Outlook> {
        let is_unmanaged = sizing.status.as_ref().is_some_and(|status| status.state == UNMANAGED);
        let policy =
            if is_unmanaged { None } else { self.layers.policy(self.cluster, sizing).await? };
        // The controller's word comes first, since it may know of limits that no object shows.
        let published = policy.as_ref().and_then(|policy| policy.status.as_ref()?.r#type);
        let defaults = self.layers.defaults(&sizing.namespace().unwrap_or_default());
        let resolved = policy.as_ref().map(|policy| resolve(policy, defaults));
        let mut settings =
            resolved.iter().flatten().next().map(|resolved| Arc::clone(&resolved.settings));
        match (&mut settings, published) {
            (Some(settings), Some(UpdateType::Recommend)) => {
                Arc::make_mut(settings).mode = Mode::Recommend
            }
            (Some(settings), Some(UpdateType::Observe)) => {
                Arc::make_mut(settings).mode = Mode::Observe
            }
            _ => {}
        }
        let mode = published.or(settings.as_ref().map(|settings| settings.mode.into()));
        let unknown = if is_unmanaged {
            Reason::new(UNMANAGED, "no policy covers its workload")
        } else {
            Reason::new("Unknown", "its policy is not valid, or you may not read it")
        };
        let pods = self.pods(sizing, settings, &unknown).unwrap_or_default();
        Ok(Outlook { policy, resolved, mode, pods })
    }

    /// Without `settings` the engine has no word on the pods, and each gets the reason `unknown`.
    fn pods(
        &self,
        sizing: &WorkloadSizing,
        settings: Option<Arc<Settings>>,
        unknown: &Reason,
    ) -> Option<Vec<PodOutlook>> {
        let (id, status) = (sizing.workload()?, sizing.status.clone().unwrap_or_default());
        let pods: Vec<_> = self.pods.get(&id)?.iter().filter_map(native::any_pod).collect();
        let now = native::timestamp(jiff::Timestamp::now());
        let mut engine = Engine::default();
        for input in settings
            .into_iter()
            .flat_map(|settings| self.facts.inputs(&id, sizing, settings, pods.clone()))
        {
            engine.step(input, now);
        }
        let previews = engine.preview(&id, &status.next_sizes(), now).into_iter();
        let previews: BTreeMap<_, _> =
            previews.map(|preview| (preview.pod.clone(), preview)).collect();

        let outlook = |PodFacts { id, node, containers, .. }| {
            let preview = previews.get(&id.uid);
            let reported = self.holds.get(id.uid.as_str()).map_or(&[][..], Vec::as_slice);
            let containers =
                containers.iter().enumerate().map(|(index, container)| ContainerOutlook {
                    container: container.name.to_string(),
                    current: container.spec.into(),
                    next: preview.map_or(container.spec, |preview| preview.next[index]).into(),
                });
            PodOutlook {
                pod: id.name.to_string(),
                node: Some(node.to_string()).filter(|name| !name.is_empty()),
                reason: preview.map_or(unknown.clone(), |preview| {
                    Reason::of(&preview.reason, &status, reported)
                }),
                containers: containers.collect(),
            }
        };
        Some(pods.into_iter().map(outlook).collect())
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
