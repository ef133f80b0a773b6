//! Whether the API server can call the webhook. It fails open, so nothing else would tell.

use headroom_api::{SizingPolicy, names::WEBHOOK_CONFIGURATION};
use hyper::StatusCode;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, WebhookClientConfig,
};
use kube::{Api, api::PostParams, core::Request};
use serde_json::json;

use super::{
    controller::Deployed,
    finding::{Check, Outcome},
};
use crate::cluster::{Cluster, RequestError};

const MEANWHILE: &str = "so new pods are sized only once they run";

pub(super) async fn check(
    check: &mut Check,
    home: &Cluster,
    deployed: Option<&Deployed>,
) -> Outcome {
    if deployed.is_some_and(|it| !it.has_webhook()) {
        check.pass("it is switched off");
        return Ok(());
    }
    let configurations = Api::<MutatingWebhookConfiguration>::all(home.client.clone());
    let Some(configuration) = home.ask(configurations.get_opt(WEBHOOK_CONFIGURATION)).await? else {
        check.fault(
            format_args!(
                "there is no MutatingWebhookConfiguration {WEBHOOK_CONFIGURATION}, {MEANWHILE}"
            ),
            super::INSTALL_AGAIN,
        );
        return Ok(());
    };
    let mut hooks = configuration.webhooks.iter().flatten();
    if let Some(field) = hooks.find_map(|hook| unwritten(&hook.client_config)) {
        check.fault(
            format_args!("it has no {field}, {MEANWHILE}"),
            "the leader writes it every 30 s; get one running, and have your GitOps tool ignore that field",
        );
        return Ok(());
    }
    match warns(home).await? {
        Ok(true) => check.pass("the API server reaches it"),
        Ok(false) => check.fault(
            format_args!("the API server gets no answer from it, {MEANWHILE}"),
            "let the control plane reach the controller's pods on port 7444, in firewalls and NetworkPolicies",
        ),
        Err(status) => check.unchecked(
            format_args!("a dry run of a policy, which would have called it, got {status}"),
            format_args!("run doctor with the right to create sizingpolicies {}", home.whereabouts()),
        ),
    }
    Ok(())
}

/// What the leader has yet to write. Its path is `/SECRET/pods`.
fn unwritten(config: &WebhookClientConfig) -> Option<&'static str> {
    let path = config.service.as_ref().and_then(|service| service.path.as_deref());
    let is_secret = path.and_then(|it| it.strip_suffix("/pods")).is_some_and(|it| !it.is_empty());
    config.ca_bundle.is_none().then_some("caBundle").or((!is_secret).then_some("secret path"))
}

/// Has the API server try a policy that the webhook would warn about. Nothing is stored.
async fn warns(home: &Cluster) -> Result<Result<bool, StatusCode>, RequestError> {
    let policy = json!({
        "apiVersion": "headroom.dev/v1alpha1",
        "kind": "SizingPolicy",
        "metadata": {"generateName": "doctor-"},
        "spec": {
            "targetRef": {"kind": "Deployment", "name": "doctor"},
            "updateStrategy": {"type": "Observe", "initialSizing": true},
        },
    });
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let request = Request::new(home.api::<SizingPolicy>().resource_url());
    let answer = home.ask(async {
        let request = request.create(&params, policy.to_string().into_bytes());
        home.client.send(request.map_err(kube::Error::BuildRequest)?.map(Into::into)).await
    });
    let answer = answer.await?;
    let mut warnings = answer.headers().get_all("warning").iter().filter_map(|it| it.to_str().ok());
    let warned = warnings.any(|it| it.contains("initialSizing"));
    Ok(if answer.status().is_success() { Ok(warned) } else { Err(answer.status()) })
}
