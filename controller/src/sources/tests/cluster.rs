//! What is read from Kubernetes. The ignored tests use the API server that KUBECONFIG names.

use headroom_api::{SourceProblem, SourceState};
use headroom_model::{Allotment, Bytes, Millicores, Size};
use headroom_prometheus::Endpoint;
use headroom_sizing::facts::WorkloadId;
use headroom_testkit::{
    cluster::{TestNamespace, apply, schemaless_crd},
    wait::eventually,
};
use k8s_openapi::{
    api::{
        core::v1::{Namespace, Secret, Service},
        rbac::v1::{Role, RoleBinding},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Config,
    api::{ApiResource, DeleteParams, DynamicObject, PostParams},
};
use serde_json::{Value, json};

use super::{
    api, assert_no_data, facts, faults::FakePrometheus, first_read, next, typed, with_source,
};
use crate::{
    client::clock::{Clock, wall_time},
    sources::{Sources, prometheus::discover},
    watch::vertical_autoscalers,
};

/// Creates a namespace, and names a workload in it.
async fn scratch() -> (TestNamespace, WorkloadId) {
    let namespace = TestNamespace::new("headroom-sources-test-", &[]).await;
    let id = WorkloadId { namespace: namespace.name.as_str().into(), ..api() };
    (namespace, id)
}

async fn remove(namespace: TestNamespace) {
    namespace.all::<Namespace>().delete(&namespace.name, &DeleteParams::default()).await.unwrap();
}

fn service(name: &str, spec: &Value) -> Value {
    let mut service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
    service["spec"]["ports"] =
        json!([{"name": "reloader", "port": 8080}, {"name": "web", "port": 9090}]);
    service
}

#[test]
fn discovery_prefers_a_cluster_ip_and_passes_over_lookalikes() {
    let services: Vec<Service> = [
        ("prometheus-node-exporter", json!({"clusterIP": "192.0.2.1"})),
        ("notprometheus", json!({"clusterIP": "192.0.2.2"})),
        ("prometheus-k8s", json!({"type": "ExternalName", "externalName": "elsewhere.test"})),
        ("prometheus-operated", json!({"clusterIP": "None"})),
        ("stack-kube-prometheus-prometheus", json!({"clusterIP": "2001:db8::1"})),
    ]
    .map(|(name, spec)| {
        let mut service: Service = typed(service(name, &spec));
        service.metadata.namespace = Some("monitoring".into());
        service
    })
    .into();
    let best = |count| Endpoint::best(&services[..count]).map(|found| found.url());
    assert_eq!(best(3), None);
    assert_eq!(best(4).unwrap(), "http://prometheus-operated.monitoring.svc:9090");
    assert_eq!(best(5).unwrap(), "http://[2001:db8::1]:9090");
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn discovery_finds_a_service_in_the_namespaces_that_it_is_given() {
    let (scratch, _) = scratch().await;
    let namespaces = [scratch.name.clone()];
    assert_eq!(
        discover(&scratch.client, &namespaces).await.unwrap_err().0,
        SourceProblem::NotFound
    );

    let created: Service = scratch.create(service("prometheus-server", &json!({}))).await;
    let ip = &created.spec.unwrap().cluster_ip.unwrap();
    eventually("the Service", async || {
        let found = discover(&scratch.client, &namespaces).await;
        found.is_ok_and(|address| address.contains(ip))
    })
    .await;
    remove(scratch).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_secret_is_read_once_its_namespace_adds_the_documented_role() {
    let ((scratch, id), mut server) = (scratch().await, FakePrometheus::healthy().await);
    let secret = json!({"metadata": {"name": "mimir"}, "stringData": {"token": "sesame\n"}});
    scratch.create::<Secret>(secret).await;
    let mut config = Config::infer().await.unwrap();
    config.auth_info.impersonate =
        Some("system:serviceaccount:headroom-system:headroom-controller".into());
    let mut sources =
        Sources::new(Client::try_from(config).unwrap(), Clock::start(wall_time()), None);
    let source = |key| {
        let secret = json!({"name": "mimir", "key": key});
        json!({"prometheus": {"address": server.address, "bearerTokenSecret": secret}})
    };
    let (right, wrong) = (source("token"), source("other"));
    let update = first_read(&mut sources, &id, &right).await;
    assert_no_data(&update, SourceProblem::Credentials, "to a Role");
    assert!(server.requests.is_empty());

    let example = include_str!("../../../../examples/prometheus.yaml").split("\n---\n");
    for document in example {
        if document.contains("\nkind: RoleBinding") {
            scratch.create::<RoleBinding>(document).await;
        } else if document.contains("\nkind: Role") {
            scratch.create::<Role>(document).await;
        }
    }
    eventually("the Role to count", async || {
        !first_read(&mut sources, &id, &right).await.profiles.is_empty()
    })
    .await;
    assert_eq!(server.requests.recv().await.unwrap().1["authorization"], "Bearer sesame");
    let update = first_read(&mut sources, &id, &wrong).await;
    assert_no_data(&update, SourceProblem::Credentials, "key other");

    // The controller may read it now, but not for another namespace's policy.
    let (stranger, other) = self::scratch().await;
    let path = format!("../../{}/secrets/mimir", scratch.name);
    for name in ["mimir", &path] {
        let mut source = right.clone();
        source["prometheus"]["bearerTokenSecret"]["name"] = name.into();
        let update = first_read(&mut sources, &other, &source).await;
        assert_no_data(&update, SourceProblem::Credentials, "Secret");
    }
    remove(stranger).await;
    remove(scratch).await;
}

/// Creates a VerticalPodAutoscaler, after as much of its real CRD as storing one takes.
pub(crate) async fn create_vpa(
    namespace: &TestNamespace,
    name: &str,
    fields: Value,
) -> Api<DynamicObject> {
    let resource @ ApiResource { group, kind, plural, .. } = &vertical_autoscalers();
    let mut definition = schemaless_crd(group, kind, plural, "Namespaced");
    definition["metadata"]["annotations"]["api-approved.kubernetes.io"] =
        "unapproved, for a test".into();
    apply::<CustomResourceDefinition>(&namespace.client, &typed(definition)).await;
    let api = Api::namespaced_with(namespace.client.clone(), &namespace.name, resource);
    let object = DynamicObject::new(name, resource).data(fields);
    eventually("its kind", async || api.create(&PostParams::default(), &object).await.ok()).await;
    api
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn an_autoscalers_target_is_followed_until_it_is_gone() {
    let (scratch, id) = scratch().await;
    let create = |name, target: &str, cpu: Value| {
        let container =
            json!({"containerName": "app", "target": {"cpu": cpu, "memory": "262144k"}});
        let status = json!({"recommendation": {"containerRecommendations": [container]}});
        let spec = json!({"targetRef": {"kind": "Deployment", "name": target}});
        create_vpa(&scratch, name, json!({"spec": spec, "status": status}))
    };
    create("a-neighbour", "web", json!("9")).await;
    let autoscalers = create("ours", "api", json!(2)).await;
    let mut sources = Sources::new(scratch.client.clone(), Clock::start(wall_time()), None);
    sources.follow(&id, &with_source(&json!({"vpa": {}, "queryStep": "1s"})), &facts());
    assert!(sources.complete(&id, facts()).awaiting_external);
    eventually("a target", async || next(&mut sources).await.retargeted).await;
    let size = Size {
        cpu: Allotment::request_only(Millicores(2000)),
        memory: Allotment::request_only(Bytes(262_144_000)),
    };
    let found = sources.complete(&id, facts());
    assert_eq!((found.external, found.awaiting_external), ([("app".into(), size)].into(), false));

    autoscalers.delete("ours", &DeleteParams::default()).await.unwrap();
    eventually("the target to go", async || {
        matches!(next(&mut sources).await.state, SourceState::NoData(..))
    })
    .await;
    let found = sources.complete(&id, facts());
    assert!(found.external.is_empty() && found.awaiting_external);

    let update = first_read(&mut sources, &id, &json!({"vpa": {"name": "a-neighbour"}})).await;
    assert_no_data(&update, SourceProblem::NotFound, "named a-neighbour targets Deployment");
    remove(scratch).await;
}
