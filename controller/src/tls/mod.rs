//! The controller's certificates, from its own authority or the user's, and the TLS that it serves.

mod acceptor;
mod authority;
mod certificate;
mod rotator;
mod supplied;

pub(crate) use acceptor::{Protocol, acceptor};
#[cfg(test)]
pub(crate) use authority::Authorities;
pub(crate) use certificate::Certificate;
pub(crate) use rotator::Rotator;

use crate::{client::call::CallError, names};

#[derive(Debug, thiserror::Error)]
pub(crate) enum TlsError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("the Secret {name} is damaged ({0}); delete it, and a new CA is made", name = names::AUTHORITY)]
    Damaged(#[from] serde_json::Error),
    #[error("cannot sign with the CA in the Secret {name} ({0}); delete it, and a new CA is made", name = names::AUTHORITY)]
    Signing(#[from] rcgen::Error),
    #[error("cannot serve with the new certificate: {0}")]
    Serving(#[from] rustls::Error),
    #[error(transparent)]
    Supplied(#[from] supplied::Unusable),
}

#[expect(
    deprecated,
    reason = "kube and tonic use ring too; it lacks only post-quantum key exchange"
)]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
