use headroom_model::{Allotment, Bytes, Millicores, Size};

use headroom_sizing::facts::Role;

use super::*;

#[test]
fn a_patch_names_only_what_changes_and_finds_a_sidecar_under_init_containers() {
    let from = Size {
        cpu: Allotment::request_only(Millicores(100)),
        memory: Allotment::new(Bytes::mib(64), Bytes::mib(128)),
    };
    let more_cpu = Size { cpu: Allotment::request_only(Millicores(250)), ..from };
    let more_memory = Size { memory: Allotment::new(Bytes::mib(64), Bytes::gib(1)), ..from };
    let resizes = [
        ContainerResize { name: "proxy".into(), role: Role::Sidecar, from, to: more_cpu },
        ContainerResize { name: "app".into(), role: Role::App, from, to: more_memory },
    ];
    let expected = json!({
        "metadata": {"resourceVersion": "7"},
        "spec": {
            "containers": [{"name": "app", "resources": {"limits": {"memory": "1Gi"}}}],
            "initContainers": [{"name": "proxy", "resources": {"requests": {"cpu": "250m"}}}],
        },
    });
    assert_eq!(resize_patch(Version(7), &resizes), expected);
}

#[test]
fn only_a_refusal_that_would_be_repeated_is_a_rejection() {
    let verdict = |code: u16, cause: &str| {
        let status = json!({"code": code, "details": {"causes": [{"reason": cause}]}});
        match failure(&CallError::Refused(serde_json::from_value(status).unwrap())) {
            WriteOutcome::Rejected(rejection) => format!("{:?}", rejection.kind),
            WriteOutcome::Unavailable(_) => "try again".into(),
            other => format!("{other:?}"),
        }
    };
    assert_eq!(verdict(403, "NodeCapacity"), "NodeCapacity");
    assert_eq!(verdict(403, ""), "Forbidden");
    assert_eq!(verdict(422, "FieldValueInvalid"), "Invalid");
    assert_eq!(verdict(404, ""), "Gone");
    assert_eq!([401, 429, 500, 503].map(|code| verdict(code, "")), ["try again"; 4]);
}
