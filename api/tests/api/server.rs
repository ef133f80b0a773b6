//! Against the API server that KUBECONFIG names: `cargo test -p headroom-api -- --ignored`.
//!
//! Policies and defaults are sent as dry runs, so a Headroom in that cluster sees none of them.

mod refusals;

use std::fs;

use headroom_api::{
    PolicyError, Resolved, SizingPolicy, SourceProblem, SourceState, WorkloadSizing,
    status::Conditions,
};
use headroom_model::Harm;
use headroom_sizing::{
    facts::{WorkloadId, WorkloadKind},
    record::{Action, RolloutPhase, Stored, Symptom},
};
use headroom_testkit::cluster::{TestNamespace, connect, yaml};
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use crate::fixtures::{ATTUNE_POLICY, at, incident, policy, published, recordings, status};

/// A server-side apply, which also refuses fields that the schema lacks.
async fn dry_run(client: &Client, mut object: DynamicObject) -> Result<Value, String> {
    object.metadata.namespace = None;
    let api = TestNamespace::existing(client.clone(), "default").api_for(&object).await;
    let parameters = PatchParams::apply("headroom-api-test").force().dry_run();
    match api.patch(&object.name_any(), &parameters, &Patch::Apply(&object)).await {
        Ok(accepted) => Ok(accepted.data),
        Err(kube::Error::Api(status)) => Err(status.message),
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn the_stored_policies_are_accepted_with_nothing_added_or_dropped() {
    let client = connect().await;
    for document in crate::released::documents().into_iter().chain([ATTUNE_POLICY]) {
        let accepted = dry_run(&client, yaml(document)).await.unwrap();
        assert_eq!(accepted["spec"], yaml::<Value>(document)["spec"]);
    }
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn every_example_applies() {
    let client = connect().await;
    let mut applied = 0;
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|ending| ending == "yaml")) {
        for document in fs::read_to_string(&path).unwrap().split("\n---\n") {
            let outcome = dry_run(&client, yaml(document)).await;
            assert!(outcome.is_ok(), "{}: {outcome:?}", path.display());
            applied += 1;
        }
    }
    assert!(applied > 0);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_full_workload_status_with_every_enum_value_round_trips() {
    let namespace = TestNamespace::new("api-test-", &[]).await;
    let api = namespace.api::<WorkloadSizing>();
    let id = WorkloadId {
        namespace: namespace.name.as_str().into(),
        kind: WorkloadKind::ReplicationController,
        name: "x".repeat(253).into(),
    };
    let object = WorkloadSizing::for_workload(&id, "api");
    let object = api.create(&PostParams::default(), &object).await.unwrap();

    let mut status = status();
    status.recordings = recordings();
    let symptoms = Harm::ALL.map(Symptom::Harm).into_iter().chain([
        Symptom::Restarts,
        Symptom::NotReady,
        Symptom::Guardrail,
        Symptom::Requested,
    ]);
    let actions = symptoms.map(Action::Reverted).chain(Harm::ALL.map(Action::Raised));
    status.record.history =
        actions.chain([Action::Resized, Action::SteppedBack]).map(incident).collect();
    let source = SourceState::NoData(SourceProblem::Partial, "a store is down".into());
    for stage in [RolloutPhase::Canary, RolloutPhase::AwaitingPromotion, RolloutPhase::Spreading] {
        status.record.trial.as_mut().unwrap().stage = stage;
        let next = object.next_status(&status, Some(&source), at(0));
        let patch = Patch::Merge(json!({"status": next}));
        let parameters = PatchParams::default().validation_strict();
        let read = api.patch_status(&object.name_any(), &parameters, &patch).await.unwrap();
        assert_eq!(read.status, Some(next));
        assert_eq!(read.workload().as_ref(), Some(&id));
        let (record, checkpoints) = (status.record.clone(), status.checkpoints.clone());
        assert_eq!(read.stored(), Stored { record, checkpoints, recordings: recordings() });
    }
    namespace.remove().await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_policys_status_round_trips() {
    let namespace = TestNamespace::new("api-test-", &[]).await;
    let api = namespace.api::<SizingPolicy>();
    let mut policy = policy("");
    policy.metadata.namespace = None;
    let policy = api.create(&PostParams::default(), &policy).await.unwrap();

    let workload = published(&status());
    let next = policy.next_status(Ok(&Resolved::default()), [(&workload).into()], 1, at(0));
    assert_eq!(next.conditions.get(Conditions::READY).unwrap().observed_generation, Some(1));
    let invalid = policy.next_status(Err(&PolicyError::NoTarget), [], 0, at(0));
    for status in [next, invalid] {
        let applied = json!({"apiVersion": "headroom.dev/v1alpha1", "kind": "SizingPolicy", "status": status});
        // Under the controller's own name, lest the two each keep a part of the status.
        let parameters = PatchParams::apply("headroom-controller").force();
        let read = api.patch_status("api", &parameters, &Patch::Apply(applied)).await;
        assert_eq!(read.unwrap().status, Some(status));
    }
    namespace.remove().await;
}
