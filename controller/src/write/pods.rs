//! Resizes a pod, after storing its undo record if the one that it has does not cover that.

use std::sync::Arc;

use headroom_api::{
    native, pod_record,
    status::{Right, Withheld},
};
use headroom_model::{Name, PodUid};
use headroom_sizing::{
    engine::Input,
    facts::{PodFacts, PodRef, Version},
    outcome::{ContainerResize, PodWrite, Rejection, RejectionKind, WriteOutcome},
};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::Patch};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, task::JoinSet};
use tracing::{Instrument, info_span, warn};

use super::{Writer, eviction, joined, patch_params};
use crate::{CallError, client::call, index::Index};

/// Each kind has a lane of its own, so no amount of planned work delays a revert.
const URGENT_AT_ONCE: usize = 32;
const PLANNED_AT_ONCE: usize = 8;

/// Runs the writes to pods. Each pod has one in flight at most, which bounds the queue.
pub(crate) struct PodWriter {
    writer: Writer,
    own_namespace: Name,
    urgent: Arc<Semaphore>,
    planned: Arc<Semaphore>,
    running: JoinSet<Written>,
}

pub(crate) enum Written {
    Resize(PodUid, WriteOutcome),
    Eviction(PodUid, Result<(), String>),
}

impl Written {
    pub(crate) fn into_input(self, index: &Index) -> Input {
        let (uid, outcome) = match self {
            Self::Resize(uid, outcome) => (uid, outcome),
            Self::Eviction(uid, result) => return Input::Evicted(uid, result),
        };
        let outcome = match outcome {
            WriteOutcome::Done(pod) => WriteOutcome::Done(index.owners.resolve(pod)),
            WriteOutcome::Conflict(pod) => WriteOutcome::Conflict(index.owners.resolve(pod)),
            other => other,
        };
        Input::Written(uid, outcome)
    }
}

impl PodWriter {
    pub(crate) fn new(writer: Writer, own_namespace: &str) -> Self {
        Self {
            writer,
            own_namespace: own_namespace.into(),
            urgent: Arc::new(Semaphore::new(URGENT_AT_ONCE)),
            planned: Arc::new(Semaphore::new(PLANNED_AT_ONCE)),
            running: JoinSet::new(),
        }
    }

    pub(crate) fn start(&mut self, write: PodWrite) {
        let lane = Arc::clone(if write.urgent { &self.urgent } else { &self.planned });
        if lane.is_closed() {
            return;
        }
        let (writer, own_namespace) = (self.writer.clone(), self.own_namespace.clone());
        let span = info_span!("write", namespace = %write.pod.namespace, pod = %write.pod.name);
        let task = async move {
            let outcome = match lane.acquire().await {
                Ok(_turn) => carry_out(&writer, &write, &own_namespace).await,
                Err(_) => WriteOutcome::Unavailable("the controller is stopping".into()),
            };
            Written::Resize(write.pod.uid, outcome)
        };
        self.running.spawn(task.instrument(span));
    }

    pub(crate) fn evict(&mut self, pod: PodRef, index: &Index) {
        let (writer, labels) = (self.writer.clone(), index.namespace_labels(&pod.namespace));
        let span = info_span!("write", namespace = %pod.namespace, pod = %pod.name);
        self.running.spawn(async move {
            let result = eviction::evict(&writer, &pod, &labels).instrument(span).await;
            Written::Eviction(pod.uid, result)
        });
    }

    /// Refuses an eviction that the install has no permission for, with a message that gives the
    /// fix.
    pub(crate) fn refuse_eviction(&mut self, pod: PodRef) {
        let refusal = Withheld(Right::Eviction).to_string();
        self.running.spawn(async { Written::Eviction(pod.uid, Err(refusal)) });
    }

    /// Waits for a write to end, or gives `None` if none is under way. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<Written> {
        self.running.join_next().await.map(joined)
    }

    /// Lets the writes that have begun finish, and leaves all others to the next leader.
    pub(crate) fn close(&self) {
        self.urgent.close();
        self.planned.close();
    }
}

async fn carry_out(writer: &Writer, write: &PodWrite, own_namespace: &str) -> WriteOutcome {
    let pods = writer.api(&write.pod.namespace);
    // Another pod may have taken the name.
    let answer = |pod: Pod, outcome: fn(Box<PodFacts>) -> WriteOutcome| {
        let facts = native::pod(&pod, own_namespace).filter(|facts| facts.id.uid == write.pod.uid);
        facts.map_or(WriteOutcome::Gone, |facts| outcome(Box::new(facts)))
    };
    let error = match record_then_resize(writer, &pods, write).await {
        Ok(pod) => return answer(pod, WriteOutcome::Done),
        Err(error) if error.is_conflict() => {
            match call::with_deadline(pods.get(&write.pod.name)).await {
                Ok(pod) => return answer(pod, WriteOutcome::Conflict),
                Err(error) => error,
            }
        }
        Err(error) => error,
    };
    if !error.is_not_found() {
        warn!(namespace = %write.pod.namespace, pod = %write.pod.name, %error, "cannot write to a pod");
    }
    failure(&error)
}

/// A new record takes a write of its own, as `pods/resize` discards metadata.
async fn record_then_resize(
    writer: &Writer,
    pods: &Api<Pod>,
    write: &PodWrite,
) -> Result<Pod, CallError> {
    let (name, params, mut version) = (&write.pod.name, patch_params(), write.version);
    if let Some(record) = &write.record {
        let record = Patch::Merge(json!({"metadata": {
            "resourceVersion": version.0.to_string(),
            "annotations": pod_record::write(&write.pod.uid, record),
        }}));
        let pod = writer.write("undo_record", pods.patch(name, &params, &record)).await?;
        if write.resize.is_empty() {
            return Ok(pod);
        }
        version = native::version(&pod);
    }
    // A plain merge patch would replace the whole list of containers.
    let resize = Patch::Strategic(resize_patch(version, &write.resize));
    writer.write("resize", pods.patch_resize(name, &params, &resize)).await
}

fn resize_patch(version: Version, resizes: &[ContainerResize]) -> Value {
    let mut patch = json!({"metadata": {"resourceVersion": version.0.to_string()}});
    for ContainerResize { name, role, from, to } in resizes {
        let mut entry = json!({"name": name});
        native::write_changes(&mut entry["resources"], from, to);
        match role.list().map(|list| &mut patch["spec"][list]) {
            Some(Value::Array(entries)) => entries.push(entry),
            Some(unset) => *unset = json!([entry]),
            None => patch["spec"]["resources"] = entry["resources"].take(),
        }
    }
    patch
}

fn failure(error: &CallError) -> WriteOutcome {
    let CallError::Refused(status) = error else {
        return WriteOutcome::Unavailable(error.to_string());
    };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    let kind = match status.code {
        404 => return WriteOutcome::Gone,
        403 if causes.any(|cause| cause.reason == "NodeCapacity") => RejectionKind::NodeCapacity,
        403 => RejectionKind::Forbidden,
        400 | 422 => RejectionKind::Invalid,
        _ => return WriteOutcome::Unavailable(error.to_string()),
    };
    WriteOutcome::Rejected(Rejection { kind, message: status.message.clone() })
}

#[cfg(test)]
mod tests;
