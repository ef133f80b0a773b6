//! What is read from Kubernetes. The ignored tests use the API server that KUBECONFIG names.

use headroom_api::{SourceProblem, SourceState};
use headroom_model::{Allotment, Bytes, Millicores, Size};
use headroom_sizing::facts::WorkloadId;
use k8s_openapi::api::core::v1::{Namespace, Service};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams},
};
use serde_json::{Value, json};

use super::{api, assert_no_data, facts, faults::StandIn, first_read, next, typed, with_source};
use crate::{
    client::clock::{Clock, wall_time},
    sources::{Sources, prometheus::discovery},
    tests::eventually,
    watch::vertical_autoscalers,
};

/// A namespace of the test's own.
struct Scratch {
    client: Client,
    id: WorkloadId,
}

impl Scratch {
    async fn new() -> Self {
        let client = Client::try_default().await.expect("KUBECONFIG must name a cluster");
        let namespace = json!({"metadata": {"generateName": "headroom-sources-test-"}});
        let namespaces = Api::<Namespace>::all(client.clone());
        let namespace = namespaces.create(&PostParams::default(), &typed(namespace)).await.unwrap();
        Self { client, id: WorkloadId { namespace: namespace.name_any().into(), ..api() } }
    }

    async fn create(&self, object: Value) -> kube::Result<DynamicObject> {
        let object: DynamicObject = typed(object);
        let kind = GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap();
        let (client, resource) = (self.client.clone(), ApiResource::from_gvk(&kind));
        let api = match &*kind.kind {
            "CustomResourceDefinition" => Api::all_with(client, &resource),
            _ => Api::namespaced_with(client, self.id.namespace.as_str(), &resource),
        };
        api.create(&PostParams::default(), &object).await
    }

    async fn remove(self) {
        let namespaces = Api::<Namespace>::all(self.client);
        namespaces.delete(self.id.namespace.as_str(), &DeleteParams::default()).await.unwrap();
    }
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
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
    let best = |count| discovery::best(&services[..count]);
    assert_eq!(best(3), None);
    assert_eq!(best(4).unwrap(), "http://prometheus-operated.monitoring.svc:9090");
    assert_eq!(best(5).unwrap(), "http://[2001:db8::1]:9090");
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn discovery_finds_a_service_in_the_namespaces_that_it_is_given() {
    let scratch = Scratch::new().await;
    let namespaces = [scratch.id.namespace.to_string()];
    assert_eq!(
        discovery::find(&scratch.client, &namespaces).await.unwrap_err().0,
        SourceProblem::NotFound
    );

    let created = scratch.create(service("prometheus-server", &json!({}))).await.unwrap();
    let ip = created.data["spec"]["clusterIP"].as_str().unwrap();
    until("the Service", async || {
        let found = discovery::find(&scratch.client, &namespaces).await;
        found.is_ok_and(|address| address.contains(ip))
    })
    .await;
    scratch.remove().await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_secret_is_read_once_its_namespace_adds_the_documented_role() {
    let (scratch, mut server) = (Scratch::new().await, StandIn::healthy().await);
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mimir"},
        "stringData": {"token": "sesame\n"},
    });
    scratch.create(secret).await.unwrap();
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
    assert_no_data(
        &first_read(&mut sources, &scratch.id, &right).await,
        SourceProblem::Credentials,
        "to a Role",
    );
    assert!(server.requests.is_empty());

    let example = include_str!("../../../../examples/prometheus.yaml").split("\n---\n");
    for document in example.filter(|document| document.contains("\nkind: Role")) {
        scratch.create(serde_saphyr::from_str(document).unwrap()).await.unwrap();
    }
    until("the Role to count", async || {
        !first_read(&mut sources, &scratch.id, &right).await.profiles.is_empty()
    })
    .await;
    assert_eq!(server.requests.recv().await.unwrap().1["authorization"], "Bearer sesame");
    assert_no_data(
        &first_read(&mut sources, &scratch.id, &wrong).await,
        SourceProblem::Credentials,
        "key other",
    );

    // The controller may read it now, but not for another namespace's policy.
    let stranger = Scratch::new().await;
    let path = format!("../../{}/secrets/mimir", scratch.id.namespace);
    for name in ["mimir", &path] {
        let mut source = right.clone();
        source["prometheus"]["bearerTokenSecret"]["name"] = name.into();
        let update = first_read(&mut sources, &stranger.id, &source).await;
        assert_no_data(&update, SourceProblem::Credentials, "Secret");
    }
    stranger.remove().await;
    scratch.remove().await;
}

/// As much of the real definition as storing one takes.
pub(crate) fn autoscaler_definition() -> Value {
    let ApiResource { group, kind, plural, .. } = vertical_autoscalers();
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        },
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn an_autoscalers_target_is_followed_until_it_is_gone() {
    let scratch = Scratch::new().await;
    match scratch.create(autoscaler_definition()).await {
        Err(kube::Error::Api(status)) if status.code == 409 => {}
        other => drop(other.unwrap()),
    }
    for (name, target, cpu) in [("a-neighbour", "web", json!("9")), ("ours", "api", json!(2))] {
        let container =
            json!({"containerName": "app", "target": {"cpu": cpu, "memory": "262144k"}});
        let autoscaler = json!({
            "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler",
            "metadata": {"name": name}, "spec": {"targetRef": {"kind": "Deployment", "name": target}},
            "status": {"recommendation": {"containerRecommendations": [container]}},
        });
        until("the kind to be served", async || scratch.create(autoscaler.clone()).await.is_ok())
            .await;
    }
    let (id, mut sources) =
        (&scratch.id, Sources::new(scratch.client.clone(), Clock::start(wall_time()), None));
    sources.follow(id, &with_source(&json!({"vpa": {}, "queryStep": "1s"})), &facts());
    assert!(sources.complete(id, facts()).awaiting_external);
    until("a target", async || next(&mut sources).await.retargeted).await;
    let size = Size {
        cpu: Allotment::request_only(Millicores(2000)),
        memory: Allotment::request_only(Bytes(262_144_000)),
    };
    let found = sources.complete(id, facts());
    assert_eq!((found.external, found.awaiting_external), ([("app".into(), size)].into(), false));

    let autoscalers = Api::<DynamicObject>::namespaced_with(
        scratch.client.clone(),
        id.namespace.as_str(),
        &vertical_autoscalers(),
    );
    autoscalers.delete("ours", &DeleteParams::default()).await.unwrap();
    until("the target to go", async || {
        matches!(next(&mut sources).await.state, SourceState::NoData(..))
    })
    .await;
    let found = sources.complete(id, facts());
    assert!(found.external.is_empty() && found.awaiting_external);

    let update = first_read(&mut sources, id, &json!({"vpa": {"name": "a-neighbour"}})).await;
    assert_no_data(&update, SourceProblem::NotFound, "named a-neighbour targets Deployment");
    scratch.remove().await;
}
