//! A namespace and a node of one test's own on a real API server, and controllers in this process.

use std::net::SocketAddr;

use clap::Parser;
use headroom_api::SizingPolicy;
use headroom_model::PodUid;
use headroom_testkit::{
    cluster::{
        CONTROLLER_FLAGS, Namespaced, RESOURCES, TestNamespace, WORKLOAD, running_status, yaml,
    },
    http,
    wait::{eventually, soon},
};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Event, Node, Pod, ResourceQuota},
};
use kube::{Config, ResourceExt, api::ListParams};
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, MutexGuard, oneshot},
    task::JoinSet,
};

use super::client::{Client, Server, throttled};
use crate::{Options, Replica, names};

/// A controller acts on every namespace, so only one test's may run at a time.
static TURN: Mutex<()> = Mutex::const_new(());

const PREFIX: &str = "controller-test-";

#[derive(derive_more::Deref)]
pub(super) struct TestEnv {
    #[deref]
    namespace: TestNamespace,
    _turn: MutexGuard<'static, ()>,
}

impl TestEnv {
    pub(super) async fn new() -> Self {
        let turn = TURN.lock().await;
        let namespace = TestNamespace::new(PREFIX, &[names::AGENT_ACCOUNT, "visitor"]).await;
        let capacity = json!({"cpu": "4", "memory": "8Gi"});
        let node = json!({"metadata": {"name": namespace.name}, "status": {"capacity": capacity}});
        namespace.create_global::<Node>(node).await;
        let env = Self { namespace, _turn: turn };
        env.remove_earlier_policies().await;
        env
    }

    /// Keeps this test's controller from taking up the others' work, and counting it in its metrics.
    async fn remove_earlier_policies(&self) {
        let all = self.all::<SizingPolicy>();
        let left = eventually("policies", async || all.list(&ListParams::default()).await.ok());
        for policy in left.await {
            if let Some(namespace) = policy.namespace().filter(|name| name.starts_with(PREFIX)) {
                self.other(&namespace).delete::<SizingPolicy>(&policy.name_any()).await;
            }
        }
    }

    /// Waits until the field at this JSON pointer has this value, and returns the object.
    pub(super) async fn shows<K: Namespaced>(
        &self,
        name: &str,
        pointer: &str,
        value: impl Into<Value>,
    ) -> Value {
        let value = value.into();
        self.awaits::<K, _>(name, |object| (*object.pointer(pointer)? == value).then_some(object))
            .await
    }

    /// Waits until a condition has this reason, or is absent, and returns the object.
    pub(super) async fn gives_reason<K: Namespaced>(
        &self,
        name: &str,
        condition: &str,
        why: Option<&str>,
    ) -> Value {
        self.awaits::<K, _>(name, |object| (reason(&object, condition) == why).then_some(object))
            .await
    }

    pub(super) async fn awaits_removal<K: Namespaced>(&self, name: &str) {
        eventually("its removal", async || self.api::<K>().get_opt(name).await.unwrap().is_none())
            .await;
    }

    pub(super) async fn events(&self, reason: &str) -> Vec<Event> {
        let chosen = ListParams::default().fields(&format!("reason={reason}"));
        self.api::<Event>().list(&chosen).await.unwrap().items
    }

    /// Waits for a pod with this label, which one of Kubernetes' controllers makes.
    pub(super) async fn labelled_pod(&self, label: &str) -> Pod {
        let (pods, chosen) = (self.api::<Pod>(), ListParams::default().labels(label));
        eventually(label, async || pods.list(&chosen).await.unwrap().items.pop()).await
    }

    /// Creates a running pod with the container `app`, whose ID is `c1`.
    pub(super) async fn pod(
        &self,
        name: &str,
        node: &str,
        account: &str,
        owner: Option<&Deployment>,
    ) -> Pod {
        self.create_pod(name, node, account, owner).await;
        let status = running_status("c1", yaml::<Value>(RESOURCES), "2020-01-01T00:00:00Z");
        self.patch_pod_status(name, status).await
    }

    /// Creates an environment with its [`Self::managed_pod`].
    pub(super) async fn with_pod() -> (Self, Pod) {
        let env = Self::new().await;
        let pod = env.managed_pod().await;
        (env, pod)
    }

    /// Creates the Deployment `web`, in Auto under the policy `web`. Returns its one pod, `web-1`.
    pub(super) async fn managed_pod(&self) -> Pod {
        self.managed_pod_with("updateStrategy: {type: Auto}").await
    }

    pub(super) async fn managed_pod_with(&self, settings: &str) -> Pod {
        let deployment = self.create_deployment().await;
        let spec = format!("targetRef: {{kind: Deployment, name: web}}, {settings}");
        self.create_policy(WORKLOAD, &spec).await;
        self.pod("web-1", &self.name, "visitor", Some(&deployment)).await
    }

    /// Shows the pod's spec in its status, as a kubelet does once it has applied a resize.
    pub(super) async fn play_kubelet(&self, name: &str) {
        let pod = json!(self.get::<Pod>(name).await);
        let mut status = pod["status"]["containerStatuses"][0].clone();
        status["resources"] = pod["spec"]["containers"][0]["resources"].clone();
        self.patch_pod_status(name, json!({"containerStatuses": [status]})).await;
    }

    /// Creates a quota, and returns once its usage has been counted.
    pub(super) async fn quota(&self, hard: &str) {
        let text = format!("{{metadata: {{name: quota}}, spec: {{hard: {{{hard}}}}}}}");
        self.create::<ResourceQuota>(text).await;
        self.awaits::<ResourceQuota, _>("quota", |quota| quota["status"]["used"].is_object()).await;
    }

    pub(super) async fn agent_token(&self) -> String {
        self.pod("agent", &self.name, names::AGENT_ACCOUNT, None).await;
        self.token(names::AGENT_ACCOUNT, names::FEED_AUDIENCE, Some("agent")).await
    }

    /// Connects as the node's agent.
    pub(super) async fn agent(&self, controller: &Controller) -> Client {
        controller.feed.open(&self.agent_token().await, 1).await.unwrap()
    }

    /// Connects as the node's agent, and reports that the pod is throttled.
    pub(super) async fn throttle(&self, controller: &Controller, pod: &Pod) -> Client {
        let client = self.agent(controller).await;
        client.send(throttled(1, &uid(pod)));
        client
    }

    /// Starts a controller, and returns once it is ready.
    pub(super) async fn controller(&self, pod_name: &str) -> Controller {
        self.start(&self.name, pod_name, "127.0.0.1").await
    }

    /// Starts a controller, and returns once it leads.
    pub(super) async fn leader(&self, pod_name: &str) -> Controller {
        self.controller(pod_name).await.leading().await
    }

    pub(super) async fn start(&self, namespace: &str, pod_name: &str, ip: &str) -> Controller {
        let flags = format!(
            "controller --namespace {namespace} --pod-name {pod_name} --webhook-address {ip}:0"
        );
        let options = Options::parse_from(flags.split(' ').chain(CONTROLLER_FLAGS));
        self.run(Config::infer().await.unwrap(), options).await
    }

    /// Starts a controller with these options, and returns once it is ready.
    pub(super) async fn run(&self, config: Config, options: Options) -> Controller {
        let namespace = options.namespace.clone();
        let replica = Replica::start(config, options).await.unwrap();
        let (address, health) = (replica.feed_address(), replica.health_address());
        let webhook = replica.webhook_address();
        let (stop, stopped) = oneshot::channel();
        let mut running = JoinSet::new();
        running.spawn(replica.run(async { stopped.await.unwrap_or_default() }));
        http::until_ready(health).await;
        let bundle = self.other(&namespace).bundle().await.unwrap();
        Controller { feed: Server { address, namespace, bundle }, webhook, health, stop, running }
    }
}

/// A controller in this process. Dropping it is a crash.
pub(super) struct Controller {
    pub(super) feed: Server,
    pub(super) webhook: Option<SocketAddr>,
    pub(super) health: SocketAddr,
    stop: oneshot::Sender<()>,
    running: JoinSet<()>,
}

impl Controller {
    /// Returns the sum of the series that begin with `prefix`.
    pub(super) async fn metric(&self, prefix: &str) -> u64 {
        http::metric(self.health, prefix).await as u64
    }

    pub(super) async fn write_errors(&self, kind: &str) -> u64 {
        self.metric(&format!("headroom_write_errors_total{{kind=\"{kind}\"}}")).await
    }

    pub(super) async fn leads(&self) -> bool {
        self.metric("headroom_leader").await == 1
    }

    pub(super) async fn leading(self) -> Self {
        eventually("leadership", async || self.leads().await).await;
        self
    }

    pub(super) async fn stop(self) {
        self.stop.send(()).unwrap();
        soon(self.running.join_all()).await;
    }
}

pub(super) fn uid(pod: &Pod) -> PodUid {
    pod.uid().unwrap().into()
}

/// Returns the reason of a condition in an object's status.
pub(super) fn reason<'a>(object: &'a Value, condition: &str) -> Option<&'a str> {
    let mut conditions = object["status"]["conditions"].as_array()?.iter();
    conditions.find(|found| found["type"] == condition)?["reason"].as_str()
}
