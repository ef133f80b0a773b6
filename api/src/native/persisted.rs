//! A pod template that Headroom has written sizes into, and the user's own sizes beside them.
//!
//! [`Originals`] is an annotation of the template, so each pod made from it has it too.

use std::collections::BTreeMap;

use headroom_model::{Allotment, Amount, ContainerName, Size, SmallMap};
use headroom_sizing::{
    facts::ContainerFacts,
    record::{ChangeId, ContainerRecord, PodRecord},
};
use k8s_openapi::api::core::v1::{PodTemplateSpec, ResourceRequirements};
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    lookup,
    resources::{effective_size, lasting_containers, size, write_changes},
};

const ANNOTATION: &str = "headroom.dev/original";

/// The annotation's JSON: for each container, what the user wrote and what Headroom wrote over it.
#[derive(Default, Deserialize)]
pub(super) struct Originals {
    /// The change that was written.
    pub(super) change: String,
    containers: BTreeMap<ContainerName, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    original: ResourceRequirements,
    written: ResourceRequirements,
}

impl Originals {
    pub(super) fn read(metadata: Option<&ObjectMeta>) -> Option<Self> {
        serde_json::from_str(lookup(metadata?.annotations.as_ref(), ANNOTATION)?).ok()
    }

    /// The user's size of a container. A resource that is not as Headroom wrote it has been edited,
    /// and is its own original.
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

    /// Makes an undo record for a pod that has only this annotation.
    pub(super) fn record(&self, containers: &[ContainerFacts]) -> PodRecord {
        let entry = |ContainerFacts { name, spec, .. }: &ContainerFacts| {
            let original = self.original(name.as_str(), *spec);
            (name.clone(), ContainerRecord { original, ..ContainerRecord::untouched(*spec) })
        };
        PodRecord { containers: containers.iter().map(entry).collect(), ..PodRecord::default() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the template is left as it is; mend or remove its annotation {ANNOTATION}: {0}")]
pub struct DamagedAnnotation(#[from] serde_json::Error);

/// The strategic patch that gives a template these sizes, and keeps the user's own in the
/// annotation. With no `change`, it removes the annotation.
pub fn template_patch(
    template: &PodTemplateSpec,
    change: Option<ChangeId>,
    sizes: &SmallMap<ContainerName, Size>,
) -> Result<Value, DamagedAnnotation> {
    let metadata = template.metadata.as_ref();
    let annotation =
        metadata.and_then(|metadata| lookup(metadata.annotations.as_ref(), ANNOTATION));
    // To write over a damaged one would lose the user's sizes for good.
    let originals: Originals =
        annotation.map(|text| serde_json::from_str(text)).transpose()?.unwrap_or_default();
    let (mut lists, mut entries) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for (container, role) in template.spec.iter().flat_map(lasting_containers) {
        let present = effective_size(container);
        let original = originals.original(&container.name, present);
        let wanted = sizes.get(container.name.as_str()).copied().unwrap_or(original);
        if wanted != original {
            let entry =
                json!({"original": requirements(&original), "written": requirements(&wanted)});
            entries.insert(&container.name, entry);
        }
        if wanted != present {
            let mut entry = json!({"name": container.name});
            write_changes(&mut entry["resources"], &size(container.resources.as_ref()), &wanted);
            lists.entry(role.list().unwrap_or_default()).or_default().push(entry);
        }
    }
    let annotation =
        change.map(|id| json!({"change": id.to_string(), "containers": entries}).to_string());
    Ok(json!({"metadata": {"annotations": {ANNOTATION: annotation}}, "spec": lists}))
}

fn requirements(size: &Size) -> Value {
    let mut resources = json!({});
    write_changes(&mut resources, &Size::default(), size);
    resources
}

#[cfg(test)]
mod tests {
    use headroom_model::Timestamp;

    use super::*;
    use crate::native::yaml;

    fn template(metadata: &Value, resources: &str) -> PodTemplateSpec {
        yaml(&format!(
            "{{metadata: {metadata}, spec: {{containers: [{{name: app, resources: {resources}}}]}}}}"
        ))
    }

    fn patch(
        template: &PodTemplateSpec,
        is_change: bool,
        resources: &str,
    ) -> Result<Value, DamagedAnnotation> {
        let sizes = [("app".into(), size(Some(&yaml(resources))))].into();
        template_patch(template, is_change.then_some(ChangeId(Timestamp::default())), &sizes)
    }

    const RESOURCES: &str = "/spec/containers/0/resources";

    #[test]
    fn a_resource_that_the_user_edits_afterwards_is_its_own_original() {
        let users = template(&json!({}), "{requests: {cpu: 500m, memory: 512Mi}}");
        let written = patch(&users, true, "requests: {cpu: 200m, memory: 256Mi}").unwrap();
        let edited = template(&written["metadata"], "{requests: {cpu: 200m, memory: 2Gi}}");
        let restored = template_patch(&edited, None, &SmallMap::default()).unwrap();
        assert_eq!(restored.pointer(RESOURCES).unwrap(), &json!({"requests": {"cpu": "500m"}}));
        assert_eq!(restored["metadata"]["annotations"], json!({ANNOTATION: null}));
    }

    #[test]
    fn an_annotation_of_release_0_1_still_leads_back_to_the_users_sizes() {
        let note = r#"{"change":"0","containers":{"app":{
            "original":{"requests":{"cpu":"500m"}},"written":{"requests":{"cpu":"200m"}}}}}"#;
        let metadata = json!({"annotations": {"headroom.dev/original": note}});
        let restored = template_patch(
            &template(&metadata, "{requests: {cpu: 200m}}"),
            None,
            &SmallMap::default(),
        );
        assert_eq!(restored.unwrap().pointer(RESOURCES).unwrap()["requests"]["cpu"], "500m");
    }

    #[test]
    fn a_damaged_annotation_is_not_written_over() {
        let metadata = json!({"annotations": {ANNOTATION: r#"{"change":"0","contai"#}});
        let damaged = template(&metadata, "{requests: {cpu: 200m}}");
        assert!(patch(&damaged, true, "requests: {cpu: 100m}").is_err());
    }
}
