//! The secret in the webhook's paths. The API server sends no credential, so this stands for one.
//!
//! It is stored only in the webhook configurations, where every replica reads it. So it needs no
//! right to a Secret, and does not change with a certificate.

use std::{convert::Infallible, pin::pin};

use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::{
    Api, Client,
    runtime::{WatchStreamExt, watcher, watcher::Event},
};
use tokio::sync::watch;
use tracing::warn;

use crate::{names, tls};

/// The secret as a number, so that the time a comparison takes does not show how much was right.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Secret(u128);

impl Secret {
    /// `None` if the kernel gives no random bytes.
    pub(crate) fn new() -> Option<Self> {
        let mut bytes = [0; 16];
        tls::provider().secure_random.fill(&mut bytes).ok()?;
        Some(Self(u128::from_ne_bytes(bytes)))
    }

    pub(crate) fn stored_in(configuration: &MutatingWebhookConfiguration) -> Option<Self> {
        let hook =
            configuration.webhooks.iter().flatten().find(|hook| hook.name == names::POD_HOOK)?;
        Self::in_path(hook.client_config.service.as_ref()?.path.as_deref()?)
    }

    pub(crate) fn path(self, route: &str) -> String {
        format!("/{:032x}/{route}", self.0)
    }

    pub(super) fn in_path(path: &str) -> Option<Self> {
        let digits = path.split('/').nth(1).filter(|digits| digits.len() == 32)?;
        u128::from_str_radix(digits, 16).ok().map(Self)
    }
}

/// Keeps `known` as the configuration has it.
pub(super) async fn follow(client: Client, known: watch::Sender<Option<Secret>>) -> Infallible {
    let all = Api::<MutatingWebhookConfiguration>::all(client);
    let named = format!("metadata.name={}", names::WEBHOOK_CONFIGURATION);
    let config = crate::watch::config().fields(&named);
    let mut events = pin!(watcher(all, config).default_backoff());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(hooks) | Event::InitApply(hooks)) => {
                known.send_replace(Secret::stored_in(&hooks));
            }
            Ok(Event::Delete(_)) => drop(known.send_replace(None)),
            Ok(Event::Init | Event::InitDone) => {}
            Err(error) => {
                warn!(%error, "cannot watch the webhook's path; if this lasts, check RBAC")
            }
        }
    }
    std::future::pending().await
}
