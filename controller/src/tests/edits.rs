//! Users' own objects, which Headroom edits only when asked to and puts back afterwards.

use headroom_api::{
    SizingPolicy, WorkloadSizing,
    native::{self, ObjectKey},
};
use headroom_model::{Allotment, Millicores, Size};
use headroom_sizing::{
    facts::{StoredRecord, WorkloadKind},
    outcome::WorkloadStatus,
    record::{Change, ChangeId, Slot, WorkloadRecord},
};
use headroom_testkit::cluster::SIZING;
use k8s_openapi::api::{apps::v1::Deployment, autoscaling::v2::HorizontalPodAutoscaler as Hpa};
use kube::{ResourceExt, api::PostParams};
use serde_json::json;

use super::env::TestEnv;
use crate::client::clock::wall_time;

#[tokio::test]
#[ignore = "needs an API server"]
async fn only_an_hpa_that_opts_in_is_tuned_and_it_is_restored_even_by_a_later_controller() {
    const TARGET: &str = "/spec/metrics/0/resource/target";
    let (env, _) = TestEnv::with_pod().await;
    let relative = json!({"type": "Utilization", "averageUtilization": 60});
    for (name, opted_in) in [("other", false), ("web", true)] {
        let hpa = format!(
            "
            metadata: {{name: {name}, annotations: {{headroom.dev/auto-tune: '{opted_in}'}}}}
            spec:
              scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}
              maxReplicas: 5
              metrics: [{{type: Resource, resource: {{name: cpu, target: {relative}}}}}]
            "
        );
        env.create::<Hpa>(hpa).await;
    }
    let controller = env.leader("a").await;
    env.shows::<Hpa>("web", TARGET, json!({"type": "AverageValue", "averageValue": "60m"})).await;
    controller.stop().await;
    let other = json!(env.get::<Hpa>("other").await);
    assert_eq!(other.pointer(TARGET), Some(&relative));

    env.delete::<SizingPolicy>("web").await;
    let _successor = env.controller("b").await;
    let restored = env.shows::<Hpa>("web", TARGET, relative).await;
    assert_eq!(restored["metadata"]["annotations"], json!({"headroom.dev/auto-tune": "true"}));
}

/// Stores what an earlier controller would have, once a change to this size had passed.
pub(super) async fn store_accepted(env: &TestEnv, kind: WorkloadKind, size: Size) {
    let key = ObjectKey { namespace: env.name.as_str().into(), name: "web".into() };
    let (id, now) = (key.workload(kind), wall_time());
    let sizes = [(Slot::all("app"), size)].into();
    let accepted = Some(Change { id: ChangeId(now), sizes });
    let (sizings, params) = (env.api::<WorkloadSizing>(), PostParams::default());
    let mut sizing =
        sizings.create(&params, &WorkloadSizing::for_workload(&id, "web")).await.unwrap();
    let record = WorkloadRecord { accepted, ..WorkloadRecord::default() };
    let status = WorkloadStatus { record, ..WorkloadStatus::new(id) };
    sizing.status = Some(sizing.next_status(&status, None, now));
    sizings.replace_status(&sizing.name_any(), &params, &sizing).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_persisted_size_reaches_new_pods_with_their_original_and_restore_takes_it_out() {
    const REQUEST: &str = "/spec/template/spec/containers/0/resources/requests/cpu";
    let env = TestEnv::new().await;
    let settings = "updateStrategy: {type: Auto, templatePersistence: {enabled: true}}";
    let pod = env.managed_pod_with(settings).await;
    let original = native::pod(&pod, "").unwrap().containers[0].spec;
    let accepted = Size { cpu: Allotment::new(Millicores(70), Millicores(200)), ..original };
    store_accepted(&env, WorkloadKind::Deployment, accepted).await;
    let _controller = env.controller("a").await;
    env.shows::<Deployment>("web", REQUEST, "70m").await;

    env.patch::<Deployment>("web", "spec: {replicas: 1}").await;
    let new = env.labelled_pod("app=web").await;
    let StoredRecord::Found(record) = native::draft(&new, "").unwrap().record else { panic!() };
    let record = record.containers["app"];
    assert_eq!((record.original, record.baseline), (original, accepted));
    let sizing = env.get::<WorkloadSizing>(SIZING).await;
    assert_eq!(sizing.stored().record.template["app"].1, original);

    env.edit_policy(json!({"updateStrategy": {"type": "Restore"}})).await;
    let restored = env.shows::<Deployment>("web", REQUEST, "100m").await;
    assert_eq!(restored.pointer("/spec/template/metadata/annotations"), None);
}
