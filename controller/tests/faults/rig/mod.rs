//! A whole Headroom around one pod, with every connection in the test's hands.
//!
//! ```text
//! cgroup files <- agent -> wire -> controller, twice -> wire -> gateway -> API server
//!      ^-------------------------- kubelet <-------------------------------'
//! ```

mod gate;
mod gateway;
mod kubelet;
mod outcome;
mod process;
pub(crate) mod site;
mod wire;

use std::{fs, path::PathBuf, time::Duration};

pub(crate) use gate::{Gate, Step};
pub(crate) use gateway::{Gateway, Gone, Weather};
use headroom_api::SizingPolicy;
use kubelet::Kubelet;
pub(crate) use process::Process;
use serde_json::json;
use site::{Site, WORKLOAD};
use tempfile::TempDir;
use tokio::{
    process::Command,
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
pub(crate) use wire::{Line, Wire};

const PATIENCE: Duration = Duration::from_mins(3);
const REPLICAS: [&str; 2] = ["a", "b"];
/// Starting is the dear part. Dozens at once starve the API server, and leaders lose their Leases.
static STARTING: Semaphore = Semaphore::const_new(3);

pub(crate) async fn soon<T>(what: &str, outcome: impl Future<Output = T>) -> T {
    timeout(PATIENCE, outcome).await.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

pub(crate) async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let found = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => sleep(Duration::from_millis(500)).await,
            }
        }
    };
    soon(what, found).await
}

pub(crate) struct Rig {
    pub(crate) controllers: [Process; 2],
    pub(crate) agent: Process,
    pub(crate) gateways: [Gateway; 2],
    pub(crate) feed: Wire,
    pub(crate) gate: Gate,
    pub(crate) site: Site,
    kubelet: Kubelet,
    _tasks: JoinSet<()>,
    home: Home,
}

/// The programs' files, and how to start them.
struct Home {
    folder: TempDir,
    namespace: String,
    shifts_clocks: bool,
}

impl Rig {
    /// Returns once the pod is guarded, at a memory limit of 128Mi, and both replicas are ready.
    pub(crate) async fn start() -> Self {
        Box::pin(Self::build(false)).await
    }

    /// One that heeds [`Self::shift_clocks`].
    pub(crate) async fn with_false_clocks() -> Self {
        Box::pin(Self::build(true)).await
    }

    async fn build(shifts_clocks: bool) -> Self {
        let _turn = STARTING.acquire().await.unwrap();
        let (site, gate, mut tasks) = (Site::new().await, Gate::default(), JoinSet::new());
        let folder = tempfile::tempdir().unwrap();
        let home = Home { folder, namespace: site.name.clone(), shifts_clocks };
        home.write("controller-clock", "+0");
        home.write("agent-clock", "+0");
        let kubelet = Kubelet::start(site.api(), home.path("cgroup"), gate.clone(), &mut tasks);
        site.create_workload().await;
        site.create_agent_pod().await;
        let policy = json!({"metadata": {"name": WORKLOAD}, "spec": {
            "targetRef": {"kind": "Deployment", "name": WORKLOAD},
            "updateStrategy": {"type": "Auto"},
            "memory": {"maxAllowed": "1Ti"},
        }});
        site.create::<SizingPolicy>(policy).await;

        let gateway = || Gateway::start(site.client.clone(), site.name.clone(), gate.clone());
        let gateways = [gateway().await, gateway().await];
        let controllers =
            [home.controller(0, &gateways[0]).await, home.controller(1, &gateways[1]).await];
        let (service, node) = (site.clone(), site.clone());
        let feed = Wire::to(move || service.clone().feed_port()).await;
        tasks.spawn(async move {
            loop {
                sleep(Duration::from_mins(1)).await;
                node.renew_node().await;
            }
        });
        let agent = home.agent(&feed).await;
        let rig =
            Self { controllers, agent, gateways, feed, gate, site, kubelet, _tasks: tasks, home };
        rig.mount_credentials().await;
        rig.create_pod().await;
        rig.settle().await;
        for controller in &rig.controllers {
            eventually("readiness", async || controller.is_ready().await.then_some(())).await;
        }
        rig
    }

    /// Gives the agent a new token and the current CAs, as a kubelet does from time to time.
    pub(crate) async fn mount_credentials(&self) {
        self.home.write("token", &self.site.agent_token().await);
        self.home.write("ca.crt", &eventually("a CA", async || self.site.bundle().await).await);
    }

    /// By libfaketime's offsets, such as `-3h`.
    pub(crate) fn shift_clocks(&self, controllers: &str, agent: &str) {
        self.home.write("controller-clock", controllers);
        self.home.write("agent-clock", agent);
    }

    pub(crate) async fn restart_controller(&mut self, replica: usize) {
        self.controllers[replica] = self.home.controller(replica, &self.gateways[replica]).await;
        let controller = &self.controllers[replica];
        eventually("readiness", async || controller.is_ready().await.then_some(())).await;
    }

    pub(crate) async fn restart_agent(&mut self) {
        self.agent = self.home.agent(&self.feed).await;
    }
}

impl Home {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// No reader sees half of it.
    fn write(&self, name: &str, text: &str) {
        fs::write(self.path("draft"), text).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    fn program(&self, part: &str, arguments: &str) -> Command {
        let mut command = process::program(&format!("headroom-{part}"));
        command.current_dir(&self.folder).args(arguments.split_whitespace());
        if self.shifts_clocks {
            process::shift_clock(&mut command, &self.path(&format!("{part}-clock")));
        }
        command
    }

    async fn controller(&self, replica: usize, gateway: &Gateway) -> Process {
        let name = REPLICAS[replica];
        let cluster = json!({"server": format!("http://{}", gateway.wire.address)});
        let kubeconfig = json!({
            "current-context": "rig",
            "contexts": [{"name": "rig", "context": {"cluster": "rig"}}],
            "clusters": [{"name": "rig", "cluster": cluster}],
        });
        self.write(name, &kubeconfig.to_string());
        // An EndpointSlice may not hold a loopback address. The feed's wire reads only its port.
        let arguments = format!(
            "--namespace {} --pod-name {name} --pod-ip 192.0.2.1 --no-webhook \
             --feed-address 127.0.0.1:0 --health-address 127.0.0.1:0",
            self.namespace
        );
        let mut command = self.program("controller", &arguments);
        command.env("KUBECONFIG", self.path(name));
        Process::start(&mut command, self.path(&format!("{name}.log"))).await
    }

    async fn agent(&self, feed: &Wire) -> Process {
        let arguments = format!(
            "run --cgroup-root cgroup --controller {} --server-name headroom-feed.{}.svc \
             --ca-file ca.crt --token-file token \
             --debug-address 127.0.0.1:0 --health-address 127.0.0.1:0",
            feed.address, self.namespace
        );
        Process::start(&mut self.program("agent", &arguments), self.path("agent.log")).await
    }
}
