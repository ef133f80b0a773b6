//! Connections to clusters, and what the plugin reads from them.
//!
//! [`Contexts`] reads the kubeconfig and makes a [`Cluster`], which is a client within one namespace
//! or all, through its `proxy` and with its `login`. The other files add its methods: `list` and
//! `watch` for any kind, `workloads` and `pods` for what Headroom manages. [`Layers`] finds a
//! workload's policy, `pauses` what stops it, and `agent` talks to the agents. A failed request
//! is a [`Problem`].

pub(crate) mod agent;
mod connect;
mod context;
mod error;
mod layers;
mod list;
mod login;
pub(crate) mod pauses;
mod pods;
mod proxy;
mod watch;
mod workloads;

use std::{fmt::Display, time::Duration};

use headroom_api::names::CONTROLLER;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::Client;

use crate::problem::{Problem, Reporter};

pub(crate) use connect::{ConnectOptions, Contexts, Scope};
pub(crate) use layers::Layers;
pub(crate) use list::{LeanMeta, Object};
pub(crate) use pods::UNFINISHED;
pub(crate) use watch::{Changed, objects_in};
pub(crate) use workloads::{
    Key, Selection, UNMANAGED, WorkloadName, condition, full_name, is_unmanaged, label,
    workload_resource,
};

const USUAL_NAMESPACE: &str = "headroom-system";

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) context: String,
    /// `None` is every namespace.
    pub(crate) namespace: Option<String>,
    /// The command works on several clusters, so rows and errors name the context.
    pub(crate) one_of_several: bool,
    pub(crate) reporter: Reporter,
    server: String,
    timeout: Option<Duration>,
}

impl Cluster {
    /// Awaits a request. All go through here, for `--request-timeout` and errors that name the fix.
    pub(crate) async fn request<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Problem> {
        let limit = self.timeout.unwrap_or(Duration::MAX);
        let Ok(answer) = tokio::time::timeout(limit, request).await else {
            let cause = format!("{} gave no answer in {limit:?}", self.server);
            return Err(Problem::unreachable(
                cause,
                "check the network, or raise --request-timeout",
            ));
        };
        answer.map_err(|error| self.explain(&error))
    }

    pub(crate) fn explain(&self, error: &kube::Error) -> Problem {
        error::explain(error, &self.server)
    }

    /// Turns a refusal into a warning, for what a user with one namespace often may not read.
    pub(crate) fn optional<T>(
        &self,
        answer: Result<T, Problem>,
        loss: &str,
    ) -> Result<Option<T>, Problem> {
        match answer {
            Err(refusal) if refusal.is_forbidden() => {
                self.reporter.note(format!("warning: {loss}: {refusal}"));
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    /// Reports a failure that the command outlives.
    pub(crate) fn fail(&self, error: impl Display) {
        let context = self.one_of_several.then(|| format!("context {}: ", self.context));
        self.reporter.fail(format!("{}{error:#}", context.unwrap_or_default()));
    }

    /// The same cluster, in one namespace or in all.
    pub(crate) fn within(&self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(Into::into), ..self.clone() }
    }

    /// The same cluster, with its warnings sent elsewhere.
    pub(crate) fn reporting_to(&self, reporter: Reporter) -> Self {
        Self { reporter, ..self.clone() }
    }

    /// The same cluster, in Headroom's own namespace: the `given` one, or that of its role binding.
    /// It is not looked for by labels, since any tenant could put those on a pod of their own.
    pub(crate) async fn home(&self, given: Option<&str>) -> Self {
        if given.is_some() {
            return self.within(given);
        }
        let binding = self.get::<ClusterRoleBinding>(CONTROLLER).await.unwrap_or_default();
        let account = binding.subjects.iter().flatten().find(|subject| subject.name == CONTROLLER);
        self.within(
            account.and_then(|account| account.namespace.as_deref()).or(Some(USUAL_NAMESPACE)),
        )
    }

    /// The namespace, or "" for all.
    pub(crate) fn namespace_name(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    /// `in namespace shop`, or `in any namespace`.
    pub(crate) fn scope_text(&self) -> String {
        self.namespace
            .as_ref()
            .map_or("in any namespace".into(), |name| format!("in namespace {name}"))
    }
}
