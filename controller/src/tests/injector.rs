//! Another project's webhook, which adds a sidecar to each pod after Headroom's has seen it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{Json, Router, routing::post};
use headroom_testkit::http;
use k8s_openapi::{ByteString, api::admissionregistration::v1::MutatingWebhookConfiguration};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::env::TestEnv;
use crate::{
    client::clock::wall_time,
    port,
    tls::{self, Authorities, Certificate, Protocol},
};

/// For the test's namespace, until the tasks are dropped.
pub(super) async fn start(env: &TestEnv) -> JoinSet<Infallible> {
    let (mut authorities, certificate) = (Authorities::default(), Arc::new(Certificate::default()));
    authorities.rotate(wall_time()).unwrap();
    certificate.replace(authorities.issue(&["127.0.0.1".into()], wall_time()).unwrap());
    let acceptor = tls::acceptor(certificate, Protocol::Http1).unwrap();
    let (listener, address) = http::listen().await;

    // Configurations are called in order of name.
    let configuration = json!({"metadata": {"name": format!("istio-{}", env.name)}, "webhooks": [{
        "name": "sidecar.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {
            "url": format!("https://{address}/"),
            "caBundle": ByteString(authorities.bundle().into()),
        },
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": env.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    }]});
    env.create_global::<MutatingWebhookConfiguration>(configuration).await;

    let mut serving = JoinSet::new();
    serving.spawn(port::serve(listener, Duration::from_mins(1), move |socket, _| {
        let accepted = acceptor.accept(socket);
        async { port::http1(accepted.await?, Router::new().route("/", post(inject))).await }
    }));
    serving
}

async fn inject(Json(mut review): Json<Value>) -> Json<Value> {
    let resources = json!({"requests": {"cpu": "10m"}, "limits": {"cpu": "200m"}});
    let sidecar = json!({"name": "proxy", "image": "proxy", "resources": resources});
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]);
    review["response"] = json!({
        "uid": review["request"].take()["uid"], "allowed": true,
        "patchType": "JSONPatch", "patch": ByteString(patch.to_string().into()),
    });
    Json(review)
}
