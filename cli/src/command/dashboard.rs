//! `dashboard`.

use std::{io::Write, net::Ipv4Addr};

use anyhow::Result;
use tokio::net::TcpListener;

use super::flags::{Agents, Namespaces, OneCluster};
use crate::{
    dashboard::Dashboard,
    problem::problem,
    render::{Output, note},
};

/// Serve pages on this machine: an overview, each workload, what-if, nodes and live events
///
/// It only reads, and does so with your credentials. It listens on 127.0.0.1 until you stop it, and
/// prints a URL with a token that is new each time.
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The port to listen on; 0 takes a free one
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    port: u16,
    #[command(flatten)]
    namespaces: Namespaces,
    #[command(flatten)]
    agents: Agents,
    #[command(flatten)]
    cluster: OneCluster,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let (cluster, port) =
        (options.cluster.connect(&options.namespaces.scope(), out)?, options.port);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|cause| {
        problem!("cannot listen on port {port}: {cause}", "choose another with --port")
    })?;
    let dashboard = Dashboard::new(cluster, options.agents.options(), listener)?;
    note("Open this URL, and keep it to yourself. Ctrl-C stops the dashboard.");
    out.line(dashboard.url())?;
    out.flush()?;
    dashboard.serve().await
}
