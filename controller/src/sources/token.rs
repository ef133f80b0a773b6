//! The bearer token. It is read for each import, so that it can be rotated.

use headroom_api::{Credential, SourceProblem, names, spec::SecretKey};
use headroom_model::Namespace;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use crate::{
    CallError,
    client::call::with_deadline,
    sources::{Access, NoData},
};

pub(super) async fn read(
    access: &Access,
    credential: &Credential,
    namespace: &Namespace,
) -> Result<Option<String>, NoData> {
    let token = match (credential, &access.token_file) {
        (Credential::Secret(key), _) => from_secret(&access.client, namespace, key).await,
        (Credential::Controller, Some(path)) => {
            tokio::fs::read_to_string(path).await.map_err(|error| {
                format!("cannot read the controller's token from {}: {error}", path.display())
            })
        }
        (Credential::Controller, None) | (Credential::None | Credential::Aws(_), _) => {
            return Ok(None);
        }
    };
    let token = token.map_err(|cause| NoData(SourceProblem::Credentials, cause))?;
    Ok(Some(token.trim().into()))
}

async fn from_secret(
    client: &Client,
    namespace: &Namespace,
    SecretKey { name, key }: &SecretKey,
) -> Result<String, String> {
    // It becomes part of a URL, so it must not rest on the CRD's rule alone.
    if !names::is_valid(name) {
        return Err(format!("{name:?} is not the bare name of a Secret in {namespace}"));
    }
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace.as_str());
    let secret = with_deadline(secrets.get(name)).await.map_err(|error| match error {
        CallError::Refused(status) if status.code == 403 => format!(
            "the controller may not read Secret {name}; in {namespace}, bind its ServiceAccount \
             to a Role that can get that Secret"
        ),
        error => format!("cannot read Secret {name}: {error}"),
    })?;
    let token = secret.data.and_then(|mut data| String::from_utf8(data.remove(key)?.0).ok());
    token.ok_or_else(|| format!("Secret {name} has no text under the key {key}"))
}
