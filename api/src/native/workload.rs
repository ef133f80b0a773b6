//! The kinds that own pods.

use headroom_model::{ContainerName, SmallMap};
use headroom_sizing::facts::{
    Labels, POD_LEVEL, Persisted, Role, TemplateContainer, WorkloadFacts, WorkloadId, WorkloadKind,
};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    batch::v1::{CronJob, Job},
    core::v1::{Container, PodTemplateSpec, ReplicationController},
};
use kube::{Resource, ResourceExt};

use super::{
    is_foreign, is_skipped, labels, owner,
    persisted::Originals,
    resources::{effective_size, lasting_containers},
};
use crate::native;

type Template = SmallMap<ContainerName, TemplateContainer>;

#[derive(Clone, Debug, PartialEq)]
pub enum Workload {
    /// A link in a chain, such as a Deployment's ReplicaSet. Clusters keep many, so it is small.
    Owned { by: WorkloadId, revision: Option<Box<Revision>> },
    /// The top of a chain: what a policy can target.
    Top(Box<Top>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Top {
    pub labels: Labels,
    pub facts: WorkloadFacts,
    /// The custom resource that it was made from, which an autoscaler may target in its place.
    pub operator: Option<WorkloadId>,
}

/// What a ReplicaSet tells of an owner that is not watched, such as an Argo `Rollout`.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    wants_pods: bool,
    created: Option<jiff::Timestamp>,
    skipped: bool,
    template: Template,
    persisted: Option<Persisted>,
}

impl Workload {
    /// Describes an owner of a custom kind from its ReplicaSets, of which it may have none.
    pub fn foreign(revisions: &[(&WorkloadId, &Revision)]) -> Self {
        let newest = revisions
            .iter()
            .max_by_key(|(id, revision)| (revision.wants_pods, revision.created, *id))
            .map(|&(_, revision)| revision);
        let facts = WorkloadFacts {
            template: newest.map(|revision| revision.template.clone()).unwrap_or_default(),
            persisted: newest.and_then(|revision| revision.persisted.clone()),
            skipped: newest.is_some_and(|revision| revision.skipped),
            rolling_out: revisions.iter().filter(|(_, revision)| revision.wants_pods).count() > 1,
            ..WorkloadFacts::default()
        };
        Self::Top(Box::new(Top { facts, ..Top::default() }))
    }

    pub fn top(&self) -> Option<&Top> {
        match self {
            Self::Top(top) => Some(top),
            Self::Owned { .. } => None,
        }
    }
}

/// A built-in kind that has a pod template.
pub trait WorkloadObject: Resource {
    const KIND: WorkloadKind;

    fn template(&self) -> Option<&PodTemplateSpec>;

    fn is_rolling_out(&self) -> bool {
        false
    }

    /// The wanted replicas, only for the kinds that rollouts are made of.
    fn replicas(&self) -> Option<i32> {
        None
    }
}

pub fn workload(object: &impl WorkloadObject) -> Workload {
    let skipped = is_skipped(object.meta());
    match (owner(object.meta()), object.replicas()) {
        (Some(by), _) if !is_foreign(&by) => Workload::Owned { by, revision: None },
        (Some(by), Some(replicas)) => {
            let created = object.creation_timestamp().map(|time| time.0);
            let revision = Revision {
                wants_pods: replicas > 0,
                created,
                skipped,
                template: template(object),
                persisted: persisted(object),
            };
            Workload::Owned { by, revision: Some(Box::new(revision)) }
        }
        (operator, _) => Workload::Top(Box::new(Top {
            labels: labels(object.meta()),
            facts: WorkloadFacts {
                template: template(object),
                persisted: persisted(object),
                skipped,
                has_operator: operator.is_some(),
                pod_labels: (object.template().and_then(|template| template.metadata.as_ref()))
                    .map(labels)
                    .unwrap_or_default(),
                rolling_out: object.is_rolling_out(),
                ..WorkloadFacts::default()
            },
            operator,
        })),
    }
}

fn persisted(object: &impl WorkloadObject) -> Option<Persisted> {
    let template = object.template()?;
    let change = Originals::read(template.metadata.as_ref())?.change;
    let containers = template.spec.iter().flat_map(lasting_containers);
    let sizes = containers
        .map(|(container, _)| (container.name.as_str().into(), effective_size(container)));
    Some(Persisted { change, sizes: sizes.collect() })
}

/// The template's containers, with the user's own sizes, whatever Headroom has written over them.
fn template(object: &impl WorkloadObject) -> Template {
    let Some(pod) = object.template().and_then(|template| template.spec.as_ref()) else {
        return Template::default();
    };
    let originals =
        object.template().and_then(|template| Originals::read(template.metadata.as_ref()));
    let originals = originals.unwrap_or_default();
    let describe = |(container, role): (&Container, Role)| {
        let size = originals.original(&container.name, effective_size(container));
        let image = container.image.clone().unwrap_or_default();
        let claims = native::claims(container, pod);
        (container.name.as_str().into(), TemplateContainer { role, image, size, claims })
    };
    let mut template: Template = native::containers(pod).map(describe).collect();
    if let Some(size) = native::pod_level(pod) {
        // Any new image may need another size, and any heap is taken from the pod's limit.
        let lasting = || template.values().filter(|container| container.role.lasts());
        let image =
            lasting().map(|container| container.image.as_str()).collect::<Vec<_>>().join(" ");
        let claims = lasting().map(|container| container.claims).find(|it| *it != <_>::default());
        let claims = claims.unwrap_or_default();
        template
            .insert(POD_LEVEL.into(), TemplateContainer { role: Role::Pod, image, size, claims });
    }
    template
}

/// Whether its controller has yet to see the latest spec, so that the status is out of date.
fn has_stale_status(object: &impl Resource, observed_generation: Option<i64>) -> bool {
    observed_generation.is_some() && observed_generation < object.meta().generation
}

impl WorkloadObject for Deployment {
    const KIND: WorkloadKind = WorkloadKind::Deployment;

    fn template(&self) -> Option<&PodTemplateSpec> {
        Some(&self.spec.as_ref()?.template)
    }

    fn is_rolling_out(&self) -> bool {
        self.status.as_ref().is_some_and(|status| {
            has_stale_status(self, status.observed_generation)
                || status.updated_replicas.unwrap_or(0) < status.replicas.unwrap_or(0)
        })
    }
}

impl WorkloadObject for StatefulSet {
    const KIND: WorkloadKind = WorkloadKind::StatefulSet;

    fn template(&self) -> Option<&PodTemplateSpec> {
        Some(&self.spec.as_ref()?.template)
    }

    fn is_rolling_out(&self) -> bool {
        let strategy = self.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref());
        let on_delete = strategy.and_then(|strategy| strategy.type_.as_deref()) == Some("OnDelete");
        let kept_back =
            strategy.and_then(|strategy| strategy.rolling_update.as_ref()?.partition).unwrap_or(0);
        let behind = self.status.as_ref().is_some_and(|status| {
            has_stale_status(self, status.observed_generation)
                || status.updated_replicas.unwrap_or(0).saturating_add(kept_back) < status.replicas
        });
        behind && !on_delete
    }
}

impl WorkloadObject for DaemonSet {
    const KIND: WorkloadKind = WorkloadKind::DaemonSet;

    fn template(&self) -> Option<&PodTemplateSpec> {
        Some(&self.spec.as_ref()?.template)
    }

    fn is_rolling_out(&self) -> bool {
        let strategy = self.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref());
        let on_delete = strategy.and_then(|strategy| strategy.type_.as_deref()) == Some("OnDelete");
        let behind = self.status.as_ref().is_some_and(|status| {
            has_stale_status(self, status.observed_generation)
                || status.updated_number_scheduled.unwrap_or(0) < status.current_number_scheduled
        });
        behind && !on_delete
    }
}

impl WorkloadObject for ReplicaSet {
    const KIND: WorkloadKind = WorkloadKind::ReplicaSet;

    fn template(&self) -> Option<&PodTemplateSpec> {
        self.spec.as_ref()?.template.as_ref()
    }

    fn replicas(&self) -> Option<i32> {
        Some(self.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1))
    }
}

impl WorkloadObject for ReplicationController {
    const KIND: WorkloadKind = WorkloadKind::ReplicationController;

    fn template(&self) -> Option<&PodTemplateSpec> {
        self.spec.as_ref()?.template.as_ref()
    }

    fn replicas(&self) -> Option<i32> {
        Some(self.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1))
    }
}

impl WorkloadObject for Job {
    const KIND: WorkloadKind = WorkloadKind::Job;

    fn template(&self) -> Option<&PodTemplateSpec> {
        Some(&self.spec.as_ref()?.template)
    }
}

impl WorkloadObject for CronJob {
    const KIND: WorkloadKind = WorkloadKind::CronJob;

    fn template(&self) -> Option<&PodTemplateSpec> {
        Some(&self.spec.as_ref()?.job_template.spec.as_ref()?.template)
    }
}

#[cfg(test)]
mod tests {
    use headroom_model::{Allotment, Bytes, Millicores};
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::native::yaml;

    fn rolls<K: WorkloadObject + DeserializeOwned>(spec: &str, status: &str) -> bool {
        let text =
            format!("{{metadata: {{generation: 2}}, spec: {{{spec}}}, status: {{{status}}}}}");
        yaml::<K>(&text).is_rolling_out()
    }

    #[test]
    fn a_deployment_rolls_while_old_pods_remain_and_not_while_one_is_unready() {
        let rolls = |status| rolls::<Deployment>("", status);
        assert!(rolls("observedGeneration: 2, replicas: 4, updatedReplicas: 1"));
        assert!(rolls("observedGeneration: 1, replicas: 3, updatedReplicas: 3"));
        assert!(!rolls("observedGeneration: 2, replicas: 3, updatedReplicas: 3, readyReplicas: 1"));
        assert!(!rolls("observedGeneration: 2"));
    }

    #[test]
    fn old_pods_that_nothing_will_replace_are_no_rollout() {
        let status = "replicas: 5, updatedReplicas: 2";
        assert!(rolls::<StatefulSet>("", status));
        assert!(!rolls::<StatefulSet>("updateStrategy: {rollingUpdate: {partition: 3}}", status));
        assert!(!rolls::<StatefulSet>("updateStrategy: {type: OnDelete}", status));
        let status = "currentNumberScheduled: 5, updatedNumberScheduled: 2";
        assert!(rolls::<DaemonSet>("", status));
        assert!(!rolls::<DaemonSet>("updateStrategy: {type: OnDelete}", status));
    }

    #[test]
    fn a_templates_missing_request_is_its_limit() {
        let cron_job: CronJob = yaml(
            "
            spec: {jobTemplate: {spec: {template: {spec: {containers: [
              {name: report, resources: {requests: {cpu: 100m}, limits: {cpu: '1', memory: 1Gi}}}
            ]}}}}}
            ",
        );
        let size = template(&cron_job)["report"].size;
        assert_eq!(size.cpu, Allotment::new(Millicores(100), Millicores(1000)));
        assert_eq!(size.memory, Allotment::new(Bytes::gib(1), Bytes::gib(1)));
    }
}
