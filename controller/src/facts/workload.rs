//! The kinds that own pods.

use std::collections::BTreeMap;

use headroom_sizing::facts::{TemplateContainer, WorkloadFacts, WorkloadId, WorkloadKind};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    batch::v1::{CronJob, Job},
    core::v1::{Container, PodSpec, PodTemplateSpec, ReplicationController},
};
use kube::{Resource, ResourceExt};

use super::{
    fixed_memory::fixed_memory,
    is_skipped, owner,
    resources::{lasting_containers, size},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Workload {
    /// A link in a chain, such as a Deployment's ReplicaSet. Clusters keep many, so it is small.
    Owned { by: WorkloadId },
    /// The top of a chain: what a policy can target.
    Top { labels: BTreeMap<String, String>, skipped: bool, facts: WorkloadFacts },
}

pub(crate) trait WorkloadObject: Resource {
    const KIND: WorkloadKind;

    fn template(&self) -> Option<&PodTemplateSpec>;

    fn is_rolling_out(&self) -> bool {
        false
    }
}

pub(crate) fn workload(object: &impl WorkloadObject) -> Workload {
    if let Some(by) = owner(object.meta()) {
        return Workload::Owned { by };
    }
    let spec = object.template().and_then(|template| template.spec.as_ref());
    let containers = spec.into_iter().flat_map(|spec| {
        lasting_containers(spec).map(|(it, _)| (it.name.as_str().into(), container(it, spec)))
    });
    Workload::Top {
        labels: object.labels().clone(),
        skipped: is_skipped(object.meta()),
        facts: WorkloadFacts {
            template: containers.collect(),
            rolling_out: object.is_rolling_out(),
            ..WorkloadFacts::default()
        },
    }
}

fn container(container: &Container, pod: &PodSpec) -> TemplateContainer {
    let mut resources = container.resources.clone().unwrap_or_default();
    for (resource, limit) in resources.limits.iter().flatten() {
        resources.requests.get_or_insert_default().entry(resource.clone()).or_insert(limit.clone());
    }
    let size = size(Some(&resources));
    TemplateContainer {
        image: container.image.clone().unwrap_or_default(),
        size,
        fixed_memory: fixed_memory(container, pod, size.memory.limit),
    }
}

/// Its controller has yet to see the latest spec, so the counts in its status say nothing.
fn is_ahead(object: &impl Resource, observed_generation: Option<i64>) -> bool {
    observed_generation.is_some() && observed_generation < object.meta().generation
}

impl WorkloadObject for Deployment {
    const KIND: WorkloadKind = WorkloadKind::Deployment;

    fn template(&self) -> Option<&PodTemplateSpec> {
        Some(&self.spec.as_ref()?.template)
    }

    fn is_rolling_out(&self) -> bool {
        self.status.as_ref().is_some_and(|status| {
            is_ahead(self, status.observed_generation)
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
        let on_delete = strategy.is_some_and(|it| it.type_.as_deref() == Some("OnDelete"));
        let kept_back = strategy.and_then(|it| it.rolling_update.as_ref()?.partition).unwrap_or(0);
        let behind = self.status.as_ref().is_some_and(|status| {
            is_ahead(self, status.observed_generation)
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
        let on_delete = strategy.is_some_and(|it| it.type_.as_deref() == Some("OnDelete"));
        let behind = self.status.as_ref().is_some_and(|status| {
            is_ahead(self, status.observed_generation)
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
}

impl WorkloadObject for ReplicationController {
    const KIND: WorkloadKind = WorkloadKind::ReplicationController;

    fn template(&self) -> Option<&PodTemplateSpec> {
        self.spec.as_ref()?.template.as_ref()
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
    use crate::facts::yaml;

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
        let Workload::Top { facts, .. } = workload(&cron_job) else { panic!("it has no owner") };
        let size = facts.template["report"].size;
        assert_eq!(size.cpu, Allotment::new(Millicores(100), Millicores(1000)));
        assert_eq!(size.memory, Allotment::new(Bytes::gib(1), Bytes::gib(1)));
    }
}
