//! The results that the plugin shows, as serializable values. Nothing here prints or knows a flag.
//!
//! Each file has a row type, and a `read` that makes the rows of one cluster. [`View::load`] runs a
//! `read` on every cluster, and gathers the rows with their warnings. The serialized form of a row
//! is the contract of `-o json` and `-o yaml`. `live` differs, since it never ends.
//! `overview`, `workload` and `what_if` are the dashboard's, which shows each as it is [`Loaded`].

pub(crate) mod doctor;
pub(crate) mod explain;
mod facts;
pub(crate) mod history;
pub(crate) mod listing;
pub(crate) mod live;
mod loaded;
pub(crate) mod nodes;
pub(crate) mod overview;
pub(crate) mod preview;
pub(crate) mod recommendations;
pub(crate) mod recording;
pub(crate) mod report;
pub(crate) mod savings;
pub(crate) mod scan;
pub(crate) mod status;
pub(crate) mod version;
pub(crate) mod what_if;
pub(crate) mod workload;

use anyhow::Result;
use futures::future::join_all;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Cluster,
    problem::{Reporter, Warning},
};

pub(crate) use loaded::Loaded;

/// The items of one or several clusters.
pub(crate) struct View<T> {
    pub(crate) items: Vec<T>,
    pub(crate) warnings: Vec<Warning>,
    /// The clusters that the items are from. Each of the others has a failure among the warnings.
    pub(crate) answered: Vec<Cluster>,
}

impl<T> View<T> {
    /// Reads all clusters at once, and keeps their order.
    pub(crate) async fn load(
        clusters: &[Cluster],
        read: impl AsyncFn(&Cluster) -> Result<Vec<T>>,
    ) -> Self {
        let (reporter, warnings) = Reporter::collecting();
        let answers = join_all(clusters.iter().map(async |cluster| {
            let own = cluster.reporting_to(reporter.clone());
            Some((cluster.clone(), read(&own).await.map_err(|error| own.fail(error)).ok()?))
        }));
        let (answered, items): (_, Vec<_>) = answers.await.into_iter().flatten().unzip();
        Self {
            items: items.into_iter().concat(),
            warnings: warnings.try_iter().collect(),
            answered,
        }
    }
}

/// An item with the context and the namespace that it is from.
#[derive(Serialize)]
pub(crate) struct Located<T> {
    pub(crate) context: String,
    pub(crate) namespace: String,
    #[serde(flatten)]
    pub(crate) item: T,
}

impl<T> Located<T> {
    pub(crate) fn new(cluster: &Cluster, namespace: Option<String>, item: T) -> Self {
        Self { context: cluster.context.clone(), namespace: namespace.unwrap_or_default(), item }
    }
}

/// A stable word and its sentence, as in a Kubernetes condition.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reason {
    pub(crate) reason: String,
    pub(crate) message: String,
}

impl Reason {
    pub(crate) fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}
