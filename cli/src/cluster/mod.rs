//! The clusters that a command works on.

mod error;
mod flags;
mod kubeconfig;
mod list;

use std::{fmt::Display, time::Duration};

use anyhow::Result;
use futures::future::join_all;
use kube::Client;

pub(crate) use error::RequestError;
pub(crate) use flags::{ManyClusters, Namespaces, OneCluster, OneNamespace, object_name};

use crate::{
    exit,
    output::{Placed, Places},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Each context's own namespace, or else `default`.
    OfContext,
    Named(String),
    All,
}

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) context: String,
    /// `None` is every namespace.
    pub(crate) namespace: Option<String>,
    server: String,
    timeout: Option<Duration>,
    one_of_several: bool,
}

impl Cluster {
    /// Every request goes through here, for `--request-timeout` and errors that name the fix.
    pub(crate) async fn ask<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, RequestError> {
        let answer = match self.timeout {
            None => request.await,
            Some(limit) => tokio::time::timeout(limit, request)
                .await
                .map_err(|_| RequestError::timed_out(limit, &self.server))?,
        };
        answer.map_err(|error| self.explain(&error))
    }

    pub(crate) fn explain(&self, error: &kube::Error) -> RequestError {
        RequestError::new(error, &self.server)
    }

    /// Reports a failure that the command outlives.
    pub(crate) fn fail(&self, error: impl Display) {
        if self.one_of_several {
            exit::fail(format_args!("context {}: {error:#}", self.context));
        } else {
            exit::fail(error);
        }
    }

    /// The same cluster, in one namespace or in all.
    pub(crate) fn within(&self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(Into::into), ..self.clone() }
    }

    /// `in namespace shop`, or `in any namespace`.
    pub(crate) fn whereabouts(&self) -> String {
        self.namespace.as_ref().map_or("in any namespace".into(), |it| format!("in namespace {it}"))
    }

    pub(crate) fn places(&self) -> Places {
        Places { context: self.one_of_several, namespace: self.namespace.is_none() }
    }

    pub(crate) fn placed<T>(&self, namespace: impl Into<String>, item: T) -> Placed<T> {
        Placed { context: self.context.clone(), namespace: namespace.into(), item }
    }
}

/// The clusters of `--context` and `--all-contexts`, in the order given.
pub(crate) struct Fleet {
    pub(crate) clusters: Vec<Cluster>,
    several: bool,
    all_namespaces: bool,
}

impl Fleet {
    fn new(several: bool, scope: &Scope) -> Self {
        Self { clusters: Vec::new(), several, all_namespaces: *scope == Scope::All }
    }

    /// Works on all at once. A cluster that fails is reported, and left out of the answer.
    pub(crate) async fn each<T>(
        &self,
        work: impl AsyncFn(&Cluster) -> Result<T>,
    ) -> Vec<(&Cluster, T)> {
        let answers = join_all(self.clusters.iter().map(|cluster| work(cluster))).await;
        let answers = self.clusters.iter().zip(answers);
        answers
            .filter_map(|(it, answer)| Some((it, answer.map_err(|e| it.fail(e)).ok()?)))
            .collect()
    }

    pub(crate) fn places(&self) -> Places {
        let differ = self.clusters.windows(2).any(|pair| pair[0].namespace != pair[1].namespace);
        Places { context: self.several, namespace: self.all_namespaces || differ }
    }
}
