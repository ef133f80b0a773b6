//! The calls that store a status. Each carries the version that it was worked out from.

use headroom_api::{SizingPolicy, WorkloadSizing, native::ObjectKey};
use kube::{
    Resource,
    api::{DeleteParams, Patch, Preconditions},
};
use serde_json::json;

use super::{
    Writer,
    export::{Export, Outcome},
    patch_params, post_params,
};
use crate::CallError;

const SIZING: &str = "workload_sizing";

pub(super) enum Request {
    /// Creates the object, or replaces its spec. Neither touches the status.
    SizingSpec(Box<WorkloadSizing>),
    SizingStatus(Box<WorkloadSizing>),
    RemoveSizing(Box<WorkloadSizing>),
    PolicyStatus(Box<SizingPolicy>),
    Export(Box<Export>),
}

/// The object as it was stored.
pub(super) enum Answer {
    SizingSpec(Box<WorkloadSizing>),
    SizingStatus(Box<WorkloadSizing>),
    SizingRemoved,
    PolicyStatus(Box<SizingPolicy>),
    Export(Outcome),
}

impl Request {
    pub(super) async fn send(self, writer: &Writer) -> Result<Answer, CallError> {
        Ok(match self {
            Self::SizingSpec(sizing) => {
                Answer::SizingSpec(store_spec(writer, *sizing).await?.into())
            }
            Self::SizingStatus(sizing) => {
                Answer::SizingStatus(store_status(writer, *sizing).await?.into())
            }
            Self::RemoveSizing(sizing) => {
                remove(writer, *sizing).await.map(|()| Answer::SizingRemoved)?
            }
            Self::Export(export) => Answer::Export(export.send(writer).await),
            Self::PolicyStatus(policy) => {
                Answer::PolicyStatus(store_policy_status(writer, *policy).await?.into())
            }
        })
    }
}

async fn store_spec(writer: &Writer, sizing: WorkloadSizing) -> Result<WorkloadSizing, CallError> {
    let ObjectKey { namespace, name } = ObjectKey::of(&sizing);
    let (api, params) = (writer.api(&namespace), post_params());
    if sizing.metadata.resource_version.is_some() {
        writer.write(SIZING, api.replace(&name, &params, &sizing)).await
    } else {
        writer.write(SIZING, api.create(&params, &sizing)).await
    }
}

async fn store_status(
    writer: &Writer,
    sizing: WorkloadSizing,
) -> Result<WorkloadSizing, CallError> {
    let ObjectKey { namespace, name } = ObjectKey::of(&sizing);
    writer
        .write(SIZING, writer.api(&namespace).replace_status(&name, &post_params(), &sizing))
        .await
}

async fn remove(writer: &Writer, sizing: WorkloadSizing) -> Result<(), CallError> {
    let ObjectKey { namespace, name } = ObjectKey::of(&sizing);
    let api = writer.api::<WorkloadSizing>(&namespace);
    let metadata = sizing.metadata;
    let unchanged =
        Preconditions { resource_version: metadata.resource_version, uid: metadata.uid };
    let params = DeleteParams::default().preconditions(unchanged);
    writer.write(SIZING, api.delete(&name, &params)).await.map(drop)
}

async fn store_policy_status(
    writer: &Writer,
    policy: SizingPolicy,
) -> Result<SizingPolicy, CallError> {
    let ObjectKey { namespace, name } = ObjectKey::of(&policy);
    let api = writer.api::<SizingPolicy>(&namespace);
    // Applied, so that none of the user's spec is sent back, and a field that it lacks is removed.
    let status = Patch::Apply(json!({
        "apiVersion": SizingPolicy::api_version(&()),
        "kind": SizingPolicy::kind(&()),
        "metadata": {"resourceVersion": policy.metadata.resource_version},
        "status": policy.status,
    }));
    writer.write("policy_status", api.patch_status(&name, &patch_params().force(), &status)).await
}
