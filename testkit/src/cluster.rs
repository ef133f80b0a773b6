//! A test's own namespace on a real API server, and the objects that most tests need in it.
//!
//! Objects and patches are YAML as a user would write it. JSON is YAML, so `json!` serves too.

use std::fmt::{Debug, Display};

use headroom_api::{
    SizingPolicy, WorkloadSizing,
    names::{self, AGENT_ACCOUNT, FEED_AUDIENCE},
};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        authentication::v1::TokenRequest,
        coordination::v1::Lease,
        core::v1::{ConfigMap, Namespace, Node, Pod, ServiceAccount},
        discovery::v1::EndpointSlice,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{
        DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams,
    },
    core::NamespaceResourceScope,
    discovery::{Scope, pinned_kind},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::wait::{Outcome, eventually};

/// The name of the Deployment and of its policy.
pub const WORKLOAD: &str = "web";
/// The name of their `WorkloadSizing`.
pub const SIZING: &str = "deployment-web";
pub const RESOURCES: &str =
    "{requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 200m, memory: 128Mi}}";
/// Lets a controller run outside a pod. An EndpointSlice may not hold a loopback address, so it
/// advertises one that is reserved for examples.
pub const CONTROLLER_FLAGS: [&str; 3] =
    ["--pod-ip=192.0.2.1", "--feed-address=127.0.0.1:0", "--health-address=127.0.0.1:0"];

pub trait Object:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

pub trait Namespaced: Object<Scope = NamespaceResourceScope> {}
impl<K: Object<Scope = NamespaceResourceScope>> Namespaced for K {}

pub fn yaml<K: DeserializeOwned>(text: &str) -> K {
    serde_json::from_value(serde_saphyr::from_str(text).unwrap()).unwrap()
}

/// Returns a kubeconfig for an API server on plain HTTP.
pub fn kubeconfig(server: impl Display) -> String {
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{server}")}}],
    });
    config.to_string()
}

/// Returns the status of a TokenReview that accepts the agent of `node`.
pub fn accepted_review(namespace: &str, node: &str) -> Value {
    json!({"authenticated": true, "audiences": [FEED_AUDIENCE], "user": {
        "username": format!("system:serviceaccount:{namespace}:{AGENT_ACCOUNT}"),
        "extra": {"authentication.kubernetes.io/node-name": [node]},
    }})
}

/// Returns a CRD that takes any object, to stand in for another project's.
pub fn schemaless_crd(group: &str, kind: &str, plural: &str, scope: &str) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"kind": kind, "plural": plural});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": scope, "names": names, "versions": [version]},
    })
}

/// Connects to the cluster that `KUBECONFIG` names, and installs Headroom's CRDs there.
pub async fn connect() -> Client {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    assert!(std::env::var_os("KUBECONFIG").is_some(), "set KUBECONFIG to a cluster made for tests");
    let client = Client::try_default().await.unwrap();
    INSTALLED.get_or_init(|| install_crds(&client)).await;
    client
}

pub async fn install_crds(client: &Client) {
    for crd in headroom_api::crds() {
        apply::<CustomResourceDefinition>(client, &crd).await;
        let kind = GroupVersionKind::gvk(&crd.spec.group, "v1alpha1", &crd.spec.names.kind);
        eventually("a CRD", async || pinned_kind(client, &kind).await.is_ok()).await;
    }
}

/// Creates or updates a cluster-wide object that outlives the test.
pub async fn apply<K: Object>(client: &Client, object: &K) {
    let (api, params) = (Api::<K>::all(client.clone()), PatchParams::apply("tests").force());
    api.patch(&object.name_any(), &params, &Patch::Apply(object)).await.unwrap();
}

/// Retries while the kind is not found, since one that was defined a moment ago may not be served.
async fn create<K: Object>(api: Api<K>, object: impl Display) -> K {
    let object = yaml(&object.to_string());
    eventually("the kind to be served", async || {
        match api.create(&PostParams::default(), &object).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => None,
            created => Some(created.unwrap()),
        }
    })
    .await
}

#[derive(Clone)]
pub struct TestNamespace {
    pub client: Client,
    /// A test that needs a node gives it this name too.
    pub name: String,
    /// How long its tokens last, if not for the API server's usual hour.
    pub token_seconds: Option<u32>,
}

impl TestNamespace {
    /// Creates a namespace with these service accounts. Its name begins with `prefix`.
    pub async fn new(prefix: &str, accounts: &[&str]) -> Self {
        let (client, object) = (connect().await, json!({"metadata": {"generateName": prefix}}));
        let name = create::<Namespace>(Api::all(client.clone()), object).await.name_any();
        let namespace = Self::existing(client, &name);
        for account in accounts {
            namespace.create::<ServiceAccount>(json!({"metadata": {"name": account}})).await;
        }
        namespace
    }

    pub fn existing(client: Client, name: &str) -> Self {
        Self { client, name: name.into(), token_seconds: None }
    }

    /// Returns a handle on another namespace, and creates nothing.
    pub fn other(&self, name: &str) -> Self {
        Self::existing(self.client.clone(), name)
    }

    pub fn all<K: Object>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    /// Returns the API of an object's kind: in the object's own namespace, or else in this one.
    pub async fn api_for(&self, object: &DynamicObject) -> Api<DynamicObject> {
        let kind = GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap();
        let (resource, capabilities) = pinned_kind(&self.client, &kind).await.unwrap();
        let namespace = object.metadata.namespace.as_ref().unwrap_or(&self.name);
        match capabilities.scope {
            Scope::Cluster => Api::all_with(self.client.clone(), &resource),
            Scope::Namespaced => Api::namespaced_with(self.client.clone(), namespace, &resource),
        }
    }

    /// Applies an object of any kind, and then its status if it has one. Returns what was stored.
    pub async fn apply(&self, object: &Value) -> Value {
        let typed: DynamicObject = serde_json::from_value(object.clone()).unwrap();
        let (api, name) = (self.api_for(&typed).await, typed.name_any());
        let (parameters, patch) = (PatchParams::apply("tests").force(), Patch::Apply(object));
        let mut stored = api.patch(&name, &parameters, &patch).await.unwrap();
        if object.get("status").is_some() {
            stored = api.patch_status(&name, &parameters, &patch).await.unwrap();
        }
        json!(stored)
    }

    /// Deletes the namespace. It takes seconds to go, so what another test's controller would take
    /// up is deleted first.
    pub async fn remove(&self) {
        let (how, all) = (DeleteParams::default(), ListParams::default());
        drop(self.api::<SizingPolicy>().delete_collection(&how, &all).await);
        drop(self.api::<WorkloadSizing>().delete_collection(&how, &all).await);
        drop(self.all::<Namespace>().delete(&self.name, &how).await);
    }

    pub async fn create<K: Namespaced>(&self, object: impl Display) -> K {
        create(self.api(), object).await
    }

    pub async fn create_global<K: Object>(&self, object: impl Display) -> K {
        create(self.all(), object).await
    }

    pub async fn get<K: Namespaced>(&self, name: &str) -> K {
        self.api().get(name).await.unwrap()
    }

    /// Returns `None` if it does not exist, or the API server fails.
    pub async fn find<K: Namespaced>(&self, name: &str) -> Option<K> {
        self.api().get(name).await.ok()
    }

    pub async fn patch<K: Namespaced>(&self, name: &str, fields: impl Display) {
        let patch = Patch::Merge(yaml::<Value>(&fields.to_string()));
        self.api::<K>().patch(name, &PatchParams::default(), &patch).await.unwrap();
    }

    pub async fn patch_pod_status(&self, name: &str, status: Value) -> Pod {
        let patch = Patch::Merge(json!({"status": status}));
        self.api().patch_status(name, &PatchParams::default(), &patch).await.unwrap()
    }

    /// Reports the namespace's node as Ready at this time, as a kubelet does.
    pub async fn renew_node(&self, time: impl Display) {
        let ready =
            json!({"type": "Ready", "status": "True", "lastHeartbeatTime": time.to_string()});
        let patch = Patch::Merge(json!({"status": {"conditions": [ready]}}));
        self.all::<Node>().patch_status(&self.name, &PatchParams::default(), &patch).await.unwrap();
    }

    /// Deletes an object with no grace period, so that it is gone on return.
    pub async fn delete<K: Namespaced>(&self, name: &str) {
        self.api::<K>().delete(name, &DeleteParams::default().grace_period(0)).await.unwrap();
    }

    /// Waits until the named object exists and passes `check`.
    pub async fn awaits<K: Namespaced, O: Outcome>(
        &self,
        name: &str,
        check: impl Fn(Value) -> O,
    ) -> O::Found {
        let look = async || check(json!(self.api::<K>().get_opt(name).await.unwrap()?)).found();
        eventually(&format!("{} {name}", K::kind(&())), look).await
    }

    /// Creates [`WORKLOAD`] with no replicas, so that its pod can have a name of the test's choosing.
    pub async fn create_deployment(&self) -> Deployment {
        let deployment = format!(
            "
            metadata: {{name: web}}
            spec:
              replicas: 0
              selector: {{matchLabels: {{app: web}}}}
              template:
                metadata: {{labels: {{app: web}}}}
                spec: {{containers: [{{name: app, image: app, resources: {RESOURCES}}}]}}
            "
        );
        self.create(deployment).await
    }

    /// Creates a pod with the container `app`, and no status.
    pub async fn create_pod(
        &self,
        name: &str,
        node: &str,
        account: &str,
        owner: Option<&Deployment>,
    ) -> Pod {
        let owners = json!(Vec::from_iter(owner.and_then(|owner| owner.controller_owner_ref(&()))));
        let pod = format!(
            "
            metadata: {{name: {name}, labels: {{account: {account}}}, ownerReferences: {owners}}}
            spec:
              nodeName: {node}
              serviceAccountName: {account}
              containers: [{{name: app, image: app, resources: {RESOURCES}}}]
            "
        );
        self.create(pod).await
    }

    /// Creates a policy with these fields of its spec.
    pub async fn create_policy(&self, name: &str, spec: &str) {
        self.create::<SizingPolicy>(format!("{{metadata: {{name: {name}}}, spec: {{{spec}}}}}"))
            .await;
    }

    /// Merges these fields into the spec of [`WORKLOAD`]'s policy.
    pub async fn edit_policy(&self, spec: Value) {
        self.patch::<SizingPolicy>(WORKLOAD, json!({"spec": spec})).await;
    }

    /// Returns a token that is bound to a pod, as the kubelet asks for a projected one.
    pub async fn token(&self, account: &str, audience: &str, pod: Option<&str>) -> String {
        let bound = pod.map(|name| json!({"apiVersion": "v1", "kind": "Pod", "name": name}));
        let spec = json!({"audiences": [audience], "expirationSeconds": self.token_seconds, "boundObjectRef": bound});
        let request: TokenRequest = serde_json::from_value(json!({"spec": spec})).unwrap();
        let accounts = self.api::<ServiceAccount>();
        let issued = accounts.create_token_request(account, &PostParams::default(), &request).await;
        json!(issued.unwrap())["status"]["token"].as_str().unwrap().to_owned()
    }

    /// Returns the CA bundle that a controller in this namespace has published.
    pub async fn bundle(&self) -> Option<String> {
        self.find::<ConfigMap>(names::AUTHORITY).await?.data?.remove("ca.crt")
    }

    /// Returns the port to which the feed's Service leads.
    pub async fn feed_port(self) -> Option<u16> {
        self.find::<EndpointSlice>(names::FEED).await?.ports?.first()?.port?.try_into().ok()
    }

    pub async fn lease_holder(&self) -> Option<String> {
        self.find::<Lease>(names::CONTROLLER).await?.spec?.holder_identity
    }
}

/// Returns the status of a Ready pod whose container `app` runs with these resources.
pub fn running_status(id: &str, resources: impl Serialize, started: impl Serialize) -> Value {
    json!({
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [{
            "name": "app", "image": "app", "imageID": "app", "ready": true, "restartCount": 0,
            "containerID": format!("containerd://{id}"),
            "resources": resources,
            "state": {"running": {"startedAt": started}},
        }],
    })
}
