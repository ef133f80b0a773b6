//! Horizontal autoscalers, and vertical ones that update pods.

use headroom_model::{Bytes, ContainerName, Millicores, Resource, Timestamp};
use headroom_sizing::facts::{Hpa, Position, Scaling, TunableHpa, WorkloadFacts, WorkloadId};
use k8s_openapi::{
    api::autoscaling::v2::{
        HorizontalPodAutoscaler, HorizontalPodAutoscalerStatus, MetricSpec, MetricStatus,
        MetricTarget, MetricValueStatus,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::core::DynamicObject;

use super::{ObjectKey, Tunable, kind, owner};

#[derive(Clone, Debug, PartialEq)]
pub enum Autoscaler {
    Horizontal {
        scaling: Vec<Scaling>,
        hpa: Option<Box<Hpa>>,
        tunable: Option<Box<Tunable>>,
        rescaled: Option<Timestamp>,
    },
    Vertical,
}

impl Autoscaler {
    /// Adds what an HPA scales on to the facts of its target.
    pub fn add_scaling_to(&self, facts: &mut WorkloadFacts) {
        if let Self::Horizontal { scaling, hpa, rescaled, .. } = self {
            facts.scaling.extend_from_slice(scaling);
            facts.hpa = facts.hpa.take().or_else(|| hpa.clone());
            facts.rescaled = facts.rescaled.max(*rescaled);
        }
    }
}

/// What a resource metric is about: one container, or with none the sum over the pod.
pub(super) type Subject = (Resource, Option<ContainerName>);

/// An HPA and its target.
pub fn horizontal(object: &HorizontalPodAutoscaler) -> Option<(WorkloadId, Autoscaler)> {
    let scaled = object.status.as_ref().and_then(|status| status.last_scale_time.as_ref());
    let target = &object.spec.as_ref()?.scale_target_ref;
    let version = target.api_version.as_deref();
    let id = target_id(ObjectKey::of(object), version, &target.kind, &target.name)?;
    let tunable = Tunable::of(object);
    Some((
        id,
        Autoscaler::Horizontal {
            scaling: scaling(object).unwrap_or_default(),
            hpa: tunable.as_ref().and_then(|it| hpa(object, it.facts.clone())).map(Box::new),
            tunable: tunable.filter(Tunable::is_headrooms).map(Box::new),
            rescaled: scaled.map(|time| time.0.into()),
        },
    ))
}

/// A VPA and its target, or `None` for one that only recommends.
pub fn vertical(object: &DynamicObject) -> Option<(WorkloadId, Autoscaler)> {
    let spec = &object.data["spec"];
    let text = |field: &str| spec["targetRef"][field].as_str();
    let id = target_id(ObjectKey::of(object), text("apiVersion"), text("kind")?, text("name")?)?;
    // Its admission controller applies a boost in every mode.
    let containers = spec["resourcePolicy"]["containerPolicies"].as_array().into_iter().flatten();
    let boosts = containers.chain([spec]).any(|policy| !policy["startupBoost"].is_null());
    (boosts || spec["updatePolicy"]["updateMode"] != "Off").then_some((id, Autoscaler::Vertical))
}

fn target_id(
    own: ObjectKey,
    version: Option<&str>,
    kind_name: &str,
    name: &str,
) -> Option<WorkloadId> {
    // The version may be left out or be a retired one, and it is safer to see a conflict than not.
    let mut versions = version.into_iter().chain(["apps/v1", "batch/v1", "v1"]);
    let kind = versions.find_map(|version| kind(version, kind_name))?;
    Some(ObjectKey { name: name.into(), ..own }.workload(kind))
}

fn hpa(object: &HorizontalPodAutoscaler, tuning: TunableHpa) -> Option<Hpa> {
    let (spec, status) = (object.spec.as_ref()?, object.status.clone().unwrap_or_default());
    let replicas = status.current_replicas.unwrap_or(0).unsigned_abs();
    let for_metric = |metric| {
        let ((resource, container), target) = resource_target(metric)?;
        let current = reading(&status, &(resource, container))?;
        let value =
            |quantity: &Option<Quantity>| Some(amount(resource, quantity.as_ref()?)? as f64);
        let mean = value(&current.average_value)?;
        if target.average_utilization.is_some() {
            return Some(0);
        }
        Some((f64::from(replicas) * mean / value(&target.average_value)?).ceil() as u32)
    };
    let needed = match status.desired_replicas.unsigned_abs() {
        desired if desired > tuning.min_replicas() => Some(desired),
        // Of any other metric it is only known that it calls for no more than there are.
        desired => spec
            .metrics
            .iter()
            .flatten()
            .map(|it| for_metric(it).unwrap_or(desired).min(desired))
            .max(),
    };
    let max_replicas = spec.max_replicas.unsigned_abs();
    let can_vary = tuning.written_min < max_replicas;
    let needed = needed.filter(|_| replicas > 0 && !is_idle(&status));
    (can_vary && owner(&object.metadata).is_none()).then_some(Hpa {
        tuning,
        replicas,
        max_replicas,
        needed,
    })
}

fn scaling(object: &HorizontalPodAutoscaler) -> Option<Vec<Scaling>> {
    let spec = object.spec.as_ref()?;
    let (min, max) = (spec.min_replicas.unwrap_or(1), spec.max_replicas);
    let status = object.status.clone().unwrap_or_default();
    let replicas = [status.current_replicas.unwrap_or(0), status.desired_replicas];
    let position = if replicas.iter().all(|&count| count <= min) {
        Position::AtMin
    } else if replicas.iter().all(|&count| count >= max) {
        Position::AtMax
    } else {
        Position::Between
    };
    let metrics = spec.metrics.iter().flatten().filter_map(|metric| {
        let (subject, target) = resource_target(metric)?;
        let target_percent = target.average_utilization?.try_into().ok()?;
        let usage =
            reading(&status, &subject).and_then(|it| amount(subject.0, it.average_value.as_ref()?));
        Some(Scaling { resource: subject.0, container: subject.1, target_percent, usage, position })
    });
    (min < max).then(|| metrics.collect())
}

pub(super) fn resource_target(metric: &MetricSpec) -> Option<(Subject, &MetricTarget)> {
    match (&metric.resource, &metric.container_resource) {
        (Some(pod), _) => Some((subject(&pod.name, None)?, &pod.target)),
        (_, Some(one)) => Some((subject(&one.name, Some(&one.container))?, &one.target)),
        _ => None,
    }
}

/// Whether the HPA cannot work, as at zero replicas. It may still show its last figures.
fn is_idle(status: &HorizontalPodAutoscalerStatus) -> bool {
    let mut conditions = status.conditions.iter().flatten();
    conditions.any(|condition| condition.type_ == "ScalingActive" && condition.status == "False")
}

fn reading<'a>(
    status: &'a HorizontalPodAutoscalerStatus,
    of: &Subject,
) -> Option<&'a MetricValueStatus> {
    let read = |metric: &'a MetricStatus| match (&metric.resource, &metric.container_resource) {
        (Some(pod), _) => Some((subject(&pod.name, None)?, &pod.current)),
        (_, Some(one)) => Some((subject(&one.name, Some(&one.container))?, &one.current)),
        _ => None,
    };
    let mut all = status.current_metrics.iter().flatten().filter_map(read);
    all.find(|(subject, _)| subject == of && !is_idle(status)).map(|(_, current)| current)
}

fn subject(resource: &str, container: Option<&str>) -> Option<Subject> {
    let known =
        [Resource::Cpu, Resource::Memory].into_iter().find(|known| known.to_string() == resource);
    Some((known?, container.map(Into::into)))
}

/// Parses a quantity into millicores or bytes.
pub(super) fn amount(resource: Resource, Quantity(text): &Quantity) -> Option<u64> {
    match resource {
        Resource::Cpu => text.parse().ok().map(|Millicores(count)| count),
        Resource::Memory => text.parse().ok().map(|Bytes(count)| count),
    }
}

#[cfg(test)]
mod tests {
    use headroom_sizing::facts::WorkloadKind;

    use super::*;
    use crate::native::yaml;

    fn scaling_of(bounds: &str, status: &str) -> Vec<Scaling> {
        let object = yaml(&format!(
            "
            spec: {{{bounds}, scaleTargetRef: {{kind: Deployment, name: web}}, metrics: [
              {{type: External, external: {{metric: {{name: s0-queue}}, target: {{type: AverageValue, averageValue: '5'}}}}}},
              {{type: Resource, resource: {{name: cpu, target: {{type: AverageValue, averageValue: 1m}}}}}},
              {{type: ContainerResource, containerResource: {{name: memory, container: app, target: {{type: Utilization, averageUtilization: 70}}}}}}
            ]}}
            status: {{{status}, currentMetrics: [
              {{type: ''}},
              {{type: ContainerResource, containerResource: {{name: memory, container: app, current: {{averageValue: 1000333m}}}}}}
            ]}}
            "
        ));
        scaling(&object).unwrap_or_default()
    }

    #[test]
    fn only_utilisation_counts_and_only_while_replicas_can_vary() {
        let at_max = "currentReplicas: 5, desiredReplicas: 5";
        let expected = Scaling {
            resource: Resource::Memory,
            container: Some("app".into()),
            target_percent: 70,
            usage: Some(1001),
            position: Position::AtMax,
        };
        assert_eq!(scaling_of("maxReplicas: 5", at_max), [expected]);
        assert_eq!(scaling_of("minReplicas: 5, maxReplicas: 5", at_max), []);
    }

    #[test]
    fn an_autoscaler_that_is_leaving_a_bound_is_not_at_it() {
        let position = |status| scaling_of("maxReplicas: 5", status)[0].position;
        assert_eq!(position("currentReplicas: 1, desiredReplicas: 1"), Position::AtMin);
        assert_eq!(position("currentReplicas: 1, desiredReplicas: 2"), Position::Between);
        assert_eq!(position("currentReplicas: 5, desiredReplicas: 4"), Position::Between);
    }

    #[test]
    fn at_zero_replicas_the_last_usage_is_not_believed() {
        let idle = "desiredReplicas: 0, conditions: [{type: ScalingActive, status: 'False'}]";
        assert_eq!(scaling_of("maxReplicas: 5", idle)[0].usage, None);
    }

    #[test]
    fn the_replicas_that_are_needed_may_be_fewer_than_the_minimum_only_by_a_resource_metric() {
        const CPU: &str = "{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 200m}}}";
        let needed = |metrics: &str, desired: u32| {
            let object = yaml(&format!(
                "
                spec: {{minReplicas: 10, maxReplicas: 20, metrics: [{metrics}]}}
                status: {{currentReplicas: 10, desiredReplicas: {desired}, currentMetrics: [
                  {{type: Resource, resource: {{name: cpu, current: {{averageValue: 50m}}}}}}]}}
                "
            ));
            hpa(&object, Tunable::of(&object).unwrap().facts).unwrap().needed
        };
        assert_eq!([needed(CPU, 10), needed(CPU, 14)], [Some(3), Some(14)]);
        assert_eq!(needed(&format!("{CPU}, {{type: External}}"), 10), Some(10));
    }

    #[test]
    fn a_vertical_autoscaler_conflicts_unless_it_is_off_and_boosts_nothing() {
        let target = |policy: &str| {
            let spec = format!("{{targetRef: {{kind: Deployment, name: web}}, {policy}}}");
            vertical(&yaml(&format!("{{metadata: {{}}, spec: {spec}}}"))).map(|(id, _)| id.kind)
        };
        assert_eq!(target(""), Some(WorkloadKind::Deployment));
        assert_eq!(target("updatePolicy: {updateMode: Initial}"), Some(WorkloadKind::Deployment));
        let off = |rest: &str| target(&format!("updatePolicy: {{updateMode: 'Off'}}, {rest}"));
        let container =
            |fields| format!("resourcePolicy: {{containerPolicies: [{{}}, {{{fields}}}]}}");
        let boost = "startupBoost: {cpu: {type: Factor, factor: 2}}";
        assert_eq!(off(&container("containerName: app")), None);
        assert_eq!(off(boost), Some(WorkloadKind::Deployment));
        assert_eq!(off(&container(boost)), Some(WorkloadKind::Deployment));
    }
}
