//! Settings that make no sense together.

use headroom_api::{SUPPRESS_ANNOTATION, warnings};

use crate::fixtures::policy;

#[test]
fn each_warning_needs_both_of_its_settings() {
    let guardrails = "sloGuardrails: [{name: a, query: up, threshold: 1}]";
    for (block, one, other, reason) in [
        ("updateStrategy", "type: Recommend", "schedule: {}", "NoEffectInMode"),
        ("updateStrategy", "type: Auto", "canary: {percentage: 5}", "NoEffectInMode"),
        ("updateStrategy", "type: OneShot", "maxConcurrentResizes: 2", "NoEffectInMode"),
        ("updateStrategy", "type: Observe", "export: {configMap: true}", "NoEffectInMode"),
        ("updateStrategy", "autoRevert: false", guardrails, "GuardrailsCannotRevert"),
        (
            "updateStrategy",
            "initialSizing: false",
            "resizeMethod: InPlaceOrRecreate",
            "RecreateNeedsInitialSizing",
        ),
        ("memory", "memoryFromCpuRatio: 2", "percentile: 90", "PercentileUnused"),
    ] {
        let said = |fields: &str| warnings(&policy(&format!("{block}: {{{fields}}}")));
        assert_eq!([said(one), said(other)].concat(), [""; 0]);
        let both = said(&format!("{one}, {other}"));
        assert!(matches!(&both[..], [only] if only.starts_with(reason)), "{reason}: {both:?}");
    }
}

#[test]
fn a_policy_suppresses_the_reasons_that_it_names_and_no_other() {
    let mut policy = policy(
        "memory: {memoryFromCpuRatio: 2, percentile: 90},
         updateStrategy: {type: Observe, initialSizing: true, schedule: {}}",
    );
    assert_eq!(warnings(&policy).len(), 2);
    let list = "Resized, PercentileUnused ,NoEffect";
    policy.metadata.annotations = Some([(SUPPRESS_ANNOTATION.into(), list.into())].into());
    assert_eq!(
        warnings(&policy),
        ["NoEffectInMode: type Observe does not use initialSizing, schedule"]
    );
    assert!(policy.suppresses("Resized") && !policy.suppresses("ResizeHeld"));
}
