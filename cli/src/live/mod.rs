//! What is happening to containers now: `top`, and its plain form `events`.
//!
//! Pods and Headroom's Events come from the API server, and the numbers from the agents of the
//! nodes concerned. Nothing is shown of a pod that the user cannot list.

mod board;
mod entry;
pub(crate) mod events;
mod node;
mod pod;
mod reading;
mod screen;
mod session;
#[cfg(test)]
mod tests;
pub(crate) mod top;

use crate::{
    cluster::{Namespaces, OneCluster, object_name},
    installation::Installation,
};

/// Which pods to follow.
#[derive(Debug, clap::Args)]
#[group(skip)]
struct Selection {
    /// Only pods with these labels, such as app=api
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Only pods on this node
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    node: Option<String>,
    /// The most agents to follow, each over two connections
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    max_nodes: usize,
    #[command(flatten)]
    namespaces: Namespaces,
    #[command(flatten)]
    cluster: OneCluster,
    #[command(flatten)]
    installation: Installation,
}
