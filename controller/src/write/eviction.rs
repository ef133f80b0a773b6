//! Evicts a pod, if the webhook will see its successor.

use std::collections::BTreeMap;

use headroom_sizing::facts::PodRef;
use k8s_openapi::api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Pod};
use kube::{
    Api,
    api::PostParams,
    core::{Selector, SelectorExt},
};
use serde_json::{Value, json};

use super::Writer;
use crate::{CallError, client::call, names};

/// Calls the Eviction API, which honours disruption budgets. An error says why the pod stays.
pub(super) async fn evict(
    writer: &Writer,
    pod: &PodRef,
    namespace_labels: &BTreeMap<String, String>,
) -> Result<(), String> {
    if !is_admitted(writer, namespace_labels).await.map_err(|error| error.to_string())? {
        return Err("the webhook is not installed or leaves this namespace out, so the pod's \
                    successor would start no larger"
            .into());
    }
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    });
    let (pods, params) = (writer.api::<Pod>(&pod.namespace), PostParams::default());
    let call = pods.create_subresource::<_, Value>("eviction", &pod.name, &params, &eviction);
    writer.write("eviction", call).await.map(drop).map_err(|error| error.to_string())
}

async fn is_admitted(
    writer: &Writer,
    labels: &BTreeMap<String, String>,
) -> Result<bool, CallError> {
    let all = Api::<MutatingWebhookConfiguration>::all(writer.client.clone());
    let hooks = match call::with_deadline(all.get(names::WEBHOOK_CONFIGURATION)).await {
        Ok(configuration) => configuration.webhooks.unwrap_or_default(),
        // Without the webhook, the chart grants no right to look for it.
        Err(error) if !error.may_pass() => return Ok(false),
        Err(error) => return Err(error),
    };
    let hook = hooks.into_iter().find(|hook| hook.name == names::POD_HOOK);
    let selector =
        hook.and_then(|hook| Selector::try_from(hook.namespace_selector.unwrap_or_default()).ok());
    Ok(selector.is_some_and(|selector| selector.matches(labels)))
}
