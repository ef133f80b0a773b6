//! Keeps the CA's Secret, its public ConfigMap and this replica's certificate current.
//!
//! Every replica does this, leader or not. Each write is a create or carries a version, so when
//! two race, one loses and reads what the other wrote.

use std::{
    collections::BTreeMap, convert::Infallible, fmt::Debug, path::PathBuf, sync::Arc,
    time::Duration,
};

use headroom_model::Timestamp;
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use kube::{Api, Client, Resource, api::PostParams};
use serde::{Serialize, de::DeserializeOwned};
use tracing::{info, warn};

use super::{Certificate, TlsError, authority::Authorities, supplied};
use crate::{
    Options,
    client::{
        call::{CallError, with_deadline},
        clock::cluster_time,
    },
    names,
};

const SECRET_KEY: &str = "authorities.json";
const BUNDLE_KEY: &str = "ca.crt";
const REFRESH_EVERY: Duration = Duration::from_mins(1);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct Rotator {
    client: Client,
    secrets: Api<Secret>,
    config_maps: Api<ConfigMap>,
    hosts: Vec<String>,
    /// The user's own certificate. With one, there is no Secret.
    supplied: Option<PathBuf>,
    certificate: Arc<Certificate>,
}

impl Rotator {
    pub(crate) fn new(client: Client, options: &Options, certificate: Arc<Certificate>) -> Self {
        let namespace = &options.namespace;
        let webhook = options.has_webhook().then(|| names::webhook_host(namespace));
        Self {
            secrets: Api::namespaced(client.clone(), namespace),
            config_maps: Api::namespaced(client.clone(), namespace),
            client,
            hosts: [names::feed_host(namespace)].into_iter().chain(webhook).collect(),
            supplied: options.tls_directory.clone(),
            certificate,
        }
    }

    pub(crate) async fn run(self) -> Infallible {
        loop {
            let pause = match self.refresh().await {
                Ok(()) => REFRESH_EVERY,
                Err(TlsError::Call(error)) if error.is_conflict() => RETRY_AFTER / 10,
                Err(error) => {
                    warn!(%error, "cannot renew the serving certificate");
                    RETRY_AFTER
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn refresh(&self) -> Result<(), TlsError> {
        // Read before the Secret, so that a bundle from a stale Secret cannot replace a newer one.
        let published = with_deadline(self.config_maps.get_opt(names::AUTHORITY)).await?;
        // By a clock that has jumped ahead, every CA would have expired.
        let now = cluster_time(&self.client).await?;
        let (bundle, key) = if let Some(directory) = &self.supplied {
            supplied::read(directory, &self.hosts, now).await?
        } else {
            let authorities = self.current_authorities(now).await?;
            (authorities.bundle(), authorities.issue(&self.hosts, now)?)
        };

        let mut published = published.unwrap_or_default();
        let data = published.data.get_or_insert_default();
        if data.insert(BUNDLE_KEY.into(), bundle.clone()) != Some(bundle.clone()) {
            store(&self.config_maps, published).await?;
        }
        self.certificate.set_bundle(bundle);
        self.certificate.replace(key);
        Ok(())
    }

    async fn current_authorities(&self, now: Timestamp) -> Result<Authorities, TlsError> {
        let secret = with_deadline(self.secrets.get_opt(names::AUTHORITY)).await?;
        let mut secret = secret.unwrap_or_default();
        let data: &mut BTreeMap<_, _> = secret.data.get_or_insert_default();
        let mut authorities = match data.get(SECRET_KEY) {
            Some(ByteString(stored)) => serde_json::from_slice(stored)?,
            None => Authorities::default(),
        };
        if authorities.rotate(now)? {
            data.insert(SECRET_KEY.into(), ByteString(serde_json::to_vec(&authorities)?));
            store(&self.secrets, secret).await?;
            info!("stored a new set of certificate authorities");
        }
        Ok(authorities)
    }
}

async fn store<K>(api: &Api<K>, mut object: K) -> Result<K, CallError>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    let params = PostParams::default();
    if object.meta().resource_version.is_some() {
        return with_deadline(api.replace(names::AUTHORITY, &params, &object)).await;
    }
    object.meta_mut().name = Some(names::AUTHORITY.into());
    with_deadline(api.create(&params, &object)).await
}
