//! A namespace and a node of one test's own, on a real API server.

use std::{fmt::Debug, net::SocketAddr};

use clap::Parser;
use headroom_api::SizingPolicy;
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        authentication::v1::TokenRequest,
        core::v1::{ConfigMap, Namespace, Node, Pod, ResourceQuota, ServiceAccount},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
    core::NamespaceResourceScope,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::{Mutex, MutexGuard, oneshot},
    task::JoinSet,
};

use super::{client::Server, eventually, soon};
use crate::{Options, Replica, client::clock::wall_time, names, tests::yaml};

/// A controller acts on every namespace, so only one test's may run at a time.
static TURN: Mutex<()> = Mutex::const_new(());

const PREFIX: &str = "controller-test-";

pub(super) const RESOURCES: &str =
    "{requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 200m, memory: 128Mi}}";

/// This host's address inside the lab. An EndpointSlice may not hold a loopback address.
const LAB_HOST: &str = "192.0.2.1";

pub(super) struct Stage {
    pub(super) client: Client,
    /// Both the namespace's and the node's.
    pub(super) name: String,
    _turn: MutexGuard<'static, ()>,
}

pub(super) trait Object:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

impl Stage {
    pub(super) async fn new() -> Self {
        let turn = TURN.lock().await;
        assert!(
            std::env::var_os("KUBECONFIG").is_some(),
            "set KUBECONFIG to a cluster made for tests"
        );
        let client = Client::try_default().await.unwrap();
        let name = format!("{PREFIX}{}", wall_time().unix_millis());
        for crd in headroom_api::crds() {
            let params = PatchParams::apply("tests").force();
            let crds = Api::<CustomResourceDefinition>::all(client.clone());
            crds.patch(&crd.name_any(), &params, &Patch::Apply(&crd)).await.unwrap();
        }
        let stage = Self { client, name: name.clone(), _turn: turn };
        let params = PostParams::default();
        let namespace = yaml(&format!("metadata: {{name: {name}}}"));
        stage.all::<Namespace>().create(&params, &namespace).await.unwrap();
        let node = yaml(&format!(
            "{{metadata: {{name: {name}}}, status: {{capacity: {{cpu: '4', memory: 8Gi}}}}}}"
        ));
        stage.all::<Node>().create(&params, &node).await.unwrap();
        for account in [names::AGENT_ACCOUNT, "visitor"] {
            stage.create::<ServiceAccount>(&format!("metadata: {{name: {account}}}")).await;
        }
        stage.remove_earlier_policies().await;
        stage
    }

    /// Or this test's controller would take up the others' work, and count it in its metrics.
    async fn remove_earlier_policies(&self) {
        let all = self.all::<SizingPolicy>();
        let left = eventually("policies", async || all.list(&ListParams::default()).await.ok());
        for policy in left.await {
            let Some(namespace) = policy.namespace().filter(|it| it.starts_with(PREFIX)) else {
                continue;
            };
            let policies = Api::<SizingPolicy>::namespaced(self.client.clone(), &namespace);
            policies.delete(&policy.name_any(), &DeleteParams::default()).await.unwrap();
        }
    }

    pub(super) fn all<K: Object>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub(super) fn api<K: Object<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    pub(super) async fn create<K: Object<Scope = NamespaceResourceScope>>(&self, text: &str) -> K {
        // A kind that was defined a moment ago may not be served yet.
        eventually("the kind to be served", async || {
            match self.api().create(&PostParams::default(), &yaml(text)).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => None,
                created => Some(created.unwrap()),
            }
        })
        .await
    }

    /// Waits until `find` finds something in the named object.
    pub(super) async fn awaits<K: Object<Scope = NamespaceResourceScope>, T>(
        &self,
        name: &str,
        find: impl Fn(Value) -> Option<T>,
    ) -> T {
        let look = async || find(json!(self.api::<K>().get_opt(name).await.unwrap()?));
        eventually(&format!("{} {name}", K::kind(&())), look).await
    }

    /// A running pod with the container `app`, whose ID is `c1`.
    pub(super) async fn pod(&self, name: &str, node: &str, account: &str, owners: &str) -> Pod {
        self.create::<Pod>(&format!(
            "
            metadata: {{name: {name}, labels: {{account: {account}}}, ownerReferences: [{owners}]}}
            spec:
              nodeName: {node}
              serviceAccountName: {account}
              containers: [{{name: app, image: app, resources: {RESOURCES}}}]
            "
        ))
        .await;
        let running: Value = yaml(&format!(
            "
            status:
              phase: Running
              conditions: [{{type: Ready, status: 'True'}}]
              containerStatuses:
              - {{name: app, image: app, imageID: app, ready: true, restartCount: 0,
                 containerID: 'containerd://c1', resources: {RESOURCES},
                 state: {{running: {{startedAt: '2020-01-01T00:00:00Z'}}}}}}
            "
        ));
        self.api()
            .patch_status(name, &PatchParams::default(), &Patch::Merge(running))
            .await
            .unwrap()
    }

    /// The Deployment `web`, in Auto under the policy `web`. Returns its one pod, `web-1`.
    pub(super) async fn managed_pod(&self) -> Pod {
        self.managed_pod_with("updateStrategy: {type: Auto}").await
    }

    pub(super) async fn managed_pod_with(&self, settings: &str) -> Pod {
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
        let deployment: Deployment = self.create(&deployment).await;
        self.policy("web", &format!("targetRef: {{kind: Deployment, name: web}}, {settings}"))
            .await;
        let owner = json!(deployment.controller_owner_ref(&())).to_string();
        self.pod("web-1", &self.name, "visitor", &owner).await
    }

    /// Shows the pod's spec in its status, as a kubelet does once it has applied a resize.
    pub(super) async fn play_kubelet(&self, name: &str) {
        let pod = json!(self.api::<Pod>().get(name).await.unwrap());
        let mut status = pod["status"]["containerStatuses"][0].clone();
        status["resources"] = pod["spec"]["containers"][0]["resources"].clone();
        let patch = Patch::Merge(json!({"status": {"containerStatuses": [status]}}));
        self.api::<Pod>().patch_status(name, &PatchParams::default(), &patch).await.unwrap();
    }

    /// Returns once its usage has been counted.
    pub(super) async fn quota(&self, hard: &str) {
        let text = format!("{{metadata: {{name: quota}}, spec: {{hard: {{{hard}}}}}}}");
        self.create::<ResourceQuota>(&text).await;
        self.awaits::<ResourceQuota, _>("quota", |it| it.pointer("/status/used").map(drop)).await;
    }

    pub(super) async fn policy(&self, name: &str, spec: &str) {
        self.create::<SizingPolicy>(&format!("{{metadata: {{name: {name}}}, spec: {{{spec}}}}}"))
            .await;
    }

    /// Bound to a pod, as the kubelet asks for a projected token.
    pub(super) async fn token(&self, account: &str, audience: &str, pod: Option<&Pod>) -> String {
        let bound =
            pod.map(|pod| json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name_any()}));
        let request = json!({"spec": {"audiences": [audience], "boundObjectRef": bound}});
        let request: TokenRequest = serde_json::from_value(request).unwrap();
        let accounts = self.api::<ServiceAccount>();
        let issued = accounts.create_token_request(account, &PostParams::default(), &request).await;
        json!(issued.unwrap())["status"]["token"].as_str().unwrap().to_owned()
    }

    pub(super) async fn agent_token(&self) -> String {
        let pod = self.pod("agent", &self.name, names::AGENT_ACCOUNT, "").await;
        self.token(names::AGENT_ACCOUNT, names::FEED_AUDIENCE, Some(&pod)).await
    }

    /// Returns once it is ready.
    pub(super) async fn controller(&self, pod_name: &str) -> Controller {
        self.start(&self.name, pod_name, "127.0.0.1").await
    }

    /// One whose webhook the lab's API server can call.
    pub(super) async fn reachable_controller(&self, namespace: &str, pod_name: &str) -> Controller {
        self.start(namespace, pod_name, LAB_HOST).await
    }

    async fn start(&self, namespace: &str, pod_name: &str, webhook_ip: &str) -> Controller {
        let flags = format!(
            "controller --namespace {namespace} --pod-name {pod_name} --pod-ip {LAB_HOST} \
             --feed-address 127.0.0.1:0 --webhook-address {webhook_ip}:0 \
             --health-address 127.0.0.1:0"
        );
        let options = Options::parse_from(flags.split_whitespace());
        self.run(Config::infer().await.unwrap(), options).await
    }

    /// Returns once it is ready.
    pub(super) async fn run(&self, config: Config, options: Options) -> Controller {
        let namespace = &options.namespace.clone();
        let replica = Replica::start(config, options).await.unwrap();
        let (address, health) = (replica.feed_address(), replica.health_address());
        let webhook = replica.webhook_address();
        let (stop, stopped) = oneshot::channel();
        let mut running = JoinSet::new();
        running.spawn(replica.run(async { stopped.await.unwrap_or_default() }));
        let ready = async || get(health, "/readyz").await.starts_with("HTTP/1.0 200").then_some(());
        eventually("readiness", ready).await;
        let config_maps = Api::<ConfigMap>::namespaced(self.client.clone(), namespace);
        let published = config_maps.get(names::AUTHORITY).await.unwrap();
        let bundle = published.data.unwrap().remove("ca.crt").unwrap();
        Controller {
            feed: Server { address, namespace: namespace.into(), bundle },
            webhook,
            health,
            stop,
            running,
        }
    }
}

/// Dropping it is a crash.
pub(super) struct Controller {
    pub(super) feed: Server,
    pub(super) webhook: Option<SocketAddr>,
    pub(super) health: SocketAddr,
    stop: oneshot::Sender<()>,
    running: JoinSet<()>,
}

impl Controller {
    /// The sum of the series that begin with `prefix`.
    pub(super) async fn metric(&self, prefix: &str) -> u64 {
        self.fractional_metric(prefix).await as u64
    }

    pub(super) async fn fractional_metric(&self, prefix: &str) -> f64 {
        let page = get(self.health, "/metrics").await;
        let series = page.lines().filter(|line| line.starts_with(prefix));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub(super) async fn leads(&self) -> bool {
        self.metric("headroom_leader").await == 1
    }

    pub(super) async fn leading(self) -> Self {
        eventually("leadership", async || self.leads().await.then_some(())).await;
        self
    }

    pub(super) async fn stop(self) {
        self.stop.send(()).unwrap();
        soon(self.running.join_all()).await;
    }
}

pub(super) async fn get(address: SocketAddr, path: &str) -> String {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    answer
}

/// The reason of a condition in an object's status.
pub(super) fn reason<'a>(object: &'a Value, condition: &str) -> Option<&'a str> {
    let mut conditions = object["status"]["conditions"].as_array()?.iter();
    conditions.find(|it| it["type"] == condition)?["reason"].as_str()
}
