//! An admission as a JSON patch.
//!
//! A patch that does not apply fails the pod's creation whatever the failure policy, so this one
//! only sets whole members of objects that are there.

use headroom_api::{native, pod_record};
use headroom_sizing::engine::Admission;
use json_patch::Patch;
use serde_json::{Value, json};

pub(super) fn of(pod: &Value, admission: &Admission) -> Option<Patch> {
    let set = |path: String, value| json!({"op": "add", "path": path, "value": value});
    let mut patch = Vec::new();
    for resize in &admission.resize {
        let holder = match resize.role.list() {
            Some(list) => {
                let mut containers = pod["spec"][list].as_array()?.iter();
                let index = containers.position(|it| it["name"] == resize.name.as_str())?;
                format!("/spec/{list}/{index}")
            }
            None => "/spec".into(),
        };
        let mut resources = pod.pointer(&holder)?["resources"].clone();
        native::write_changes(&mut resources, &resize.from, &resize.to);
        patch.push(set(format!("{holder}/resources"), resources));
    }
    let mut annotations = pod["metadata"]["annotations"].clone();
    for (key, text) in pod_record::write_for_new(&admission.record) {
        annotations[key] = text.into();
    }
    patch.push(set("/metadata/annotations".into(), annotations));
    serde_json::from_value(patch.into()).ok()
}

#[cfg(test)]
mod tests {
    use headroom_model::{Allotment, Millicores, Size};
    use headroom_sizing::{facts::Role, outcome::ContainerResize, record::PodRecord};

    use super::*;
    use headroom_testkit::cluster::yaml;

    #[test]
    fn a_sidecars_other_values_and_the_pods_other_annotations_are_kept() {
        let pod: Value = yaml(
            "
            metadata: {annotations: {team: blue}}
            spec:
              initContainers:
              - {name: migrate}
              - {name: proxy, resources: {requests: {cpu: '0.1', memory: 1G}, novelty: kept}}
            ",
        );
        let cpu = |request| Size {
            cpu: Allotment { request: Some(Millicores(request)), limit: None },
            ..Size::default()
        };
        let resize = ContainerResize {
            name: "proxy".into(),
            role: Role::Sidecar,
            from: cpu(100),
            to: cpu(50),
        };
        let admission = Admission { resize: vec![resize], record: PodRecord::default() };
        let patch = json!(of(&pod, &admission).unwrap());
        assert_eq!(patch[0]["path"], "/spec/initContainers/1/resources");
        let expected: Value = yaml("{requests: {cpu: 50m, memory: 1G}, novelty: kept}");
        assert_eq!(patch[0]["value"], expected);
        assert_eq!(patch[1]["value"]["team"], "blue");
        assert!(patch[1]["value"][pod_record::ANNOTATION].is_string());
    }
}
