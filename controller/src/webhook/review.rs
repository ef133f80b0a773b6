//! The few fields of an `AdmissionReview` that a webhook needs which always allows.

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize)]
pub(super) struct Review {
    pub(super) request: Request,
}

#[derive(Deserialize)]
pub(super) struct Request {
    uid: String,
    pub(super) namespace: Option<String>,
    /// Left as it came, so that a patch keeps fields that are newer than this program.
    #[serde(default)]
    pub(super) object: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reply {
    api_version: &'static str,
    kind: &'static str,
    response: Response,
}

#[derive(Serialize)]
struct Response {
    uid: String,
    allowed: bool,
    #[serde(flatten)]
    mutation: Option<Mutation>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Mutation {
    patch_type: &'static str,
    patch: ByteString,
}

impl Review {
    pub(super) fn allow(self) -> Reply {
        let response =
            Response { uid: self.request.uid, allowed: true, mutation: None, warnings: Vec::new() };
        Reply { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response }
    }
}

impl Reply {
    pub(super) fn patched(mut self, patch: Option<Value>) -> Self {
        self.response.mutation = patch.map(|patch| Mutation {
            patch_type: "JSONPatch",
            patch: ByteString(patch.to_string().into()),
        });
        self
    }

    pub(super) fn warning(mut self, warnings: Vec<String>) -> Self {
        self.response.warnings = warnings;
        self
    }
}
