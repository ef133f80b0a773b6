//! New pods, through the chart's own webhook configurations.

use headroom_api::{SizingPolicy, native, pod_record};
use headroom_model::{Allotment, Millicores, Size};
use headroom_sizing::facts::{PodFacts, StoredRecord, WorkloadKind};
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    batch::v1::Job,
    coordination::v1::Lease,
    core::v1::{LimitRange, Namespace, Pod, ResourceQuota, Service},
};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::{
    edits::store_accepted,
    eventually, injector,
    ports::{until_closed, webhook_connection},
    stage::{Controller, Object, RESOURCES, Stage},
};
use crate::{names, tests::yaml};

const BOOSTED: &str =
    "updateStrategy: {type: Auto}, cpu: {startupBoost: {multiplier: '3', duration: 2m}}";

const fn cpu(request: u64, limit: u64) -> Allotment<Millicores> {
    Allotment::new(Millicores(request), Millicores(limit))
}

/// Installs the chart's template, with the controller in a namespace apart from the workloads.
async fn install(stage: &Stage) -> Controller {
    let home = format!("{}-system", stage.name);
    let template = include_str!("../../../chart/templates/webhook.yaml");
    let template = template.replace("{{ .Release.Namespace }}", &home);
    let plain: Vec<_> = template.lines().filter(|line| !line.contains("{{")).collect();
    let plain = plain.join("\n");
    let [service, pods, policies] = plain.split("\n---\n").collect::<Vec<_>>()[..] else {
        panic!("the template has three documents")
    };
    let params = PostParams::default();
    let namespace = yaml(&format!("metadata: {{name: {home}}}"));
    stage.all::<Namespace>().create(&params, &namespace).await.unwrap();
    let services = kube::Api::<Service>::namespaced(stage.client.clone(), &home);
    services.create(&params, &yaml(service)).await.unwrap();
    remove(stage).await;
    stage.all::<MutatingWebhookConfiguration>().create(&params, &yaml(pods)).await.unwrap();
    stage.all::<ValidatingWebhookConfiguration>().create(&params, &yaml(policies)).await.unwrap();
    let controller = stage.reachable_controller(&home, "a").await.leading().await;
    enlist(stage, &controller).await;
    controller
}

/// Makes the ready pod by which the chart's Service finds this controller.
async fn enlist(stage: &Stage, controller: &Controller) {
    let (ip, port) = controller.webhook.map(|it| (it.ip(), it.port())).unwrap();
    let pod: Pod = yaml(&format!(
        "
        metadata:
          name: controller
          labels: {{app.kubernetes.io/name: headroom, app.kubernetes.io/component: controller}}
        spec:
          nodeName: {}
          containers: [{{name: app, image: app, ports: [{{name: webhook, containerPort: {port}}}]}}]
        ",
        stage.name
    ));
    let pods = kube::Api::<Pod>::namespaced(stage.client.clone(), &controller.feed.namespace);
    pods.delete("controller", &DeleteParams::default().grace_period(0)).await.ok();
    let create = async || pods.create(&PostParams::default(), &pod).await.ok();
    eventually("the namespace's service account", create).await;
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let status = json!({"status": {"phase": "Running", "podIP": ip, "conditions": ready}});
    pods.patch_status("controller", &PatchParams::default(), &Patch::Merge(status)).await.unwrap();
}

pub(super) async fn remove(stage: &Stage) {
    async fn delete<K: Object>(stage: &Stage) {
        let name = names::WEBHOOK_CONFIGURATION;
        stage.all::<K>().delete(name, &DeleteParams::default()).await.ok();
    }
    delete::<MutatingWebhookConfiguration>(stage).await;
    delete::<ValidatingWebhookConfiguration>(stage).await;
}

/// What the API server would store for another pod like this one.
async fn sibling(stage: &Stage, pod: &Pod) -> PodFacts {
    try_sibling(stage, pod).await.unwrap()
}

async fn try_sibling(stage: &Stage, pod: &Pod) -> kube::Result<PodFacts> {
    let owners = json!(pod.metadata.owner_references);
    let draft = yaml(&format!(
        "
        metadata: {{generateName: web-, ownerReferences: {owners}}}
        spec:
          serviceAccountName: visitor
          containers: [{{name: app, image: app, resources: {RESOURCES}}}]
        "
    ));
    let params = PostParams { dry_run: true, ..PostParams::default() };
    Ok(native::draft(&stage.api::<Pod>().create(&params, &draft).await?, "").unwrap())
}

async fn siblings_get(stage: &Stage, pod: &Pod, expected: Allotment<Millicores>) -> PodFacts {
    let look =
        async || Some(sibling(stage, pod).await).filter(|it| it.containers[0].spec.cpu == expected);
    eventually(&format!("a new pod with {expected:?}"), look).await
}

async fn until_it_sizes(replica: &Controller, stage: &Stage, pod: &Pod) {
    let look = async || {
        let size = sibling(stage, pod).await.containers[0].spec.cpu;
        let sized = replica.metric("headroom_admissions_total{outcome=\"sized\"}").await > 0;
        (sized && size == cpu(300, 600)).then_some(())
    };
    eventually("the replica to size a pod", look).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn new_pods_are_sized_by_a_standby_too_and_start_unchanged_when_no_replica_runs() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod_with(BOOSTED).await;
    let first = install(&stage).await;
    let StoredRecord::Found(record) = siblings_get(&stage, &pod, cpu(300, 600)).await.record else {
        panic!("it has no record")
    };
    assert_eq!(record.containers["app"].original.cpu, cpu(100, 200));

    let leases = kube::Api::<Lease>::namespaced(stage.client.clone(), &first.feed.namespace);
    let crashed = json!({"spec": {"holderIdentity": "crashed", "leaseDurationSeconds": 3600}});
    leases.patch(names::CONTROLLER, &PatchParams::default(), &Patch::Merge(crashed)).await.unwrap();
    let second = stage.reachable_controller(&first.feed.namespace, "b").await;
    enlist(&stage, &second).await;
    first.stop().await;
    until_it_sizes(&second, &stage, &pod).await;
    assert!(!second.leads().await);

    second.stop().await;
    let unsized_pod = sibling(&stage, &pod).await;
    assert_eq!(unsized_pod.containers[0].spec.cpu, cpu(100, 200));
    assert_eq!(unsized_pod.record, StoredRecord::Absent);
    stage.api::<SizingPolicy>().delete("web", &DeleteParams::default()).await.unwrap();
    assert!(stage.api::<SizingPolicy>().get_opt("web").await.unwrap().is_none(), "a finalizer");
    remove(&stage).await;
}

/// The status that a pod would get which called the webhook itself, with an empty review.
async fn status_at(controller: &Controller, path: &str) -> String {
    let mut connection = webhook_connection(controller).await;
    connection.write_all(format!("POST {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    until_closed(connection).await.split(' ').nth(1).unwrap().into()
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn only_the_path_in_the_configuration_is_served_and_a_guessable_one_is_replaced() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod_with(BOOSTED).await;
    let first = install(&stage).await;
    siblings_get(&stage, &pod, cpu(300, 600)).await;
    let (all, name) = (stage.all::<MutatingWebhookConfiguration>(), names::WEBHOOK_CONFIGURATION);
    let hooks = json!(all.get(name).await.unwrap().webhooks);
    let path = hooks[0]["clientConfig"]["service"]["path"].as_str().unwrap();
    assert_ne!(status_at(&first, path).await, "404");
    for guess in ["/pods", "/policies", "/", "//pods", &format!("/{:032}/pods", 0)] {
        assert_eq!(status_at(&first, guess).await, "404", "{guess}");
    }

    // As release 0.1 has it.
    let hook = json!({"name": names::POD_HOOK, "clientConfig": {"service": {"path": "/pods"}}});
    let guessable = Patch::Strategic(json!({"webhooks": [hook]}));
    let second = stage.reachable_controller(&first.feed.namespace, "b").await;
    enlist(&stage, &second).await;
    all.patch(name, &PatchParams::default(), &guessable).await.unwrap();
    first.stop().await;
    until_it_sizes(&second, &stage, &pod).await;
    for old in ["/pods", path] {
        eventually(old, async || (status_at(&second, old).await == "404").then_some(())).await;
    }
    remove(&stage).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn every_new_pod_is_sized_while_the_lead_changes_hands() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod_with(BOOSTED).await;
    let first = install(&stage).await;
    let second = stage.reachable_controller(&first.feed.namespace, "b").await;
    // Kubernetes takes a replica that is stopping out of the Service.
    enlist(&stage, &second).await;
    until_it_sizes(&second, &stage, &pod).await;

    let hand_over = async {
        first.stop().await;
        let managed = async || (second.metric("headroom_pods").await > 0).then_some(());
        eventually("the standby to lead", managed).await;
    };
    let create_pods = async {
        loop {
            assert_eq!(sibling(&stage, &pod).await.containers[0].spec.cpu, cpu(300, 600));
        }
    };
    tokio::select! {
        () = hand_over => {}
        () = create_pods => {}
    }
    remove(&stage).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn the_first_pod_of_a_new_job_is_sized() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod_with(BOOSTED).await;
    stage.policy("job", "targetRef: {kind: Job, name: web}, updateStrategy: {type: Auto}").await;
    let original = native::pod(&pod, "").unwrap().containers[0].spec;
    store_accepted(&stage, WorkloadKind::Job, Size { cpu: cpu(70, 200), ..original }).await;
    let _controller = install(&stage).await;
    siblings_get(&stage, &pod, cpu(300, 600)).await;

    let job = format!(
        "
        metadata: {{name: web}}
        spec:
          template:
            spec:
              restartPolicy: Never
              serviceAccountName: visitor
              containers: [{{name: app, image: app, resources: {RESOURCES}}}]
        "
    );
    stage.create::<Job>(&job).await;
    let (pods, of_job) = (stage.api::<Pod>(), ListParams::default().labels("job-name=web"));
    let first = eventually("its pod", async || pods.list(&of_job).await.unwrap().items.pop()).await;
    assert_eq!(native::draft(&first, "").unwrap().containers[0].spec.cpu, cpu(70, 200));
    assert!(first.metadata.annotations.unwrap().contains_key(pod_record::ANNOTATION));
    remove(&stage).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn under_a_quota_with_a_scope_no_new_pod_starts_larger() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod_with(BOOSTED).await;
    let _controller = install(&stage).await;
    siblings_get(&stage, &pod, cpu(300, 600)).await;
    let quota = "{metadata: {name: quota}, spec: {scopes: [NotTerminating], hard: {cpu: 250m}}}";
    stage.create::<ResourceQuota>(quota).await;
    let size = async || Some(try_sibling(&stage, &pod).await.ok()?.containers[0].spec.cpu);
    eventually("the user's request", async || size().await.filter(|it| *it == cpu(100, 600))).await;
    remove(&stage).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_pod_is_planned_anew_once_a_later_webhook_has_added_a_sidecar() {
    let stage = Stage::new().await;
    let pod = stage.managed_pod_with(BOOSTED).await;
    stage
        .create::<LimitRange>(
            "{metadata: {name: range}, spec: {limits: [{type: Pod, max: {cpu: 700m}}]}}",
        )
        .await;
    let _controller = install(&stage).await;
    siblings_get(&stage, &pod, cpu(300, 600)).await;

    let _injector = injector::start(&stage).await;
    let injected =
        async || try_sibling(&stage, &pod).await.ok().filter(|it| it.containers.len() == 2);
    let injected = eventually("a pod with the sidecar", injected).await;
    let sizes: Vec<_> = injected.containers.iter().map(|it| it.spec.cpu.limit).collect();
    assert_eq!(sizes, [500, 200].map(|it| Some(Millicores(it))));
    let StoredRecord::Found(record) = injected.record else { panic!("it has no record") };
    assert_eq!(record.containers["app"].original.cpu, cpu(100, 200));
    remove(&stage).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_policy_that_makes_no_sense_is_accepted_with_a_warning() {
    let stage = Stage::new().await;
    stage.managed_pod().await;
    let _controller = install(&stage).await;
    let policy = json!({
        "apiVersion": "headroom.dev/v1alpha1",
        "kind": "SizingPolicy",
        "metadata": {"name": "odd"},
        "spec": {
            "targetRef": {"kind": "Deployment", "name": "web"},
            "updateStrategy": {"type": "Auto", "canary": {"percentage": 10}},
        },
    });
    let path = format!("/apis/headroom.dev/v1alpha1/namespaces/{}/sizingpolicies", stage.name);
    let warning = eventually("a warning", async || {
        let request = http::Request::post(format!("{path}?dryRun=All"))
            .header("content-type", "application/json")
            .body(policy.to_string().into_bytes().into());
        let response = stage.client.send(request.unwrap()).await.unwrap();
        assert_eq!(response.status(), 201);
        Some(response.headers().get("warning")?.to_str().unwrap().to_owned())
    })
    .await;
    assert!(warning.contains("canary"), "{warning}");
    remove(&stage).await;
}
