//! Accepts TLS connections with whichever certificate is current.

use std::{
    convert::Infallible,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use futures::{Stream, StreamExt};
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_stream::wrappers::TcpListenerStream;
use tracing::{debug, warn};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
const HANDSHAKES_AT_ONCE: usize = 1024;

/// This replica's serving certificate. Handshakes fail until it has one.
#[derive(Debug, Default)]
pub(crate) struct Certificate(RwLock<Option<Arc<CertifiedKey>>>);

impl Certificate {
    pub(crate) fn replace(&self, key: CertifiedKey) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(key));
    }

    pub(crate) fn current(&self) -> Option<Arc<CertifiedKey>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current()
    }
}

/// Handshakes run side by side, so a client that stalls holds up no other.
pub(crate) fn accept(
    listener: TcpListener,
    certificate: Arc<Certificate>,
) -> Result<impl Stream<Item = Result<TlsStream<TcpStream>, Infallible>>, rustls::Error> {
    let mut config = ServerConfig::builder_with_provider(super::provider().into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_no_client_auth()
        .with_cert_resolver(certificate);
    config.alpn_protocols = vec![b"h2".to_vec()];
    let acceptor = TlsAcceptor::from(Arc::new(config));
    Ok(TcpListenerStream::new(listener)
        .map(move |socket| handshake(acceptor.clone(), socket))
        .buffer_unordered(HANDSHAKES_AT_ONCE)
        .filter_map(|stream| std::future::ready(stream.map(Ok))))
}

async fn handshake(
    acceptor: TlsAcceptor,
    socket: std::io::Result<TcpStream>,
) -> Option<TlsStream<TcpStream>> {
    let socket = match socket {
        Ok(socket) => socket,
        Err(error) => {
            // Out of descriptors, accept fails at once. Holding this slot keeps it from spinning.
            warn!(%error, "cannot accept a connection");
            tokio::time::sleep(HANDSHAKE_DEADLINE).await;
            return None;
        }
    };
    socket.set_nodelay(true).ok()?;
    let stream = tokio::time::timeout(HANDSHAKE_DEADLINE, acceptor.accept(socket)).await.ok()?;
    stream.inspect_err(|error| debug!(%error, "a TLS handshake failed")).ok()
}
