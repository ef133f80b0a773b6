//! Everything that the leader writes to the API server. The engine's effects go to [`PodWriter`],
//! [`Edits`] and [`Statuses`], which all send them through one [`Writer`], and to [`Events`].

mod documents;
mod drafts;
mod edits;
mod events;
mod eviction;
mod export;
mod pods;
mod queue;
mod status;

use std::sync::Arc;

pub(crate) use edits::Edits;
pub(crate) use events::{Events, log};
use kube::{
    Api, Client, Resource,
    api::{PatchParams, PostParams},
    core::NamespaceResourceScope,
};
pub(crate) use pods::PodWriter;
pub(crate) use status::Statuses;

use crate::{CallError, election::lease::Fence, names, telemetry::metrics::Metrics};

#[derive(Clone)]
pub(crate) struct Writer {
    pub(crate) client: Client,
    pub(crate) fence: Fence,
    pub(crate) metrics: Arc<Metrics>,
}

impl Writer {
    fn api<K>(&self, namespace: &headroom_model::Namespace) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), namespace.as_str())
    }

    /// Makes one write, inside the lease, and counts it under `kind`.
    async fn write<T>(
        &self,
        kind: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, CallError> {
        let answer = self.fence.call(request).await;
        if answer.is_ok() { &self.metrics.writes } else { &self.metrics.write_errors }.add(kind);
        answer
    }
}

pub(crate) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(names::CONTROLLER.into()), ..PatchParams::default() }
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(names::CONTROLLER.into()), ..PostParams::default() }
}

/// Passes on a task's panic, which is a bug and would otherwise leave its write unanswered.
fn joined<T>(result: Result<T, tokio::task::JoinError>) -> T {
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
