//! A pod template that Headroom has written sizes into, and the user's own sizes beside them.
//!
//! The note is an annotation of the template, so each pod made from it has it too.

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

#[derive(Default, Deserialize)]
pub(super) struct Note {
    /// The change that was written.
    pub(super) change: String,
    containers: BTreeMap<ContainerName, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    original: ResourceRequirements,
    written: ResourceRequirements,
}

impl Note {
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

#[derive(Debug, thiserror::Error)]
#[error("the template is left as it is; mend or remove its annotation {ANNOTATION}: {0}")]
pub struct DamagedNote(#[from] serde_json::Error);

/// The strategic patch that gives a template these sizes, with a note of the user's own unless
/// there is no `change`.
pub fn template_patch(
    template: &PodTemplateSpec,
    change: Option<ChangeId>,
    sizes: &SmallMap<ContainerName, Size>,
) -> Result<Value, DamagedNote> {
    let metadata = template.metadata.as_ref();
    let note = metadata.and_then(|metadata| lookup(metadata.annotations.as_ref(), ANNOTATION));
    // To write over a damaged one would lose the user's sizes for good.
    let note: Note = note.map(|text| serde_json::from_str(text)).transpose()?.unwrap_or_default();
    let (mut lists, mut entries) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for (container, sidecar) in template.spec.iter().flat_map(lasting_containers) {
        let present = effective_size(container);
        let original = note.original(&container.name, present);
        let wanted = sizes.get(container.name.as_str()).copied().unwrap_or(original);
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
    let note =
        change.map(|id| json!({"change": id.to_string(), "containers": entries}).to_string());
    Ok(json!({"metadata": {"annotations": {ANNOTATION: note}}, "spec": lists}))
}

fn spelled(size: &Size) -> Value {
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
    ) -> Result<Value, DamagedNote> {
        let sizes = [("app".into(), size(Some(&yaml(resources))))].into();
        template_patch(template, is_change.then_some(ChangeId(Timestamp::default())), &sizes)
    }

    const RESOURCES: &str = "/spec/containers/0/resources";

    #[test]
    fn a_resource_that_the_user_edits_afterwards_is_its_own_original() {
        let users = template(&json!({}), "{requests: {cpu: 500m, memory: 512Mi}}");
        let written = patch(&users, true, "requests: {cpu: 200m, memory: 256Mi}").unwrap();
        let edited = template(&written["metadata"], "{requests: {cpu: 200m, memory: 2Gi}}");
        let restored = template_patch(&edited, None, &SmallMap::new()).unwrap();
        assert_eq!(restored.pointer(RESOURCES).unwrap(), &json!({"requests": {"cpu": "500m"}}));
        assert_eq!(restored["metadata"]["annotations"], json!({ANNOTATION: null}));
    }

    #[test]
    fn a_note_of_release_0_1_still_leads_back_to_the_users_sizes() {
        let note = r#"{"change":"0","containers":{"app":{
            "original":{"requests":{"cpu":"500m"}},"written":{"requests":{"cpu":"200m"}}}}}"#;
        let metadata = json!({"annotations": {"headroom.dev/original": note}});
        let restored =
            template_patch(&template(&metadata, "{requests: {cpu: 200m}}"), None, &SmallMap::new());
        assert_eq!(restored.unwrap().pointer(RESOURCES).unwrap()["requests"]["cpu"], "500m");
    }

    #[test]
    fn a_damaged_note_is_not_written_over() {
        let metadata = json!({"annotations": {ANNOTATION: r#"{"change":"0","contai"#}});
        let damaged = template(&metadata, "{requests: {cpu: 200m}}");
        assert!(patch(&damaged, true, "requests: {cpu: 100m}").is_err());
    }
}
