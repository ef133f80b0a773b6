//! The values of an HPA that Headroom may tune, and the annotations that keep the user's own.

use headroom_model::{Bytes, ContainerName, Millicores, Resource};
use headroom_sizing::facts::{HpaTarget, TunableHpa, Version};
use k8s_openapi::{
    api::autoscaling::v2::{HorizontalPodAutoscaler, MetricSpec, MetricTarget},
    apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    ObjectKey,
    autoscaler::{Subject, amount, resource_target},
    lookup, owner, version,
};

const OPT_IN: &str = "headroom.dev/auto-tune";
const TUNED: &str = "headroom.dev/tuned";
const TUNED_MIN: &str = "headroom.dev/tuned-min-replicas";

/// The facts of such an HPA, with what is needed to patch it.
#[derive(Clone, Debug, PartialEq)]
pub struct Tunable {
    pub facts: TunableHpa,
    version: Version,
    metrics: Vec<MetricSpec>,
    /// For each of the targets, which of the metrics it is.
    positions: Vec<usize>,
    has_notes: bool,
}

/// The `headroom.dev/tuned-min-replicas` annotation.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct TunedMin {
    from: u32,
    to: u32,
}

/// An entry of the `headroom.dev/tuned` annotation: a target that was replaced, and by what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TunedTarget {
    resource: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    container: Option<ContainerName>,
    average_utilization: i32,
    average_value: Quantity,
}

impl TunedTarget {
    /// Whether this is the target that Headroom wrote. Any other is the user's edit.
    fn describes(&self, (resource, container): &Subject, target: &MetricTarget) -> bool {
        let read = |quantity| amount(*resource, quantity);
        (resource.to_string(), container) == (self.resource.clone(), &self.container)
            && target.average_utilization.is_none()
            && target.average_value.as_ref().and_then(read) == read(&self.average_value)
    }
}

impl Tunable {
    /// Reads an HPA. It is `None` for one whose annotation of targets cannot be read.
    pub(super) fn of(object: &HorizontalPodAutoscaler) -> Option<Self> {
        let metadata = &object.metadata;
        // One that has an owner, as KEDA's has, would be written back at once.
        let opted_in = lookup(metadata.annotations.as_ref(), OPT_IN)
            .is_some_and(|value| value == "true")
            && owner(metadata).is_none();
        let [of_targets, of_min] =
            [TUNED, TUNED_MIN].map(|key| lookup(metadata.annotations.as_ref(), key));
        let notes: Vec<TunedTarget> =
            serde_json::from_str(of_targets.map_or("[]", String::as_str)).ok()?;
        let spec = object.spec.as_ref()?;
        let (metrics, min) = (spec.metrics.clone()?, spec.min_replicas.unwrap_or(1).unsigned_abs());
        let lowered = of_min.and_then(|text| serde_json::from_str::<TunedMin>(text).ok());
        let lowered = lowered.filter(|note| note.to == min && note.from > min);
        let target = |(position, metric)| {
            let (subject, target) = resource_target(metric)?;
            let note = notes.iter().find(|note| note.describes(&subject, target));
            let percent =
                note.map(|note| note.average_utilization).or(target.average_utilization)?;
            let (resource, container) = subject;
            let tuned_to = note.and_then(|note| amount(resource, &note.average_value));
            Some((
                position,
                HpaTarget { resource, container, percent: percent.try_into().ok()?, tuned_to },
            ))
        };
        let (positions, targets): (_, Vec<_>) =
            metrics.iter().enumerate().filter_map(target).unzip();
        let facts = TunableHpa {
            name: ObjectKey::of(object).name,
            opted_in,
            written_min: lowered.map_or(min, |note| note.from),
            lowered_min: lowered.map(|note| note.to),
            has_stale_note: lowered.is_some() != of_min.is_some()
                || targets.iter().filter_map(|target| target.tuned_to).count() != notes.len(),
            targets,
        };
        let has_notes = of_targets.or(of_min).is_some();
        Some(Self { facts, version: version(object), metrics, positions, has_notes })
    }

    /// Whether it is to be tuned or restored.
    pub(super) const fn is_headrooms(&self) -> bool {
        self.facts.opted_in || self.has_notes
    }

    /// The merge patch that gives each target this mean, and the HPA this minimum. `None` restores
    /// the user's value.
    pub fn patch(&self, means: &[Option<u64>], min_replicas: Option<u32>) -> Value {
        let (mut metrics, mut notes) = (self.metrics.clone(), Vec::new());
        for ((&position, target), &mean) in
            self.positions.iter().zip(&self.facts.targets).zip(means)
        {
            let percent = target.percent.cast_signed();
            let note = mean.map(|mean| TunedTarget {
                resource: target.resource.to_string(),
                container: target.container.clone(),
                average_utilization: percent,
                average_value: Quantity(match target.resource {
                    Resource::Cpu => Millicores(mean).to_string(),
                    Resource::Memory => Bytes(mean).to_string(),
                }),
            });
            if mean != target.tuned_to {
                retarget(&mut metrics[position], percent, note.as_ref());
            }
            notes.extend(note);
        }
        let text = (!notes.is_empty()).then(|| json!(notes).to_string());
        let from = self.facts.written_min;
        let of_min = min_replicas.map(|to| json!(TunedMin { from, to }).to_string());
        let mut patch = json!({
            "metadata": {
                "resourceVersion": self.version.0.to_string(),
                "annotations": {TUNED: text, TUNED_MIN: of_min},
            },
            "spec": {"metrics": metrics},
        });
        if min_replicas != self.facts.lowered_min {
            patch["spec"]["minReplicas"] = min_replicas.unwrap_or(from).into();
        }
        patch
    }
}

fn retarget(metric: &mut MetricSpec, percent: i32, note: Option<&TunedTarget>) {
    let new = MetricTarget {
        type_: if note.is_some() { "AverageValue" } else { "Utilization" }.into(),
        average_utilization: note.is_none().then_some(percent),
        average_value: note.map(|note| note.average_value.clone()),
        value: None,
    };
    match (&mut metric.resource, &mut metric.container_resource) {
        (Some(pod), _) => pod.target = new,
        (_, Some(one)) => one.target = new,
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::native::yaml;

    fn tunable(annotations: &Value, target: &str) -> Option<Tunable> {
        Tunable::of(&yaml(&format!(
            "
            metadata: {{annotations: {annotations}}}
            spec: {{metrics: [{{type: Resource, resource: {{name: cpu, target: {{{target}}}}}}}]}}
            "
        )))
    }

    const HALF: &str = "type: Utilization, averageUtilization: 50";
    const TARGET: &str = "/spec/metrics/0/resource/target";

    #[test]
    fn a_note_of_release_0_1_still_leads_back_to_the_users_target() {
        let note = r#"[{"resource":"cpu","averageUtilization":50,"averageValue":"1"}]"#;
        let tuned =
            tunable(&json!({"headroom.dev/tuned": note}), "type: AverageValue, averageValue: '1'");
        let restored = tuned.unwrap().patch(&[None], None);
        assert_eq!(restored.pointer(TARGET).unwrap()["averageUtilization"], 50);
    }

    #[test]
    fn a_tuned_target_is_read_back_and_the_users_own_edit_is_never_undone() {
        assert!(!tunable(&json!({}), HALF).unwrap().is_headrooms());
        let patch = tunable(&json!({OPT_IN: "true"}), HALF).unwrap().patch(&[Some(1000)], None);
        assert_eq!(patch.pointer(TARGET).unwrap()["averageValue"], Millicores(1000).to_string());

        let notes = &json!({TUNED: patch["metadata"]["annotations"][TUNED]});
        let tuned = tunable(notes, "type: AverageValue, averageValue: 1000m").unwrap();
        let [target] = &tuned.facts.targets[..] else { panic!("{tuned:?}") };
        assert_eq!(
            (target.percent, target.tuned_to, tuned.facts.has_stale_note),
            (50, Some(1000), false)
        );

        let edited = tunable(notes, "type: AverageValue, averageValue: 700m").unwrap();
        assert!(edited.facts.targets.is_empty() && edited.facts.has_stale_note);
        let patch = edited.patch(&[], None);
        assert_eq!(patch.pointer(TARGET).unwrap()["averageValue"], "700m");
        assert_eq!(patch["metadata"]["annotations"], json!({TUNED: null, TUNED_MIN: null}));
    }

    #[test]
    fn a_lowered_minimum_leads_back_to_the_users_unless_they_have_edited_it() {
        let with = |annotations: &Value, min: u32| {
            let object = json!({
                "metadata": {"annotations": annotations},
                "spec": {"minReplicas": min, "metrics": []},
            });
            Tunable::of(&serde_json::from_value(object).unwrap()).unwrap()
        };
        let patch = with(&json!({}), 10).patch(&[], Some(5));
        assert_eq!(patch["spec"]["minReplicas"], 5);
        let notes = json!({TUNED_MIN: patch["metadata"]["annotations"][TUNED_MIN]});
        assert_eq!(with(&notes, 5).patch(&[], None)["spec"]["minReplicas"], 10);

        let edited = with(&notes, 7);
        assert_eq!((edited.facts.written_min, edited.facts.has_stale_note), (7, true));
        assert_eq!(edited.patch(&[], None)["spec"].get("minReplicas"), None);
    }
}
