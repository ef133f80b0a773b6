//! What is written to pods and statuses, and what is not.

use std::time::Duration;

use headroom_api::{SizingPolicy, WorkloadSizing, native};
use headroom_model::{Allotment, Bytes, Millicores, Size};
use headroom_sizing::{
    engine::Input,
    facts::{PodFacts, StoredRecord},
    outcome::{ContainerResize, PodWrite, RejectionKind, WriteOutcome},
    record::{ContainerRecord, PodRecord},
};
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{
    PATIENCE,
    client::throttled,
    eventually,
    stage::{Stage, reason},
};
use crate::{
    election::lease::Fence,
    index::Index,
    write::{PodWriter, Writer},
};

async fn resize(stage: &Stage, pod: &PodFacts, to: Size) -> WriteOutcome {
    let (_extend, fence) = Fence::open_for(PATIENCE);
    let writer = Writer { client: stage.client.clone(), fence, metrics: <_>::default() };
    let mut writer = PodWriter::new(writer, &stage.name);
    let from = pod.containers[0].spec;
    let entry = ContainerRecord { after: to, ..ContainerRecord::untouched(from) };
    writer.start(PodWrite {
        pod: pod.id.clone(),
        version: pod.version,
        record: PodRecord { containers: [("app".into(), entry)].into(), ..PodRecord::default() },
        resize: vec![ContainerResize { name: "app".into(), sidecar: false, from, to }],
        urgent: true,
    });
    match writer.next().await.unwrap().into_input(&Index::new(34, false, &[])) {
        Input::Written(_, outcome) => outcome,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_stale_write_changes_nothing_and_a_fresh_one_records_before_it_resizes() {
    let stage = Stage::new().await;
    let pods = stage.api::<Pod>();
    let outdated = native::pod(&stage.pod("p", &stage.name, "visitor", "").await, "").unwrap();
    let from = outdated.containers[0].spec;
    let to = Size { cpu: Allotment::new(Millicores(100), Millicores(400)), ..from };
    let edit = Patch::Merge(json!({"metadata": {"labels": {"edited": "yes"}}}));
    pods.patch("p", &PatchParams::default(), &edit).await.unwrap();

    let WriteOutcome::Conflict(fresh) = resize(&stage, &outdated, to).await else { panic!() };
    assert_eq!((fresh.containers[0].spec, &fresh.record), (from, &StoredRecord::Absent));
    let WriteOutcome::Done(done) = resize(&stage, &fresh, to).await else { panic!() };
    assert_eq!(done.containers[0].spec, to);
    assert!(matches!(&done.record, StoredRecord::Found(it) if it.containers["app"].before == from));

    let guaranteed = Size {
        cpu: Allotment::new(Millicores(400), Millicores(400)),
        memory: Allotment::new(Bytes::mib(128), Bytes::mib(128)),
    };
    let WriteOutcome::Rejected(rejection) = resize(&stage, &done, guaranteed).await else {
        panic!()
    };
    assert_eq!(rejection.kind, RejectionKind::Invalid, "{}", rejection.message);
    let refused = native::pod(&pods.get("p").await.unwrap(), "").unwrap();
    let StoredRecord::Found(record) = &refused.record else { panic!() };
    assert_eq!((record.containers["app"].after, refused.containers[0].spec), (guaranteed, to));

    pods.delete("p", &DeleteParams::default().grace_period(0)).await.unwrap();
    assert!(matches!(resize(&stage, &refused, from).await, WriteOutcome::Gone));
    stage.pod("p", &stage.name, "visitor", "").await;
    assert!(matches!(resize(&stage, &refused, from).await, WriteOutcome::Gone));
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn throttling_raises_the_limit_and_leaves_an_event_on_the_pod() {
    let stage = Stage::new().await;
    let uid = stage.managed_pod().await.uid().unwrap();
    let token = stage.agent_token().await;
    let controller = stage.controller("a").await.leading().await;
    let client = controller.feed.open(&token, 1).await.unwrap();
    client.send(throttled(1, &uid.as_str().into()));

    let raised = |pod: Value| {
        let limit = pod["spec"]["containers"][0]["resources"]["limits"]["cpu"].as_str()?;
        (limit.parse::<Millicores>().ok()? > Millicores(200)).then_some(())
    };
    stage.awaits::<Pod, _>("web-1", raised).await;
    let about_it = ListParams::default().fields(&format!("involvedObject.uid={uid},reason=Raised"));
    let events = stage.api::<Event>();
    let event =
        eventually("an Event", async || events.list(&about_it).await.unwrap().items.pop()).await;
    assert!(event.message.unwrap().contains("cpu 100m/200m -> 100m/"));
    assert_eq!(controller.metric(r#"headroom_resizes_total{reason="Raised"}"#).await, 1);
}

async fn policy_says(stage: &Stage, policy: &str, expected: &str) {
    let says = |policy| (reason(&policy, "Ready") == Some(expected)).then_some(());
    stage.awaits::<SizingPolicy, _>(policy, says).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn each_policy_says_what_it_waits_for_and_a_sizing_outlives_its_policy() {
    let stage = Stage::new().await;
    stage.managed_pod().await;
    let _controller = stage.controller("a").await.leading().await;
    stage.policy("weaker", "targetRef: {kind: Deployment, name: web}, weight: 1").await;
    stage.policy("astray", "targetRef: {kind: Deployment, name: wbe}").await;
    policy_says(&stage, "web", "InsufficientData").await;
    policy_says(&stage, "weaker", "Outranked").await;
    policy_says(&stage, "astray", "NoWorkloadsFound").await;

    let sizing_has = async |pointer: &str, expected: &str| {
        let has = |sizing: Value| (sizing.pointer(pointer)? == expected).then_some(());
        stage.awaits::<WorkloadSizing, _>("deployment-web", has).await;
    };
    let (policies, params) = (stage.api::<SizingPolicy>(), DeleteParams::default());
    stage.api::<WorkloadSizing>().delete("deployment-web", &params).await.unwrap();
    sizing_has("/status/state", "InsufficientData").await;
    policies.delete("web", &params).await.unwrap();
    sizing_has("/spec/policy", "weaker").await;
    policies.delete("weaker", &params).await.unwrap();
    sizing_has("/status/state", "Unmanaged").await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn heartbeats_our_own_statuses_and_a_handover_cause_no_writes() {
    const STEPS: &str = r#"headroom_steps_total{input="cluster"}"#;
    /// Longer than it takes a status to follow from another.
    const QUIET: Duration = Duration::from_secs(5);
    let stage = Stage::new().await;
    stage.managed_pod().await;
    let controller = stage.controller("a").await.leading().await;
    policy_says(&stage, "web", "InsufficientData").await;
    let versions = async || {
        let sizing = stage.api::<WorkloadSizing>().get("deployment-web").await.unwrap();
        let policy = stage.api::<SizingPolicy>().get("web").await.unwrap();
        (sizing.resource_version(), policy.resource_version())
    };
    let work = async || (controller.metric(STEPS).await, controller.metric("headroom_write").await);
    let stored = versions().await;

    // A controller manager may still be busy with what other tests left, so one quiet spell is asked for.
    let nodes = stage.all::<Node>();
    eventually("heartbeats that cause no work", async || {
        let before = work().await;
        for second in 10..30 {
            let time = format!("2030-01-01T00:00:{second}Z");
            let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": time});
            let patch = Patch::Merge(json!({"status": {"conditions": [ready]}}));
            nodes.patch_status(&stage.name, &PatchParams::default(), &patch).await.unwrap();
        }
        tokio::time::sleep(QUIET).await;
        (work().await == before).then_some(())
    })
    .await;

    controller.stop().await;
    let _successor = stage.controller("b").await.leading().await;
    tokio::time::sleep(QUIET).await;
    assert_eq!(versions().await, stored);
}
