//! A whole Headroom around one pod, with every connection in the test's hands.
//!
//! ```text
//! FakeRoot <- agent -> TcpProxy -> controller, twice -> TcpProxy -> ApiProxy -> API server
//!     ^-------------------------- FakeKubelet <-----------------------------------'
//! ```
//!
//! [`TestEnv`] owns all of these. Its [`Gate`] stops a resize in the [`ApiProxy`] or the kubelet.

mod api_proxy;
mod gate;
mod kubelet;
mod outcome;

use std::{env::consts::ARCH, path::Path, process::Command, time::Duration};

use headroom_api::names::{self, AGENT_ACCOUNT, FEED_AUDIENCE};
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::json;
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};

use self::kubelet::FakeKubelet;
pub use self::{
    api_proxy::{ApiFault, ApiProxy, Gone},
    gate::{Gate, Step},
};
use crate::{
    agent,
    cgroup::FakeRoot,
    cluster::{CONTROLLER_FLAGS, TestNamespace, WORKLOAD, kubeconfig},
    http,
    process::{Process, program},
    proxy::TcpProxy,
    wait::eventually,
};

pub const POD: &str = "web-0";
pub const AGENT_POD: &str = "agent";
/// The field manager of a resize that is not Headroom's.
const USER: &str = "kubectl-patch";
const REPLICAS: [&str; 2] = ["a", "b"];
/// Limits the environments that start at once. Dozens starve the API server, and Leases are lost.
static STARTING: Semaphore = Semaphore::const_new(3);

pub struct TestEnv {
    pub controllers: [Process; 2],
    pub agent: Process,
    pub api_proxies: [ApiProxy; 2],
    pub feed: TcpProxy,
    pub gate: Gate,
    pub namespace: TestNamespace,
    kubelet: FakeKubelet,
    _tasks: JoinSet<()>,
    launcher: Launcher,
}

/// Starts the programs, and keeps their files beside the cgroups.
struct Launcher {
    files: FakeRoot,
    namespace: String,
    shifts_clocks: bool,
}

impl TestEnv {
    /// Returns once the pod is guarded, at a memory limit of 128Mi, and both replicas are ready.
    pub async fn start() -> Self {
        Box::pin(Self::build(false)).await
    }

    /// Starts one that heeds [`Self::shift_clocks`].
    pub async fn with_false_clocks() -> Self {
        Box::pin(Self::build(true)).await
    }

    async fn build(shifts_clocks: bool) -> Self {
        let _turn = STARTING.acquire().await.unwrap();
        let mut namespace =
            TestNamespace::new("faults-", &[AGENT_ACCOUNT, names::CONTROLLER, WORKLOAD]).await;
        // The shortest life that the API server gives a token.
        namespace.token_seconds = Some(600);
        let (gate, files, mut tasks) = (Gate::default(), FakeRoot::default(), JoinSet::new());
        start_node(namespace.clone(), &mut tasks).await;
        let kubelet = FakeKubelet::start(namespace.api(), files.clone(), gate.clone(), &mut tasks);
        let launcher = Launcher { files, namespace: namespace.name.clone(), shifts_clocks };
        launcher.shift_clocks("+0", "+0");
        namespace.create_deployment().await;
        let policy = "targetRef: {kind: Deployment, name: web}, updateStrategy: {type: Auto}, \
                      memory: {maxAllowed: 1Ti}";
        namespace.create_policy(WORKLOAD, policy).await;

        let api_proxy = || ApiProxy::start(namespace.clone(), gate.clone());
        let api_proxies = [api_proxy().await, api_proxy().await];
        let controller = |replica: usize| launcher.controller(replica, &api_proxies[replica]);
        let controllers = [controller(0).await, controller(1).await];
        let service = namespace.clone();
        let feed = TcpProxy::to(move || service.clone().feed_port()).await;
        let agent = launcher.agent(&feed).await;
        let env = Self {
            controllers,
            agent,
            api_proxies,
            feed,
            gate,
            namespace,
            kubelet,
            _tasks: tasks,
            launcher,
        };
        env.create_agent_pod().await;
        env.mount_credentials().await;
        env.create_pod().await;
        env.settle().await;
        for replica in 0..REPLICAS.len() {
            env.create_replica_pod(replica).await;
        }
        env.until_recorded().await;
        env.until_the_standby_is_fed().await;
        env
    }

    /// Creates a replica's pod once it is ready. The leader tells agents of a standby by that.
    async fn create_replica_pod(&self, replica: usize) {
        let (name, controller) = (REPLICAS[replica], &self.controllers[replica]);
        http::until_ready(controller.health().await).await;
        let feed = controller.address("feed_address").await;
        let port = json!({"name": names::FEED_PORT, "containerPort": feed.port()});
        let spec = json!({
            "serviceAccountName": names::CONTROLLER,
            "schedulerName": "none",
            "containers": [{"name": "controller", "image": "headroom", "ports": [port]}],
        });
        self.namespace.create::<Pod>(json!({"metadata": {"name": name}, "spec": spec})).await;
        let ready = json!({"type": "Ready", "status": "True"});
        let status = json!({"phase": "Running", "podIP": feed.ip(), "conditions": [ready]});
        self.namespace.patch_pod_status(name, status).await;
    }

    /// Leaves the agent only the feed's Service, which is all that one of the last release knows.
    pub async fn hide_the_standby(&self) {
        let standby = 1 - self.leader().await;
        self.namespace.delete::<Pod>(REPLICAS[standby]).await;
        self.controllers[standby].reaches("headroom_standby_agents", |agents| agents == 0).await;
    }

    pub async fn until_the_standby_is_fed(&self) {
        let standby = &self.controllers[1 - self.leader().await];
        standby.reaches("headroom_standby_agents", |agents| agents == 1).await;
    }

    /// Creates the pod to which the agent's tokens are bound.
    pub async fn create_agent_pod(&self) {
        self.namespace.create_pod(AGENT_POD, &self.namespace.name, AGENT_ACCOUNT, None).await;
    }

    /// Gives the agent a new token and the current CAs, as a kubelet does from time to time.
    pub async fn mount_credentials(&self) {
        let token = self.namespace.token(AGENT_ACCOUNT, FEED_AUDIENCE, Some(AGENT_POD)).await;
        let bundle = eventually("a CA", async || self.namespace.bundle().await).await;
        self.launcher.files.mount_credentials(&bundle, &token);
    }

    /// Shifts the programs' wall clocks by libfaketime's offsets, such as `-3h`.
    pub fn shift_clocks(&self, controllers: &str, agent: &str) {
        self.launcher.shift_clocks(controllers, agent);
    }

    pub async fn restart_controller(&mut self, replica: usize) {
        self.controllers[replica] =
            self.launcher.controller(replica, &self.api_proxies[replica]).await;
        self.namespace.delete::<Pod>(REPLICAS[replica]).await;
        self.create_replica_pod(replica).await;
    }

    pub async fn restart_agent(&mut self) {
        self.agent = self.launcher.agent(&self.feed).await;
    }
}

/// Creates the node and keeps it Ready, since Kubernetes marks a silent node's pods as not ready.
async fn start_node(namespace: TestNamespace, tasks: &mut JoinSet<()>) {
    let node = json!({
        "metadata": {"name": namespace.name},
        "spec": {"unschedulable": true},
        "status": {
            "capacity": {"cpu": "4", "memory": "1Pi"},
            "nodeInfo": {"kubeletVersion": "v1.34.0"},
        },
    });
    namespace.create_global::<Node>(node).await;
    let now = || jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    namespace.renew_node(now()).await;
    tasks.spawn(async move {
        loop {
            sleep(Duration::from_mins(1)).await;
            namespace.renew_node(now()).await;
        }
    });
}

impl Launcher {
    fn shift_clocks(&self, controllers: &str, agent: &str) {
        self.files.write("controller-clock", controllers);
        self.files.write("agent-clock", agent);
    }

    /// Starts a program whose wall clock is shifted by what the file `clock` says at any moment.
    async fn start(&self, mut command: Command, clock: &str) -> Process {
        if self.shifts_clocks {
            let library = format!("/usr/lib/{ARCH}-linux-gnu/faketime/libfaketimeMT.so.1");
            assert!(Path::new(&library).exists(), "{library} is missing; install faketime");
            command.env("LD_PRELOAD", library);
            command.env("FAKETIME_TIMESTAMP_FILE", self.files.path().join(clock));
            command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        }
        let process = Process::spawn(&mut command);
        process.health().await;
        process
    }

    async fn controller(&self, replica: usize, api: &ApiProxy) -> Process {
        let (name, mut command) = (REPLICAS[replica], Command::new(program("headroom-controller")));
        self.files.write(name, &kubeconfig(api.tcp.address));
        command.args(["--namespace", &self.namespace, "--pod-name", name, "--no-webhook"]);
        command.args(CONTROLLER_FLAGS).env("KUBECONFIG", self.files.path().join(name));
        self.start(command, "controller-clock").await
    }

    async fn agent(&self, feed: &TcpProxy) -> Process {
        let host = names::feed_host(&self.namespace);
        self.start(agent::run(self.files.path(), &self.files, feed.address, &host), "agent-clock")
            .await
    }
}
