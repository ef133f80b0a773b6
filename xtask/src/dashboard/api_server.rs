//! etcd and an API server on free ports of loopback, as any user.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use headroom_testkit::{http, process::Process, wait::eventually};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, Config, config::Kubeconfig};
use tempfile::TempDir;

use crate::{
    lab::{
        KUBERNETES,
        pki::{Authority, SERVER_FLAGS},
    },
    tools,
};

const KUBECONFIG: &str = "kubeconfig";
const FLAGS: [&str; 6] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    // Endpoints may not hold a loopback address.
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.96.0.0/24",
    "--authorization-mode=RBAC",
    // Both wait for controllers, and none runs.
    "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
];

pub(super) struct ApiServer {
    pub(super) client: Client,
    _processes: [Process; 2],
    folder: TempDir,
}

impl ApiServer {
    pub(super) async fn start() -> Result<Self> {
        let (mut etcd, mut server) = (
            Command::new(tools::named("etcd")?),
            Command::new(tools::kubernetes("kube-apiserver", KUBERNETES)?),
        );
        let listeners = [http::listen().await, http::listen().await, http::listen().await];
        let [clients, peers, own] = listeners.map(|(_, address)| address);
        let (folder, authority) = (TempDir::new()?, Authority::new("made-up-workloads", own)?);
        authority.write_server_files(folder.path())?;
        let kubeconfig = authority.kubeconfig("admin", "system:masters")?;
        fs::write(folder.path().join(KUBECONFIG), &kubeconfig)?;

        etcd.args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            &format!("--listen-peer-urls=http://{peers}"),
        ]);
        etcd.args(
            ["listen", "advertise"].map(|what| format!("--{what}-client-urls=http://{clients}")),
        );
        server.args([
            format!("--etcd-servers=http://{clients}"),
            format!("--secure-port={}", own.port()),
        ]);
        server.args(SERVER_FLAGS).args(FLAGS);
        let mut processes = [etcd, server].map(|mut it| Process::spawn(it.current_dir(&folder)));

        let client = Client::try_from(Config::try_from(Kubeconfig::from_yaml(&kubeconfig)?)?)?;
        let namespaces = Api::<Namespace>::all(client.clone());
        let mut has_ended = || processes.iter_mut().any(Process::has_exited);
        eventually("the API server", async || {
            has_ended() || namespaces.get("default").await.is_ok()
        })
        .await;
        ensure!(
            !has_ended(),
            "it did not start\n{}",
            processes.each_ref().map(Process::log_tail).concat()
        );
        Ok(Self { client, _processes: processes, folder })
    }

    pub(super) fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join(KUBECONFIG)
    }
}
