//! The exported ConfigMap. Its sample is never edited: a new schema adds one.

use std::time::Duration;

use headroom_api::{ExportState, WorkloadSizing};
use headroom_model::Ratio;
use headroom_sizing::{
    facts::WorkloadKind,
    outcome::{Activity, WorkloadStatus},
    recommend::Collecting,
    record::Slot,
};
use headroom_testkit::cluster::yaml;

use crate::fixtures::{at, size, sizing, slot, status, workload};

fn stored(status: &WorkloadStatus) -> WorkloadSizing {
    let mut object = sizing();
    object.metadata.uid = Some("sizing-1".into());
    object.status = Some(object.next_status(status, None, at(0)));
    object
}

#[test]
fn an_export_is_as_its_sample_and_fits_the_largest_class_of_node() {
    let mut status = status();
    let advice = status.advice.get_mut(&slot("app")).unwrap();
    advice.recommendation.confidence = Ratio::percent(80);
    let mut small = advice.clone();
    (small.reach.template, small.recommendation.confidence) = (size(90), Ratio::ONE);
    status.advice.insert(Slot::new("app", Some("t3.small"), None), small);
    assert_eq!(stored(&status).export(), Some(yaml(include_str!("../samples/export-v1.yaml"))));
}

#[test]
fn an_export_has_the_size_for_a_template_and_the_status_says_what_is_out_of_reach() {
    let mut status = status();
    status.advice.get_mut(&slot("app")).unwrap().reach.template = size(500);
    let object = stored(&status);
    assert_eq!(object.export().unwrap().data.unwrap()["app.cpu-request"], "500m");
    let rest = &object.status.unwrap().recommendations[0].out_of_reach[0];
    assert_eq!(rest.settings, ["memory.allowDecrease", "memory.controlledValues"]);
}

#[test]
fn a_recommendation_from_too_little_data_is_not_exported() {
    let progress = Collecting { have: Duration::from_mins(1), need: Duration::from_hours(4) };
    let status = WorkloadStatus { activity: Activity::Collecting(progress), ..status() };
    assert_eq!(stored(&status).export(), None);
}

#[test]
fn the_longest_names_give_exports_that_fit_and_differ() {
    let [a, b] = ["a", "b"].map(|end| {
        let id = workload(WorkloadKind::Job, &format!("{}{end}", "x".repeat(248)));
        WorkloadSizing::for_workload(&id, "api").export_name()
    });
    assert!(a.len() <= 253 && a != b, "{a} {b}");
}

#[test]
fn an_export_is_remembered_until_it_is_withdrawn() {
    let mut object = stored(&status());
    for (state, remembered) in [
        (None, false),
        (Some(ExportState::Written), true),
        (None, true),
        (Some(ExportState::Withdrawn), false),
    ] {
        let condition = object.export_condition(state.as_ref(), at(1));
        object.status.as_mut().unwrap().conditions.set_exported(condition.clone());
        assert_eq!(object.may_be_exported(), remembered, "{state:?}");
        assert_eq!(object.export_condition(state.as_ref(), at(99)), condition);
    }
}
