//! An HPA that has opted in to having its utilisation targets turned into absolute ones.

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

/// The facts of such an HPA, with what is needed to patch it.
#[derive(Clone, Debug, PartialEq)]
pub struct Tunable {
    pub facts: TunableHpa,
    version: Version,
    metrics: Vec<MetricSpec>,
    /// For each of the targets, which of the metrics it is.
    positions: Vec<usize>,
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
    /// Reads an HPA. It is `None` for one that is neither to be tuned nor restored, or whose
    /// annotation cannot be read.
    pub(super) fn of(object: &HorizontalPodAutoscaler) -> Option<Self> {
        let metadata = &object.metadata;
        // One that has an owner, as KEDA's has, would be written back at once.
        let opted_in = lookup(metadata.annotations.as_ref(), OPT_IN)
            .is_some_and(|value| value == "true")
            && owner(metadata).is_none();
        let notes: Vec<TunedTarget> = match lookup(metadata.annotations.as_ref(), TUNED) {
            Some(text) => serde_json::from_str(text).ok()?,
            None => opted_in.then(Vec::new)?,
        };
        let metrics = object.spec.as_ref()?.metrics.clone()?;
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
        let has_stale_note =
            targets.iter().filter_map(|target| target.tuned_to).count() != notes.len();
        let facts =
            TunableHpa { name: ObjectKey::of(object).name, opted_in, targets, has_stale_note };
        Some(Self { facts, version: version(object), metrics, positions })
    }

    /// The merge patch that gives each target this mean or, with none, the user's utilisation.
    pub fn patch(&self, means: &[Option<u64>]) -> Value {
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
        json!({
            "metadata": {"resourceVersion": self.version.0.to_string(), "annotations": {TUNED: text}},
            "spec": {"metrics": metrics},
        })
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
        let restored = tuned.unwrap().patch(&[None]);
        assert_eq!(restored.pointer(TARGET).unwrap()["averageUtilization"], 50);
    }

    #[test]
    fn a_tuned_target_is_read_back_and_the_users_own_edit_is_never_undone() {
        assert_eq!(tunable(&json!({}), HALF), None);
        let patch = tunable(&json!({OPT_IN: "true"}), HALF).unwrap().patch(&[Some(1000)]);
        assert_eq!(patch.pointer(TARGET).unwrap()["averageValue"], Millicores(1000).to_string());

        let notes = &patch["metadata"]["annotations"];
        let tuned = tunable(notes, "type: AverageValue, averageValue: 1000m").unwrap();
        let [target] = &tuned.facts.targets[..] else { panic!("{tuned:?}") };
        assert_eq!(
            (target.percent, target.tuned_to, tuned.facts.has_stale_note),
            (50, Some(1000), false)
        );

        let edited = tunable(notes, "type: AverageValue, averageValue: 700m").unwrap();
        assert!(edited.facts.targets.is_empty() && edited.facts.has_stale_note);
        let patch = edited.patch(&[]);
        assert_eq!(patch.pointer(TARGET).unwrap()["averageValue"], "700m");
        assert_eq!(patch["metadata"]["annotations"], json!({TUNED: null}));
    }
}
