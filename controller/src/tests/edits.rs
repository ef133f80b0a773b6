//! Users' own objects, which Headroom edits only when asked to and puts back afterwards.

use headroom_api::{
    SizingPolicy, WorkloadSizing,
    native::{self, ObjectKey},
};
use headroom_model::{Allotment, Millicores, Size};
use headroom_sizing::{
    facts::{StoredRecord, WorkloadKind},
    outcome::{Activity, WorkloadStatus},
    record::{Change, ChangeId, Slot, WorkloadRecord},
};
use k8s_openapi::api::{
    apps::v1::Deployment, autoscaling::v2::HorizontalPodAutoscaler as Hpa, core::v1::Pod,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{
    eventually,
    stage::{Object, Stage},
};
use crate::client::clock::wall_time;

async fn shows<K>(stage: &Stage, pointer: &str, expected: Value) -> Value
where
    K: Object<Scope = kube::core::NamespaceResourceScope>,
{
    stage.awaits::<K, _>("web", |it| (*it.pointer(pointer)? == expected).then_some(it)).await
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn only_an_hpa_that_opts_in_is_tuned_and_it_is_restored_even_by_a_later_controller() {
    const TARGET: &str = "/spec/metrics/0/resource/target";
    let stage = Stage::new().await;
    stage.managed_pod().await;
    let relative = json!({"type": "Utilization", "averageUtilization": 60});
    for (name, opted_in) in [("other", false), ("web", true)] {
        stage
            .create::<Hpa>(&format!(
                "
            metadata: {{name: {name}, annotations: {{headroom.dev/auto-tune: '{opted_in}'}}}}
            spec:
              scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}
              maxReplicas: 5
              metrics: [{{type: Resource, resource: {{name: cpu, target: {relative}}}}}]
            "
            ))
            .await;
    }
    let controller = stage.controller("a").await.leading().await;
    shows::<Hpa>(&stage, TARGET, json!({"type": "AverageValue", "averageValue": "60m"})).await;
    controller.stop().await;
    let other = json!(stage.api::<Hpa>().get("other").await.unwrap());
    assert_eq!(other.pointer(TARGET), Some(&relative));

    stage.api::<SizingPolicy>().delete("web", &DeleteParams::default()).await.unwrap();
    let _successor = stage.controller("b").await;
    let restored = shows::<Hpa>(&stage, TARGET, relative).await;
    assert_eq!(restored["metadata"]["annotations"], json!({"headroom.dev/auto-tune": "true"}));
}

/// Stores what an earlier controller would have, once a change to this size had passed.
pub(super) async fn store_accepted(stage: &Stage, kind: WorkloadKind, size: Size) {
    let key = ObjectKey { namespace: stage.name.as_str().into(), name: "web".into() };
    let (id, now) = (key.workload(kind), wall_time());
    let sizes = [(Slot { container: "app".into(), class: None }, size)].into();
    let accepted = Some(Change { id: ChangeId(now), sizes });
    let (sizings, params) = (stage.api::<WorkloadSizing>(), PostParams::default());
    let mut sizing =
        sizings.create(&params, &WorkloadSizing::for_workload(&id, "web")).await.unwrap();
    let status = WorkloadStatus {
        id,
        activity: Activity::Steady,
        degraded: false,
        backoff: 1,
        pods: <_>::default(),
        held: Vec::new(),
        advice: <_>::default(),
        record: WorkloadRecord { accepted, ..WorkloadRecord::default() },
        checkpoints: <_>::default(),
        expired: Vec::new(),
        unreadable: <_>::default(),
    };
    sizing.status = Some(sizing.next_status(&status, None, now));
    sizings.replace_status(&sizing.name_any(), &params, &sizing).await.unwrap();
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_persisted_size_reaches_new_pods_with_their_original_and_restore_takes_it_out() {
    const REQUEST: &str = "/spec/template/spec/containers/0/resources/requests/cpu";
    let stage = Stage::new().await;
    let settings = "updateStrategy: {type: Auto, templatePersistence: {enabled: true}}";
    let pod = stage.managed_pod_with(settings).await;
    let original = native::pod(&pod, "").unwrap().containers[0].spec;
    let accepted = Size { cpu: Allotment::new(Millicores(70), Millicores(200)), ..original };
    store_accepted(&stage, WorkloadKind::Deployment, accepted).await;
    let _controller = stage.controller("a").await;
    shows::<Deployment>(&stage, REQUEST, "70m".into()).await;

    let params = PatchParams::default();
    let scale_up = Patch::Merge(json!({"spec": {"replicas": 1}}));
    stage.api::<Deployment>().patch("web", &params, &scale_up).await.unwrap();
    let (pods, made) = (stage.api::<Pod>(), ListParams::default().labels("app=web"));
    let new = eventually("a new pod", async || pods.list(&made).await.unwrap().items.pop()).await;
    let StoredRecord::Found(record) = native::draft(&new, "").unwrap().record else { panic!() };
    let record = record.containers["app"];
    assert_eq!((record.original, record.baseline), (original, accepted));
    let sizing = stage.api::<WorkloadSizing>().get("deployment-web").await.unwrap();
    assert_eq!(sizing.stored().record.template["app"].1, original);

    let restore = Patch::Merge(json!({"spec": {"updateStrategy": {"type": "Restore"}}}));
    stage.api::<SizingPolicy>().patch("web", &params, &restore).await.unwrap();
    let restored = shows::<Deployment>(&stage, REQUEST, "100m".into()).await;
    assert_eq!(restored.pointer("/spec/template/metadata/annotations"), None);
}
