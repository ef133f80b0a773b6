//! The certificate that is being served, shared between the rotator and the listeners.

use std::sync::{Arc, PoisonError, RwLock};

use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::sync::watch;

/// This replica's serving certificate. Handshakes fail until it has one.
#[derive(Debug, Default)]
pub(crate) struct Certificate {
    key: RwLock<Option<Arc<CertifiedKey>>>,
    bundle: watch::Sender<Option<String>>,
}

impl Certificate {
    pub(crate) fn replace(&self, key: CertifiedKey) {
        *self.key.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(key));
    }

    pub(crate) fn current(&self) -> Option<Arc<CertifiedKey>> {
        self.key.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set_bundle(&self, bundle: String) {
        self.bundle.send_replace(Some(bundle));
    }

    /// The CAs that a client should trust, as soon as they are known.
    pub(crate) async fn bundle(&self) -> String {
        let mut bundle = self.bundle.subscribe();
        let known = bundle.wait_for(Option::is_some).await;
        known.ok().and_then(|known| known.clone()).unwrap_or_default()
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current()
    }
}
