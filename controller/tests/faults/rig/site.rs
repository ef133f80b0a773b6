//! A rig's objects on the API server: a namespace and a node, which share a name.

use std::{fmt::Debug, process, sync::atomic::AtomicU32, sync::atomic::Ordering};

use headroom_api::{SizingPolicy, WorkloadSizing};
use headroom_sizing::record::WorkloadRecord;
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
    api::{DeleteParams, Patch, PatchParams, PostParams},
    core::NamespaceResourceScope,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::eventually;

pub(crate) const POD: &str = "web-0";
pub(crate) const WORKLOAD: &str = "web";
pub(crate) const AGENT: &str = "headroom-agent";
/// The shortest life that the API server gives a token.
const TOKEN_SECONDS: u32 = 600;

pub(crate) trait Object:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

#[derive(Clone)]
pub(crate) struct Site {
    pub(super) client: Client,
    pub(super) name: String,
}

impl Site {
    pub(super) async fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        static KINDS: OnceCell<()> = OnceCell::const_new();
        let in_a_lab = std::env::var_os("KUBECONFIG").is_some();
        assert!(in_a_lab, "set KUBECONFIG to a cluster made for tests");
        let client = Client::try_default().await.unwrap();
        KINDS.get_or_init(|| define_kinds(&client)).await;
        let name = format!("faults-{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        create::<Namespace>(&Api::all(client.clone()), json!({"metadata": {"name": name}})).await;
        let site = Self { client, name };
        let node = json!({
            "metadata": {"name": site.name},
            "spec": {"unschedulable": true},
            "status": {
                "capacity": {"cpu": "4", "memory": "1Pi"},
                "nodeInfo": {"kubeletVersion": "v1.34.0"},
            },
        });
        create::<Node>(&Api::all(site.client.clone()), node).await;
        site.renew_node().await;
        for account in [AGENT, WORKLOAD] {
            site.create::<ServiceAccount>(json!({"metadata": {"name": account}})).await;
        }
        site
    }

    /// Kubernetes marks the pods of a silent node as not ready.
    pub(super) async fn renew_node(&self) {
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": now});
        let patch = Patch::Merge(json!({"status": {"conditions": [ready]}}));
        let nodes = Api::<Node>::all(self.client.clone());
        nodes.patch_status(&self.name, &PatchParams::default(), &patch).await.unwrap();
    }

    pub(crate) fn api<K: Object<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    pub(crate) async fn create<K: Object<Scope = NamespaceResourceScope>>(
        &self,
        object: Value,
    ) -> K {
        create(&self.api(), object).await
    }

    /// Returns once it is gone.
    pub(crate) async fn delete<K: Object<Scope = NamespaceResourceScope>>(&self, name: &str) {
        self.api::<K>().delete(name, &DeleteParams::default().grace_period(0)).await.unwrap();
    }

    async fn get<K: Object<Scope = NamespaceResourceScope>>(&self, name: &str) -> Option<K> {
        self.api().get(name).await.ok()
    }

    fn pod_spec(&self, account: &str) -> Value {
        let resources = json!({
            "requests": {"cpu": "100m", "memory": "64Mi"},
            "limits": {"cpu": "200m", "memory": "128Mi"},
        });
        json!({
            "nodeName": self.name,
            "serviceAccountName": account,
            "containers": [{"name": "app", "image": "app", "resources": resources}],
        })
    }

    /// It has no replicas, so that its pod can have a name of the test's choosing.
    pub(crate) async fn create_workload(&self) {
        let labels = json!({"app": WORKLOAD});
        let template = json!({"metadata": {"labels": labels}, "spec": self.pod_spec(WORKLOAD)});
        let spec =
            json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
        self.create::<Deployment>(json!({"metadata": {"name": WORKLOAD}, "spec": spec})).await;
    }

    /// Gives its UID.
    pub(super) async fn create_pod(&self) -> String {
        let owner = self.get::<Deployment>(WORKLOAD).await.unwrap().controller_owner_ref(&());
        let metadata = json!({"name": POD, "ownerReferences": [owner]});
        let pod = json!({"metadata": metadata, "spec": self.pod_spec(WORKLOAD)});
        self.create::<Pod>(pod).await.uid().unwrap()
    }

    pub(crate) async fn create_agent_pod(&self) {
        self.create::<Pod>(json!({"metadata": {"name": AGENT}, "spec": self.pod_spec(AGENT)}))
            .await;
    }

    /// Merges these fields into the policy's spec.
    pub(crate) async fn edit_policy(&self, spec: Value) {
        let (policies, patch) = (self.api::<SizingPolicy>(), Patch::Merge(json!({"spec": spec})));
        policies.patch(WORKLOAD, &PatchParams::default(), &patch).await.unwrap();
    }

    pub(super) async fn agent_token(&self) -> String {
        let spec = json!({
            "audiences": [headroom_api::names::FEED_AUDIENCE],
            "expirationSeconds": TOKEN_SECONDS,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": AGENT},
        });
        let request: TokenRequest = serde_json::from_value(json!({"spec": spec})).unwrap();
        let accounts = self.api::<ServiceAccount>();
        let issued = accounts.create_token_request(AGENT, &PostParams::default(), &request).await;
        json!(issued.unwrap())["status"]["token"].as_str().unwrap().to_owned()
    }

    pub(crate) async fn bundle(&self) -> Option<String> {
        self.get::<ConfigMap>("headroom-ca").await?.data?.remove("ca.crt")
    }

    pub(super) async fn lease_holder(&self) -> Option<String> {
        self.get::<Lease>("headroom-controller").await?.spec?.holder_identity
    }

    /// Where the feed's Service leads.
    pub(super) async fn feed_port(self) -> Option<u16> {
        self.get::<EndpointSlice>("headroom-feed").await?.ports?.first()?.port?.try_into().ok()
    }

    /// Waits until the workload's stored record is as wanted.
    pub(crate) async fn stores(&self, what: &str, wanted: impl Fn(&WorkloadRecord) -> bool) {
        let record = async || self.get::<WorkloadSizing>("deployment-web").await;
        eventually(what, async || wanted(&record().await?.stored().record).then_some(())).await;
    }
}

async fn define_kinds(client: &Client) {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    for crd in headroom_api::crds() {
        let params = PatchParams::apply("tests").force();
        crds.patch(&crd.name_any(), &params, &Patch::Apply(&crd)).await.unwrap();
    }
}

async fn create<K: Object>(api: &Api<K>, mut object: Value) -> K {
    object["apiVersion"] = K::api_version(&()).into();
    object["kind"] = K::kind(&()).into();
    let object = serde_json::from_value(object).unwrap();
    // A kind that was defined a moment ago may not be served yet.
    eventually("the kind to be served", async || {
        match api.create(&PostParams::default(), &object).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => None,
            created => Some(created.unwrap()),
        }
    })
    .await
}
