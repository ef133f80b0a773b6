//! Policies as users of an earlier release have them. Their samples are never edited.

use std::time::Duration;

use headroom_api::{Defaults, Source, crds, resolve};
use headroom_model::{Bytes, Millicores, Ratio};
use headroom_sizing::settings::{Allowance, Mode, Reaction};
use headroom_testkit::cluster::yaml;
use serde_json::{Value, json};

use crate::fixtures::ATTUNE_POLICY;

pub(crate) fn documents() -> Vec<&'static str> {
    include_str!("../samples/policies-v1alpha1.yaml").split("\n---\n").collect()
}

/// The API server would drop, or refuse, a field or a word that its schema lacks.
fn assert_known(value: &Value, schema: &Value, path: &str) {
    assert!(schema.is_object(), "{path} is gone from the CRD");
    assert!(schema["enum"].as_array().is_none_or(|words| words.contains(value)), "{path}: {value}");
    for (name, field) in value.as_object().into_iter().flatten() {
        let known = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
        assert_known(field, known, &format!("{path}.{name}"));
    }
    for item in value.as_array().into_iter().flatten() {
        assert_known(item, &schema["items"], path);
    }
}

#[test]
fn every_field_is_still_in_its_crd() {
    let crds = crds();
    for object in documents().into_iter().chain([ATTUNE_POLICY]).map(yaml::<Value>) {
        let crd = crds.iter().find(|crd| object["kind"] == crd.spec.names.kind).unwrap();
        let version =
            crd.spec.versions.iter().find(|version| version.name == "v1alpha1" && version.served);
        let schema = json!(version.unwrap().schema);
        assert_known(&object["spec"], &schema["openAPIV3Schema"]["properties"]["spec"], "spec");
    }
}

#[test]
fn the_policies_mean_what_they_did() {
    let [policy, namespace, cluster] = documents()[..] else { panic!() };
    let (namespace, cluster) = (yaml(namespace), yaml(cluster));
    let defaults = Defaults::choose([&namespace], [&cluster]);
    let resolved = resolve(&yaml(policy), defaults).unwrap();
    assert_eq!(resolved.source, Source::Vpa { name: Some("api".into()) });

    let settings = resolved.settings;
    assert_eq!((settings.mode, settings.cooldown), (Mode::Auto, Duration::from_hours(3)));
    assert!(settings.allow_restart && !settings.recreate);
    assert_eq!(settings.thresholds.memory_near_limit, Ratio::percent(84));
    let ceiling = Allowance { cpu: Some(Millicores(16_000)), memory: Some(Bytes::gib(64)) };
    assert_eq!(settings.ceiling, ceiling);

    let (app, proxy) = (&settings.containers, settings.container(&"proxy".into()));
    assert_eq!(app.tuning.throttling_target, Ratio::from_basis_points(250));
    assert_eq!(app.tuning.memory.max_decrease, Ratio::percent(10));
    assert_eq!((app.guard.throttling, app.guard.oom_kill), (Reaction::Report, Reaction::Grow));
    assert_eq!(
        (proxy.guard.throttling, proxy.guard.oom_kill),
        (Reaction::Report, Reaction::Report)
    );
    assert_eq!(proxy.guard.step_back_after, Duration::from_hours(2));
    assert_eq!(proxy.tuning.cpu.max_allowed, Some(Millicores(500)));
    assert!(settings.brakes(&"app".into()) && !settings.brakes(&"proxy".into()));
}
