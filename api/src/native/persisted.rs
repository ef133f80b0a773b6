//! A pod template that Headroom has written sizes into, and the user's own sizes beside them.
//!
//! The note is an annotation of the template, so each pod made from it has it too.

use std::collections::BTreeMap;

use headroom_model::{Allotment, Amount, Bytes, ContainerName, Millicores, Size};
use headroom_sizing::{
    facts::ContainerFacts,
    record::{Change, ContainerRecord, PodRecord, Slot},
};
use k8s_openapi::api::core::v1::{PodTemplateSpec, ResourceRequirements};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    lookup,
    resources::{effective_size, lasting_containers, size, write_changes},
};

const ANNOTATION: &str = "headroom.dev/original";

#[derive(Default, Deserialize)]
pub(super) struct Persisted {
    /// The change that was written.
    pub(super) change: String,
    containers: BTreeMap<ContainerName, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    original: ResourceRequirements,
    written: ResourceRequirements,
}

impl Persisted {
    pub(super) fn read(metadata: Option<&ObjectMeta>) -> Option<Self> {
        serde_json::from_str(lookup(metadata?.annotations.as_ref(), ANNOTATION)?).ok()
    }

    /// A resource that is not as Headroom wrote it has been edited, and is its own original.
    pub(super) fn original(&self, container: &str, present: Size) -> Size {
        fn pick<A: Amount>(original: &Size, written: &Size, present: &Size) -> Allotment<A> {
            A::of(if A::of(written) == A::of(present) { original } else { present })
        }
        let Some(entry) = self.containers.get(container) else { return present };
        let (original, written) = (size(Some(&entry.original)), size(Some(&entry.written)));
        Size {
            cpu: pick(&original, &written, &present),
            memory: pick(&original, &written, &present),
        }
    }

    /// The undo record of a pod that has none but this.
    pub(super) fn record(&self, containers: &[ContainerFacts]) -> PodRecord {
        let entry = |ContainerFacts { name, spec, .. }: &ContainerFacts| {
            let original = self.original(name.as_str(), *spec);
            (name.clone(), ContainerRecord { original, ..ContainerRecord::untouched(*spec) })
        };
        PodRecord { containers: containers.iter().map(entry).collect(), change: None }
    }
}

/// The strategic patch that gives a template the change's sizes or, with none, the user's again.
/// `None` if no size would differ, since any patch starts a rollout.
pub fn template_patch(template: &PodTemplateSpec, change: Option<&Change>) -> Option<Value> {
    let note =
        template.metadata.as_ref().and_then(|it| lookup(it.annotations.as_ref(), ANNOTATION));
    // To write over it would lose the user's sizes for good.
    let persisted = note.map_or_else(|| Ok(Persisted::default()), |it| serde_json::from_str(it));
    let persisted = persisted.ok()?;
    let (mut lists, mut entries) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for (container, sidecar) in lasting_containers(template.spec.as_ref()?) {
        let present = effective_size(container);
        let original = persisted.original(&container.name, present);
        let slot = Slot { container: container.name.as_str().into(), class: None };
        let planned = change.and_then(|change| change.sizes.get(&slot)).unwrap_or(&original);
        let wanted = Size {
            cpu: same_shape::<Millicores>(&original, planned),
            memory: same_shape::<Bytes>(&original, planned),
        };
        if wanted != original {
            let entry = json!({"original": spelled(&original), "written": spelled(&wanted)});
            entries.insert(&container.name, entry);
        }
        if wanted != present {
            let mut entry = json!({"name": container.name});
            write_changes(&mut entry["resources"], &size(container.resources.as_ref()), &wanted);
            lists
                .entry(if sidecar { "initContainers" } else { "containers" })
                .or_default()
                .push(entry);
        }
    }
    let note = change.map(|it| json!({"change": it.id.to_string(), "containers": entries}));
    let annotations = json!({ANNOTATION: note.map(|note| note.to_string())});
    (!lists.is_empty()).then(|| json!({"metadata": {"annotations": annotations}, "spec": lists}))
}

/// A value that the template lacks comes from a LimitRange, and might not suit the new other one.
fn same_shape<A: Amount>(original: &Size, planned: &Size) -> Allotment<A> {
    let shape = |size| (A::of(size).request.is_some(), A::of(size).limit.is_some());
    A::of(if shape(original) == shape(planned) { planned } else { original })
}

fn spelled(size: &Size) -> Value {
    let mut resources = json!({});
    write_changes(&mut resources, &Size::default(), size);
    resources
}

#[cfg(test)]
mod tests {
    use headroom_model::Timestamp;
    use headroom_sizing::record::ChangeId;

    use super::*;
    use crate::native::yaml;

    fn template(metadata: &Value, resources: &str) -> PodTemplateSpec {
        yaml(&format!(
            "{{metadata: {metadata}, spec: {{containers: [{{name: app, resources: {resources}}}]}}}}"
        ))
    }

    fn change(resources: &str) -> Change {
        let slot = Slot { container: "app".into(), class: None };
        Change {
            id: ChangeId(Timestamp::default()),
            sizes: [(slot, size(Some(&yaml(resources))))].into(),
        }
    }

    const RESOURCES: &str = "/spec/containers/0/resources";

    #[test]
    fn a_resource_that_the_user_edits_afterwards_is_not_restored() {
        let users = template(&json!({}), "{requests: {cpu: 500m, memory: 512Mi}}");
        let patch = template_patch(&users, Some(&change("requests: {cpu: 200m, memory: 256Mi}")));
        let edited = template(&patch.unwrap()["metadata"], "{requests: {cpu: 200m, memory: 2Gi}}");
        let restored = template_patch(&edited, None).unwrap();
        assert_eq!(restored.pointer(RESOURCES).unwrap(), &json!({"requests": {"cpu": "500m"}}));
        assert_eq!(restored["metadata"]["annotations"], json!({ANNOTATION: null}));
    }

    #[test]
    fn a_note_of_release_0_1_still_leads_back_to_the_users_sizes() {
        let note = r#"{"change":"0","containers":{"app":{
            "original":{"requests":{"cpu":"500m"}},"written":{"requests":{"cpu":"200m"}}}}}"#;
        let metadata = json!({"annotations": {"headroom.dev/original": note}});
        let restored = template_patch(&template(&metadata, "{requests: {cpu: 200m}}"), None);
        assert_eq!(restored.unwrap().pointer(RESOURCES).unwrap()["requests"]["cpu"], "500m");
    }

    #[test]
    fn a_damaged_note_is_not_written_over() {
        let metadata = json!({"annotations": {ANNOTATION: r#"{"change":"0","contai"#}});
        let damaged = template(&metadata, "{requests: {cpu: 200m}}");
        assert_eq!(template_patch(&damaged, Some(&change("requests: {cpu: 100m}"))), None);
    }

    #[test]
    fn a_request_is_not_written_under_a_limit_that_the_template_does_not_set() {
        let users = template(&json!({}), "{requests: {cpu: 500m}}");
        let grown = change("{requests: {cpu: 900m}, limits: {cpu: 1800m}}");
        assert_eq!(template_patch(&users, Some(&grown)), None);
    }
}
