//! An HPA that has opted in to having its utilisation targets turned into absolute ones.

use headroom_model::{Bytes, ContainerName, Millicores, Resource, Size};
use headroom_sizing::facts::Version;
use k8s_openapi::{
    api::autoscaling::v2::{HorizontalPodAutoscaler, MetricSpec, MetricTarget},
    apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    autoscaler::{Subject, amount, resource_target},
    lookup, owner, version,
};

const OPT_IN: &str = "headroom.dev/auto-tune";
const NOTES: &str = "headroom.dev/tuned";

pub type Originals = std::collections::BTreeMap<ContainerName, Size>;

#[derive(Clone, Debug, PartialEq)]
pub struct Tunable {
    pub opted_in: bool,
    version: Version,
    metrics: Vec<MetricSpec>,
    notes: Vec<Note>,
}

/// One target that was replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Note {
    resource: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    container: Option<ContainerName>,
    average_utilization: i32,
    average_value: Quantity,
}

impl Note {
    /// Any other target is the user's edit.
    fn describes(&self, (resource, container): &Subject, target: &MetricTarget) -> bool {
        let read = |quantity| amount(*resource, quantity);
        (resource.to_string(), container) == (self.resource.clone(), &self.container)
            && target.average_utilization.is_none()
            && target.average_value.as_ref().and_then(read) == read(&self.average_value)
    }
}

impl Tunable {
    /// `None` for one that is neither to be tuned nor restored, or whose notes cannot be read.
    pub(super) fn of(object: &HorizontalPodAutoscaler) -> Option<Self> {
        let metadata = &object.metadata;
        // One that has an owner, as KEDA's has, would be written back at once.
        let opted_in = lookup(metadata.annotations.as_ref(), OPT_IN).is_some_and(|it| it == "true")
            && owner(metadata).is_none();
        let notes = match lookup(metadata.annotations.as_ref(), NOTES) {
            Some(text) => serde_json::from_str(text).ok()?,
            None => opted_in.then(Vec::new)?,
        };
        let metrics = object.spec.as_ref()?.metrics.clone()?;
        Some(Self { opted_in, version: version(object), metrics, notes })
    }

    /// The merge patch that tunes it for these requests or, with none, restores it. `None` if it
    /// is so already.
    pub fn patch(&self, originals: Option<&Originals>) -> Option<Value> {
        let (mut metrics, mut notes) = (self.metrics.clone(), Vec::new());
        for metric in &mut metrics {
            let Some((subject, target)) = resource_target(metric) else { continue };
            let earlier = self.notes.iter().find(|note| note.describes(&subject, target));
            let percent = earlier.map(|note| note.average_utilization);
            let Some(percent) = percent.or(target.average_utilization) else { continue };
            let note = originals.and_then(|sizes| note(&subject, percent, sizes));
            if note.as_ref() != earlier {
                retarget(metric, percent, note.as_ref());
            }
            notes.extend(note);
        }
        let text = (!notes.is_empty()).then(|| json!(notes).to_string());
        (metrics != self.metrics || notes != self.notes).then(|| {
            json!({
                "metadata": {"resourceVersion": self.version.0.to_string(), "annotations": {NOTES: text}},
                "spec": {"metrics": metrics},
            })
        })
    }
}

/// `None` where a request is missing, since utilisation then has no meaning.
fn note((resource, container): &Subject, percent: i32, originals: &Originals) -> Option<Note> {
    let covered =
        originals.iter().filter(|(name, _)| container.as_ref().is_none_or(|it| it == *name));
    let mut requests = covered.map(|(_, size)| match resource {
        Resource::Cpu => size.cpu.request.map(|Millicores(count)| count),
        Resource::Memory => size.memory.request.map(|Bytes(count)| count),
    });
    let total = requests.try_fold(0_u64, |sum, request| sum.checked_add(request?))?;
    let value = total.checked_mul(percent.try_into().ok()?)?.div_ceil(100);
    let text = match resource {
        Resource::Cpu => Millicores(value).to_string(),
        Resource::Memory => Bytes(value).to_string(),
    };
    (value > 0).then(|| Note {
        resource: resource.to_string(),
        container: container.clone(),
        average_utilization: percent,
        average_value: Quantity(text),
    })
}

fn retarget(metric: &mut MetricSpec, percent: i32, note: Option<&Note>) {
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
    use headroom_model::Allotment;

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

    fn requests(millicores: [u64; 2]) -> Originals {
        let size = |it| Size { cpu: Allotment::request_only(Millicores(it)), ..Size::default() };
        ["app".into(), "proxy".into()].into_iter().zip(millicores.map(size)).collect()
    }

    const HALF: &str = "type: Utilization, averageUtilization: 50";
    const TARGET: &str = "/spec/metrics/0/resource/target";

    #[test]
    fn a_note_of_release_0_1_still_leads_back_to_the_users_target() {
        let note = r#"[{"resource":"cpu","averageUtilization":50,"averageValue":"1"}]"#;
        let tuned =
            tunable(&json!({"headroom.dev/tuned": note}), "type: AverageValue, averageValue: '1'");
        let restored = tuned.unwrap().patch(None).unwrap();
        assert_eq!(restored.pointer(TARGET).unwrap()["averageUtilization"], 50);
    }

    #[test]
    fn the_threshold_follows_the_original_requests_and_the_users_own_edit_is_never_undone() {
        assert_eq!(tunable(&json!({}), HALF), None);
        let fresh = tunable(&json!({OPT_IN: "true"}), HALF).unwrap();
        let patch = fresh.patch(Some(&requests([1900, 100]))).unwrap();
        assert_eq!(patch.pointer(TARGET).unwrap()["averageValue"], Millicores(1000).to_string());

        let notes = &patch["metadata"]["annotations"];
        let tuned = tunable(notes, "type: AverageValue, averageValue: '1'").unwrap();
        assert_eq!(tuned.patch(Some(&requests([1900, 100]))), None);
        let moved = tuned.patch(Some(&requests([500, 100]))).unwrap();
        assert_eq!(moved.pointer(TARGET).unwrap()["averageValue"], "300m");
        assert_eq!(tuned.patch(None).unwrap().pointer(TARGET).unwrap()["averageUtilization"], 50);

        let edited = tunable(notes, "type: AverageValue, averageValue: 700m").unwrap();
        let patch = edited.patch(None).unwrap();
        assert_eq!(patch.pointer(TARGET).unwrap()["averageValue"], "700m");
        assert_eq!(patch["metadata"]["annotations"], json!({NOTES: null}));
    }
}
