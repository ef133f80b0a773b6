//! The dashboard on a real API server that holds made-up workloads.
//!
//! No controller runs there. `fleet` names the workloads, and each `Staged` one stores what the
//! engine says of its made-up usage, with the incidents of its `Story`.

mod api_server;
mod fleet;
mod staged;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use headroom_testkit::{
    cluster::{TestNamespace, install_crds},
    made_up::{self, LABEL},
};
use serde_json::json;
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use crate::{image::Build, progress};
use api_server::ApiServer;
use fleet::Story;
use staged::Staged;

const PLUGIN: &str = "kubectl-headroom";
const EVENT_EVERY: Duration = Duration::from_secs(2);
const EVENTS_BETWEEN_KILLS: usize = 30;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The dashboard's port; 0 takes a free one
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    port: u16,
    /// Run this plugin, and build none
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
}

#[tokio::main]
pub(crate) async fn run(arguments: &Arguments) -> Result<()> {
    let plugin = match &arguments.plugin {
        Some(plugin) => plugin.clone(),
        None => Build::Debug.compile(&[PLUGIN])?.join(PLUGIN),
    };
    // Whatever was started ends as it is dropped.
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        ended = Box::pin(serve(&plugin, arguments.port)) => ended,
    }
}

async fn serve(plugin: &Path, port: u16) -> Result<()> {
    progress("starting an API server");
    let server = ApiServer::start().await?;
    let cluster = TestNamespace::existing(server.client.clone(), "default");
    progress("filling it with made-up workloads");
    install_crds(&cluster.client).await;
    let mut all = fill(&cluster).await?;

    println!("export KUBECONFIG={}", server.kubeconfig().display());
    let mut dashboard = Command::new(plugin);
    dashboard.args(["dashboard", "--all-namespaces", &format!("--port={port}")]);
    let mut dashboard =
        dashboard.env("KUBECONFIG", server.kubeconfig()).kill_on_drop(true).spawn()?;
    for turn in 1.. {
        tokio::select! {
            status = dashboard.wait() => bail!("the dashboard ended with {}", status?),
            () = sleep(EVENT_EVERY) => {}
        }
        let is_due = |it: &&mut Staged| match it.story {
            Story::Killed => turn % EVENTS_BETWEEN_KILLS == 0,
            Story::Settled => turn % EVENTS_BETWEEN_KILLS != 0,
            _ => false,
        };
        if let Some(staged) = fastrand::choice(all.iter_mut().filter(is_due).collect::<Vec<_>>()) {
            staged.carry_on(&cluster).await?;
        }
    }
    Ok(())
}

async fn fill(cluster: &TestNamespace) -> Result<Vec<Staged>> {
    let mut nodes = Vec::new();
    for (pool, count, cores, gib) in fleet::POOLS {
        for name in (1..=count).map(|number| format!("{pool}-{number}")) {
            cluster.apply(&made_up::node(&name, pool, cores, gib)).await;
            nodes.push(name);
        }
    }
    let (mut turns, mut all) = (nodes.iter().cycle(), Vec::new());
    for (workload, story) in fleet::workloads() {
        let metadata = json!({"name": workload.namespace, "labels": {LABEL: "true"}});
        cluster
            .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .await;
        let nodes: Vec<_> = turns.by_ref().take(workload.replicas).collect();
        all.push(Box::pin(Staged::store(workload, story, &nodes, cluster)).await?);
    }
    Ok(all)
}
